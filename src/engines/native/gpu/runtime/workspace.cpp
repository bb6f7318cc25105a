#include "engines/native/gpu/runtime/workspace.h"

#include <algorithm>

namespace fusewright::native::gpu {

Workspace::Workspace(Device device) : device_(device), control_(cuda::allocate(device, kControlBytes)) {
  cuda::driver().fill(cuda::address_of(control()), 0, kControlBytes, cuda::current_stream());
}

void* Workspace::arena(int64_t bytes) {
  if (bytes > arena_bytes_) {
    arena_bytes_ = 0;
    arena_.reset();
    arena_ = cuda::allocate(device_, bytes);
    arena_bytes_ = bytes;
  }
  return arena_.get();
}

cuda::Owner Workspace::borrow_fault_record() {
  if (fault_records_.empty()) {
    void* memory = nullptr;
    cuda::driver().allocate_host(&memory, sizeof(FaultRecord), cuda::kHostMemoryMapped);
    give_back(cuda::own(device_, memory, [](void* done) { cuda::driver().free_host.unchecked(done); }));
  }
  cuda::Owner record = std::move(fault_records_.back());
  fault_records_.pop_back();
  new (record.get()) FaultRecord{};
  return record;
}

std::shared_ptr<Workspace> Workspaces::current() {
  constexpr size_t kMostStreams = 32;
  const cuda::StreamId stream = cuda::current_stream_id();
  const std::scoped_lock lock(mutex_);
  auto found = std::ranges::find_if(by_stream_, [&](const auto& entry) { return entry.first == stream; });
  if (found == by_stream_.end()) {
    if (by_stream_.size() == kMostStreams) by_stream_.pop_back();
    found = by_stream_.emplace(by_stream_.end(), stream, std::make_shared<Workspace>(device_));
  }
  std::rotate(by_stream_.begin(), found, found + 1);
  return by_stream_.front().second;
}

}  // namespace fusewright::native::gpu
