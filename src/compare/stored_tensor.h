#pragma once

#include "formats/ascend_dump.h"

namespace fusewright::compare {

/// A tensor of a dump, checked against its payload.
struct StoredTensor {
  Tensor tensor;  ///< Read-only, and at any alignment.
  std::string_view type_name;
  std::string_view layout;
  Shape original_shape;
  int64_t groups = 0;

  /// The name of the type that it has in NumPy.
  std::string_view decoded_type_name() const;
};

/// hifloat8 has no `DType`, so it comes as its codes or as float64.
enum class HiFloat8 : uint8_t { Decode, KeepCodes };

/// Throws `Error` for an unknown type or layout, or too short a payload.
StoredTensor decode(const ascend::TensorRecord& record, HiFloat8 hifloat8 = HiFloat8::Decode);

/// An aligned copy in the nearest type that NumPy has: float32 for bfloat16, and float64 for 8-bit floats.
Tensor numpy_copy(const Tensor& tensor);
/// The same, but the tensor itself if NumPy has its type.
Tensor in_numpy_type(const Tensor& tensor);

bool is_layout_name(std::string_view name);

/// For float16, "YES" if it holds the largest number, an infinity or a NaN, and else "NO". For other types, "NaN".
std::string_view overflow_verdict(const Tensor& tensor);

}  // namespace fusewright::compare
