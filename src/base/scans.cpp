#include "base/scans.h"

#include <cstring>
#include <limits>

namespace fusewright {
namespace {

/// The first element that passes the test. Whole blocks are tested without a branch, so that they are vectorised.
template <class Element, class Test>
std::optional<Element> find_first(const Tensor& tensor, const Test& test) {
  constexpr int64_t kBlock = 256;
  const auto at = [data = static_cast<const std::byte*>(tensor.data())](int64_t index) {
    Element element{};
    std::memcpy(&element, data + index * sizeof element, sizeof element);
    return element;
  };
  const int64_t count = tensor.elements();
  int64_t index = 0;
  for (; index + kBlock <= count; index += kBlock) {
    Element found = 0;
    for (int64_t offset = 0; offset < kBlock; ++offset) found |= test(at(index + offset)) ? -1 : 0;
    if (found != 0) break;
  }
  for (; index < count; ++index) {
    if (test(at(index))) return at(index);
  }
  return std::nullopt;
}

/// Without their signs, floats are ordered as their bits are.
template <class Bits>
bool holds(const Tensor& tensor, FloatClass wanted, int fraction_bits) {
  constexpr Bits kMagnitude = std::numeric_limits<Bits>::max();
  const auto least_normal = static_cast<Bits>(Bits{1} << fraction_bits);
  const auto most_normal = static_cast<Bits>(kMagnitude - least_normal);
  const auto holds_above = [&](Bits bound) {
    return find_first<Bits>(tensor, [=](Bits bits) { return (bits & kMagnitude) > bound; }).has_value();
  };
  if (wanted == FloatClass::NotANumber) return holds_above(most_normal + 1);
  if (wanted == FloatClass::NotFinite) return holds_above(most_normal);
  if (wanted == FloatClass::AboveSubnormal) return holds_above(least_normal - 1);
  if (wanted == FloatClass::Huge) {
    // Three quarters of the way up the exponents.
    const auto least_huge = static_cast<Bits>(kMagnitude / 4 * 3 + 3 - least_normal);
    const auto lowest = static_cast<Bits>(most_normal | ~kMagnitude);
    const auto is_huge = [=](Bits bits) { return (bits & kMagnitude) >= least_huge && bits != lowest; };
    return find_first<Bits>(tensor, is_huge).has_value();
  }
  const auto is_subnormal = [=](Bits bits) { return (bits & kMagnitude) > 0 && (bits & kMagnitude) < least_normal; };
  return find_first<Bits>(tensor, is_subnormal).has_value();
}

}  // namespace

bool holds(const Tensor& tensor, FloatClass wanted) {
  switch (tensor.type()) {
    case DType::Float16:
      return holds<int16_t>(tensor, wanted == FloatClass::Huge ? FloatClass::NotFinite : wanted, 10);
    case DType::BFloat16:
      return holds<int16_t>(tensor, wanted, 7);
    case DType::Float32:
      return holds<int32_t>(tensor, wanted, 23);
    case DType::Float64:
      return holds<int64_t>(tensor, wanted, 52);
    default:
      return false;
  }
}

std::optional<int64_t> first_outside(const Tensor& tensor, int64_t least, int64_t most) {
  const auto is_outside = [=](int64_t element) { return element < least || element > most; };
  if (tensor.type() == DType::Int32) return find_first<int32_t>(tensor, is_outside);
  if (tensor.type() == DType::Int64) return find_first<int64_t>(tensor, is_outside);
  return std::nullopt;
}

}  // namespace fusewright
