#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "device/device.h"
#include "engines/native/gpu/codegen/emitter.h"

namespace fusewright::native::gpu {

/// The working memory of one model on one stream. Runs on a stream follow each other, so they share it.
class Workspace {
 public:
  /// The control block is all zeros between launches: first what `Emitter::zeros` gives, and then the counters.
  static constexpr int64_t kZeroBytes = 256;
  static constexpr int64_t kControlBytes = 256 << 10;

  explicit Workspace(Device device);

  /// Hold it from asking for memory until the run is queued.
  std::mutex mutex;

  void* arena(int64_t bytes);
  void* control() const { return control_.get(); }
  /// A clear `FaultRecord` for one run, in the host's memory, where the GPU can write it.
  cuda::Owner borrow_fault_record();
  void give_back(cuda::Owner fault_record) { fault_records_.push_back(std::move(fault_record)); }

 private:
  Device device_;
  cuda::Owner control_;
  cuda::Owner arena_;
  int64_t arena_bytes_ = 0;
  std::vector<cuda::Owner> fault_records_;
};

/// Thread-safe.
class Workspaces {
 public:
  explicit Workspaces(Device device) : device_(device) {}

  Device device() const { return device_; }
  /// That of this thread's stream. Needs a `ContextScope`.
  std::shared_ptr<Workspace> current();
  /// While no run is being queued.
  void clear() { by_stream_.clear(); }

 private:
  Device device_;
  std::mutex mutex_;
  /// Last used first. A program may make ever new streams, so their number is bounded.
  std::vector<std::pair<cuda::StreamId, std::shared_ptr<Workspace>>> by_stream_;
};

}  // namespace fusewright::native::gpu
