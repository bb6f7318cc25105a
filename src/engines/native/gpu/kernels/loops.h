#pragma once

#include "engines/native/gpu/kernels/kernel.h"
#include "engines/native/loops/loop_passes.h"

namespace fusewright::native::gpu {

/// A kernel that runs a nest on its own.
std::unique_ptr<Kernel> make_loop_kernel(LoopNest nest, std::span<const runtime::Buffer> buffers);

/// For a nest without reductions.
Schedule schedule_element_wise(const LoopNest& nest, const LoopPasses& plan, const SizeValues& sizes,
                               const Machine& machine);
/// For a nest with some.
Schedule schedule_reduction(const LoopNest& nest, const LoopPasses& plan, const SizeValues& sizes,
                            const Machine& machine);

/// Some axes of a nest, flattened into one index that steps by whole vectors.
class FlatAxes {
 public:
  /// The reduced axes, or the others.
  FlatAxes(const LoopNest& nest, bool reduced, int lanes);

  Number count() const;
  /// By axis of the nest; null on those left out.
  std::vector<Value> indices(Emitter& emitter, Value index) const;

 private:
  std::vector<size_t> axes_;
  std::vector<Number> extents_;
  size_t rank_;
  int lanes_;
};

/// Threads that are in flight when the machine is busy enough to hide the time of a load.
inline int64_t busy_threads(const Machine& machine) { return int64_t{4} * kBlockThreads * machine.multiprocessors; }

}  // namespace fusewright::native::gpu
