#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <optional>
#include <vector>

#include "device/device.h"

/// Tensors on a GPU, which cross by DLPack without copies.
namespace fusewright::python {

void bind_device_arrays(nanobind::module_& module);

/// Raises BufferError if DLPack has no such type.
nanobind::dlpack::dtype to_dlpack(DType type);

/// Nothing unless the value lies on a GPU. It is then ready on this thread's stream. What holds the elements is added
/// to `keep_alive`.
std::optional<Tensor> to_device_tensor(nanobind::handle value, std::vector<nanobind::object>& keep_alive);
/// A `DeviceArray` of a tensor that is ready on this thread's stream.
nanobind::object to_device_array(Tensor tensor);

/// Runs a call on the stream that it names, or else on the one where the first GPU tensor of its feed is made.
class CallStream {
 public:
  CallStream(nanobind::handle feed, std::optional<uintptr_t> stream);

  /// Call it once the run is queued. It waits if the owner of an input might reuse its memory on another stream.
  void protect_inputs() const;

 private:
  std::optional<CudaStreamScope> scope_;
  std::optional<Device> waits_for_;
};

}  // namespace fusewright::python
