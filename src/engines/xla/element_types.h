#pragma once

#include <string_view>

#include "base/numbers.h"

namespace fusewright::xla {

struct ElementType {
  std::string_view name;  ///< In StableHLO.
  int code;               ///< In PJRT.
};

/// What XLA holds the type as. One without arithmetic is held as its bits.
constexpr ElementType element_type(DType type) {
  switch (type) {
    case DType::Bool:
      return {"i1", 1};
    case DType::Int8:
      return {"i8", 2};
    case DType::Int16:
      return {"i16", 3};
    case DType::Int32:
      return {"i32", 4};
    case DType::Int64:
      return {"i64", 5};
    case DType::UInt16:
      return {"ui16", 7};
    case DType::UInt32:
      return {"ui32", 8};
    case DType::UInt64:
    case DType::Complex64:
      return {"ui64", 9};
    case DType::Float16:
      return {"f16", 10};
    case DType::Float32:
      return {"f32", 11};
    case DType::Float64:
      return {"f64", 12};
    case DType::BFloat16:
      return {"bf16", 13};
    case DType::Complex128:
      return {"complex<f64>", 15};
    default:
      return {"ui8", 6};
  }
}

}  // namespace fusewright::xla
