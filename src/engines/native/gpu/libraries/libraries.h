#pragma once

#include "engines/native/gpu/kernels/attention.h"
#include "engines/native/gpu/libraries/library_kernel.h"

namespace fusewright::native::gpu {

/// Gives cuBLASLt and cuDNN the large layers, which gain least from fusion. Not thread-safe.
class Libraries {
 public:
  static constexpr double kUsualLeastOperations = 4e9;

  /// Without a device, they take nothing.
  Libraries(std::optional<Device> device, double least_operations)
      : device_(device), least_operations_(least_operations) {}

  /// Whether a layer is large enough, and A is stored in the type that it is multiplied in. Guards its size.
  bool is_worthwhile(const Contraction& contraction) const;

  /// Whether cuBLASLt is there, and the operand is a batch of strided matrices.
  bool takes_matrices(const Operand& operand);
  /// Both operands must have the word type, and pass `takes_matrices`.
  LibraryLayer matmul(const Contraction& contraction) const;

  /// Whether cuDNN is there and has this convolution. `shape` is the result's.
  bool takes_conv(const prim::Conv& conv, const Strided& x, const Strided& weights, const Dims& shape);
  /// Both operands must have the word type, and be dense with their channels last.
  LibraryLayer conv(const Contraction& contraction, const prim::Conv& conv, const Strided& x, const Strided& weights,
                    const Dims& shape) const;

  /// Null unless it is large, and cuDNN is there and has a plan for it.
  std::unique_ptr<Kernel> attention(const Attention& attention);

 private:
  using Session = std::optional<std::shared_ptr<LibrarySession>>;  ///< Null once it has failed to open.

  template <class Api>
  bool open(Session& session, const Api* api, void (*destroy)(void*));
  bool open_cudnn();

  std::optional<Device> device_;
  double least_operations_;
  Session cublas_;
  Session cudnn_;
};

}  // namespace fusewright::native::gpu
