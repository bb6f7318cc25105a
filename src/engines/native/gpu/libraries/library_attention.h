#pragma once

#include <array>

#include "engines/native/gpu/kernels/attention.h"
#include "engines/native/gpu/libraries/library_kernel.h"

namespace fusewright::native::gpu {

/// softmax(scale * Q K^T) V in 16 bits, of fixed sizes, as cuDNN has it.
struct PlainAttention {
  /// By batch item, head, position and feature.
  struct Tensor {
    LibraryCall::Place place;
    std::array<int64_t, 4> sizes;
    std::array<int64_t, 4> strides;
  };

  DType type;
  std::array<Tensor, 4> tensors;  ///< The queries, keys, values and results.
  float scale;
  double operations;
  std::string description;
};

/// Nothing if it has a mask, a bias or an epilogue, or if its operands do not lie so. Sizes must be fixed, since cuDNN
/// compiles a kernel for each set of them.
std::optional<PlainAttention> as_plain(const Attention& attention);

/// Null if cuDNN has no plan for it, as before version 9.13.
std::unique_ptr<Kernel> make_library_attention(const std::shared_ptr<LibrarySession>& session,
                                               const PlainAttention& attention);

}  // namespace fusewright::native::gpu
