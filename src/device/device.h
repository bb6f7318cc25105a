#pragma once

#include <memory>
#include <optional>
#include <string>

#include "device/cuda_driver.h"
#include "fusewright/device.h"

namespace fusewright {

/// What `Options::device` names.
struct DeviceChoice {
  Device device;
  /// The compute capability, such as 90, of a GPU that need not be there. Code for it is generated but cannot run.
  std::optional<int> architecture;
};
/// Takes "cpu", "cuda", "cuda:N" and "cuda:sm_NN". Throws `Error` for anything else.
DeviceChoice parse_device(std::string_view name);
/// "cpu" or "cuda:N".
std::string to_string(Device device);
/// Between any two devices, in the order of this thread's stream. Only a copy within one GPU may still be under way on
/// return.
void copy_bytes(Device to_device, void* to, Device from_device, const void* from, size_t bytes);

namespace cuda {

/// A GPU and its primary context, which is the one that other libraries use. It lasts as long as the process.
struct Gpu {
  std::string name;
  int architecture;
  int multiprocessors;
  Handle context;
};
/// Throws `Error` if there is no such GPU.
const Gpu& gpu(Device device);

/// Makes the GPU this thread's own while it lives, as every call of the driver needs.
class ContextScope {
 public:
  explicit ContextScope(Device device);
  ~ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
};

/// Owns a handle or a block of a GPU's.
using Owner = std::shared_ptr<void>;
/// Calls `release` within the context when the last copy goes.
Owner own(Device device, void* resource, void (*release)(void*));

/// This thread's, as `CudaStreamScope` has set it.
Handle current_stream();
/// Tells it from every other stream that the process has had. Needs a `ContextScope`.
StreamId current_stream_id();
/// Waits for all that is on this thread's stream.
void synchronize(Device device);
/// Makes later work on `waiting` start after what is now on `stream`.
void order_streams(Device device, Handle stream, Handle waiting);

/// Memory for work on this thread's stream, aligned to 256 bytes. Once released it serves that stream again, so work
/// that is still queued there may go on using it.
Owner allocate(Device device, size_t bytes);
/// Gives the driver back the released memory beyond a small reserve.
void trim_idle_memory();
/// Memory for any stream. Releasing it waits for the GPU.
Owner allocate_lasting(Device device, size_t bytes);
/// On this thread's stream. Either end may be the CPU's memory; a copy to that is complete after `synchronize`.
void copy(Device device, void* to, const void* from, size_t bytes);

}  // namespace cuda
}  // namespace fusewright
