#include "primitives/elements.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "base/check.h"

namespace fusewright::prim {
namespace {

/// Any byte but zero is true.
struct Boolean {
  uint8_t byte;
};

/// A 16-bit IEEE-style float with this many stored fraction bits.
template <int kFractionBits>
struct ShortFloat {
  static constexpr int kSign = 0x8000;
  static constexpr int kUnit = 1 << kFractionBits;
  static constexpr int kInfinity = kSign - kUnit;
  static constexpr int kMinExponent = 2 - (1 << (14 - kFractionBits));

  static ShortFloat nearest(double value) {
    const double magnitude = std::abs(value);
    int code = std::isnan(value) ? kInfinity + kUnit / 2 : kInfinity;
    if (std::isfinite(value)) {
      // A significand that rounds up to two carries into the exponent, and from the last exponent into infinity.
      const int exponent = magnitude == 0 ? kMinExponent : std::max(std::ilogb(magnitude), kMinExponent);
      const auto significand = static_cast<int>(std::nearbyint(std::ldexp(magnitude, kFractionBits - exponent)));
      code = std::min((exponent - kMinExponent) * kUnit + significand, kInfinity);
    }
    return {static_cast<uint16_t>(std::signbit(value) ? code | kSign : code)};
  }

  double value() const {
    const int code = bits & ~kSign;
    const int scale = std::max(code / kUnit - 1, 0);
    double magnitude = std::ldexp(code - scale * kUnit, scale + kMinExponent - kFractionBits);
    if (code >= kInfinity) magnitude = code == kInfinity ? INFINITY : NAN;
    return (bits & kSign) != 0 ? -magnitude : magnitude;
  }

  uint16_t bits;
};

template <class T>
concept IsShortFloat = requires { T::kInfinity; };

/// A double that rounds to a shorter float just as the integer itself does: lost bits stick to the last one kept.
template <class Integer>
double with_sticky_bit(Integer value) {
  constexpr uint64_t kLostBits = 0x7ff;
  const bool negative = std::cmp_less(value, 0);
  uint64_t magnitude = negative ? -static_cast<uint64_t>(value) : static_cast<uint64_t>(value);
  if (std::bit_width(magnitude) > std::numeric_limits<double>::digits && (magnitude & kLostBits) != 0) {
    magnitude = (magnitude & ~kLostBits) | (kLostBits + 1);
  }
  return negative ? -static_cast<double>(magnitude) : static_cast<double>(magnitude);
}

template <class Integer>
Integer saturate(double value) {
  using Limits = std::numeric_limits<Integer>;
  if (std::isnan(value)) return 0;
  if (value <= static_cast<double>(Limits::min())) return Limits::min();
  if (value >= static_cast<double>(Limits::max())) return Limits::max();
  return static_cast<Integer>(value);
}

template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<From, Boolean>) {
    return static_cast<To>(value.byte != 0);
  } else if constexpr (IsShortFloat<From>) {
    return convert<To>(value.value());
  } else if constexpr (std::is_same_v<To, Boolean>) {
    return {static_cast<uint8_t>(value != 0)};
  } else if constexpr (IsShortFloat<To> && std::is_integral_v<From>) {
    return To::nearest(with_sticky_bit(value));
  } else if constexpr (IsShortFloat<To>) {
    return To::nearest(value);
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    return saturate<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

/// Calls `body` with a value of the C++ type that stores `type`.
template <class Body>
void with_stored_type(DType type, const Body& body) {
  switch (type) {
    case DType::Bool:
      return body(Boolean{});
    case DType::Int8:
      return body(int8_t{});
    case DType::UInt8:
      return body(uint8_t{});
    case DType::Int16:
      return body(int16_t{});
    case DType::UInt16:
      return body(uint16_t{});
    case DType::Int32:
      return body(int32_t{});
    case DType::UInt32:
      return body(uint32_t{});
    case DType::Int64:
      return body(int64_t{});
    case DType::UInt64:
      return body(uint64_t{});
    case DType::Float16:
      return body(ShortFloat<10>{});
    case DType::BFloat16:
      return body(ShortFloat<7>{});
    case DType::Float32:
      return body(float{});
    case DType::Float64:
      return body(double{});
  }
}

}  // namespace

template <class Wide>
void load_elements(DType type, const void* first, int64_t stride, std::span<Wide> values) {
  with_stored_type(type, [&]<class Stored>(Stored element) {
    const int64_t step = stride * int64_t{sizeof element};
    for (int64_t index = 0; index < std::ssize(values); ++index) {
      std::memcpy(&element, static_cast<const std::byte*>(first) + index * step, sizeof element);
      values[index] = convert<Wide>(element);
    }
  });
}

template <class Wide>
void store_elements(DType type, void* first, int64_t stride, std::span<const Wide> values) {
  with_stored_type(type, [&]<class Stored>(Stored element) {
    const int64_t step = stride * int64_t{sizeof element};
    for (int64_t index = 0; index < std::ssize(values); ++index) {
      element = convert<Stored>(values[index]);
      std::memcpy(static_cast<std::byte*>(first) + index * step, &element, sizeof element);
    }
  });
}

template void load_elements(DType, const void*, int64_t, std::span<double>);
template void load_elements(DType, const void*, int64_t, std::span<int64_t>);
template void load_elements(DType, const void*, int64_t, std::span<uint64_t>);
template void store_elements(DType, void*, int64_t, std::span<const double>);
template void store_elements(DType, void*, int64_t, std::span<const int64_t>);
template void store_elements(DType, void*, int64_t, std::span<const uint64_t>);

double load_number(DType type, const void* element) {
  double value = 0;
  load_elements<double>(type, element, 1, {&value, 1});
  return value;
}

int64_t load_integer(DType type, const void* element) {
  int64_t value = 0;
  load_elements<int64_t>(type, element, 1, {&value, 1});
  return value;
}

double round_to(DType type, double value) {
  uint64_t element = 0;
  store_elements<double>(type, &element, 1, {&value, 1});
  return load_number(type, &element);
}

int64_t checked_index(int64_t index, int64_t size) {
  if (index < -size || index >= size) fail("index {} is out of range for an axis of size {}", index, size);
  return index < 0 ? index + size : index;
}

}  // namespace fusewright::prim
