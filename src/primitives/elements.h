#pragma once

#include <span>
#include <utility>
#include <vector>

#include "base/numbers.h"
#include "fusewright/tensor.h"

/// Reads and writes elements of any type, at any alignment, as one of three wide types: `double`, `int64_t` and
/// `uint64_t`. Every conversion follows the rules of `ScalarOp::Cast`, and rounds once. A complex number passes as its
/// first 64 bits.
namespace fusewright::prim {

/// Calls `body.operator()<Wide>()` with the wide type that holds every value of `type`.
template <class Body>
decltype(auto) with_wide_type(DType type, const Body& body) {
  if (is_float(type)) return body.template operator()<double>();
  if (type == DType::UInt64 || is_complex(type)) return body.template operator()<uint64_t>();
  return body.template operator()<int64_t>();
}

/// The elements in memory lie `stride` elements apart.
template <class Wide>
void load_elements(DType type, const void* first, int64_t stride, std::span<Wide> values);
template <class Wide>
void store_elements(DType type, void* first, int64_t stride, std::span<const Wide> values);

double load_number(DType type, const void* element);
int64_t load_integer(DType type, const void* element);

inline std::byte* element_address(const Tensor& tensor, int64_t index) {
  return static_cast<std::byte*>(tensor.data()) + index * static_cast<int64_t>(size_of(tensor.type()));
}

template <class Wide>
Wide load_element(const Tensor& tensor, int64_t index) {
  Wide value{};
  load_elements<Wide>(tensor.type(), element_address(tensor, index), 1, {&value, 1});
  return value;
}

template <class Wide>
void store_element(const Tensor& tensor, int64_t index, Wide value) {
  store_elements<Wide>(tensor.type(), element_address(tensor, index), 1, {&value, 1});
}

/// There are as many elements as the shape holds.
template <class Wide>
Tensor tensor_of(DType type, Shape shape, std::span<const Wide> elements) {
  Tensor tensor(type, std::move(shape));
  store_elements<Wide>(type, tensor.data(), 1, elements);
  return tensor;
}

template <class Wide>
std::vector<Wide> elements_of(const Tensor& tensor) {
  std::vector<Wide> elements(tensor.elements());
  load_elements<Wide>(tensor.type(), tensor.data(), 1, elements);
  return elements;
}

/// The value that `type` holds of this one.
double round_to(DType type, double value);

/// Complex numbers as floats with a last axis of two, sharing the elements; any other tensor as it is.
Tensor as_real_parts(const Tensor& tensor);

/// The position that an index of `Gather` or `Scatter` names on an axis of this size, or an `Error`.
int64_t checked_index(int64_t index, int64_t size);

}  // namespace fusewright::prim
