#pragma once

#include "engines/native/gpu/kernels/kernel.h"

namespace fusewright::native::gpu {

/// Independent kernels that run side by side, each on its own range of blocks.
struct Launch {
  std::vector<const Kernel*> kernels;
  /// The weights of a later launch, which this one starts to fetch.
  std::vector<BufferId> prefetched;
};

/// In an order that respects the kernels' uses. `may_join` is asked before a kernel joins others.
std::vector<Launch> form_launches(const KernelGraph& graph, const std::function<bool(const Kernel&)>& may_join);

/// A launch at one set of sizes.
class ScheduledLaunch {
 public:
  /// The launch and the graph must outlive it.
  ScheduledLaunch(const Launch& launch, const KernelGraph& graph, const SizeValues& sizes, const Machine& machine);

  const Launch& launch() const { return *launch_; }
  /// One for each kernel.
  const std::vector<Schedule>& parts() const { return parts_; }
  /// Equal for the schedules of one launch that have the same code.
  std::string key() const;
  int resident_blocks() const;
  int64_t shared_bytes() const;
  Signature emit() const;

 private:
  const Launch* launch_;
  const KernelGraph* graph_;
  Machine machine_;
  std::vector<Schedule> parts_;
  DType index_type_ = DType::Int32;
};

}  // namespace fusewright::native::gpu
