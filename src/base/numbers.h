#pragma once

#include <cstdint>

#include "fusewright/tensor.h"

namespace fusewright {

constexpr int64_t kCacheLine = 64;

constexpr int64_t ceil_div(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }
constexpr int64_t round_up(int64_t value, int64_t multiple) { return ceil_div(value, multiple) * multiple; }

constexpr size_t kTypeCount = static_cast<size_t>(DType::Complex128) + 1;

constexpr bool is_float(DType type) { return type >= DType::Float16 && type <= DType::Float4E2M1; }
constexpr bool is_signed_integer(DType type) {
  return type == DType::Int8 || type == DType::Int16 || type == DType::Int32 || type == DType::Int64 ||
         type == DType::Int4 || type == DType::Int2;
}
constexpr bool is_complex(DType type) { return type == DType::Complex64 || type == DType::Complex128; }
/// Whether elements of the type are only moved and converted, with no arithmetic on them.
constexpr bool is_storage_type(DType type) { return type > DType::Float64; }

/// float16 and bfloat16 are computed in float32.
constexpr DType working_type(DType type) {
  return type == DType::Float16 || type == DType::BFloat16 ? DType::Float32 : type;
}

/// A half-open interval of indices.
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  constexpr int64_t size() const { return end - begin; }
  /// Part `index` of `parts` whose sizes differ by at most one.
  constexpr Range part(int64_t index, int64_t parts) const {
    return {begin + size() * index / parts, begin + size() * (index + 1) / parts};
  }
};

/// Elements in a shape. Throws `Error` for a negative size or more than 2^40 elements.
int64_t count_elements(const Shape& shape);

}  // namespace fusewright
