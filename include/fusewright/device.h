#pragma once

#include "fusewright/tensor.h"

namespace fusewright {

/// While it lives, this thread's work on GPUs is ordered on a `cudaStream_t` in place of the default stream. Inputs
/// must be ready in that order, and outputs on the GPU are.
class CudaStreamScope {
 public:
  explicit CudaStreamScope(void* stream);
  ~CudaStreamScope();
  CudaStreamScope(const CudaStreamScope&) = delete;
  CudaStreamScope& operator=(const CudaStreamScope&) = delete;

 private:
  void* outer_;
};

/// Uninitialised elements. Throws `Error` if the device is missing or full.
Tensor allocate_on(Device device, DType type, Shape shape);
/// A copy with elements of its own. One on the CPU is complete on return.
Tensor copy_to(Device device, const Tensor& tensor);

}  // namespace fusewright
