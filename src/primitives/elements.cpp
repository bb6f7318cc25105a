#include "primitives/elements.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "base/check.h"
#include "base/number_formats.h"

namespace fusewright::prim {
namespace {

/// Any byte but zero is true.
struct Boolean {
  uint8_t byte;
};

/// Passes as the bits of its real part.
struct WideComplex {
  uint64_t real;
  uint64_t imaginary;
};

/// A float of 16 bits or fewer.
template <DType kType, class Bits>
struct ShortFloat {
  static constexpr FloatFormat kFormat = format_of(kType);
  static constexpr int kSign = kFormat.sign_bit();
  static constexpr bool kHasNegativeZero = kFormat.specials != FloatFormat::Specials::NanForZero;

  static ShortFloat nearest(double value) {
    constexpr int kMinExponent = kFormat.min_exponent();
    const double magnitude = std::abs(value);
    int code = std::isnan(value) ? kFormat.nan() : kFormat.overflow();
    if (std::isfinite(value)) {
      // A significand that rounds up to two carries into the exponent, and from the last exponent overflows.
      const int exponent = magnitude == 0 ? kMinExponent : std::max(std::ilogb(magnitude), kMinExponent);
      const double significand = std::nearbyint(std::ldexp(magnitude, kFormat.fraction_bits - exponent));
      code = std::min((exponent - kMinExponent) * kFormat.unit() + static_cast<int>(significand), code);
    }
    return {static_cast<Bits>(std::signbit(value) && (kHasNegativeZero || code != 0) ? code | kSign : code)};
  }

  double value() const {
    const int code = bits & (kSign - 1);
    const int scale = std::max(code / kFormat.unit() - 1, 0);
    double magnitude =
        std::ldexp(code - scale * kFormat.unit(), scale + kFormat.min_exponent() - kFormat.fraction_bits);
    if (code > kFormat.last_finite() || (!kHasNegativeZero && bits == kSign)) {
      magnitude = kFormat.specials == FloatFormat::Specials::Ieee && code == kFormat.overflow() ? INFINITY : NAN;
    }
    return (bits & kSign) != 0 ? -magnitude : magnitude;
  }

  Bits bits;
};

/// A float32's exponent alone.
struct PowerOfTwo {
  static constexpr int kBias = 127;
  static constexpr int kNan = 255;

  /// Drops the sign and the fraction.
  static PowerOfTwo nearest(double value) {
    const int exponent = std::isnan(value) ? kNan : std::ilogb(value);
    return {static_cast<uint8_t>(std::clamp(exponent, -kBias, kNan - kBias) + kBias)};
  }
  double value() const { return bits == kNan ? NAN : std::ldexp(1.0, bits - kBias); }

  uint8_t bits;
};

template <class T>
concept IsShortFloat = requires { T::nearest(0.0); };

/// An integer in the low bits of a byte.
template <int kBits, bool kSigned>
struct ShortInteger {
  static constexpr int kMask = (1 << kBits) - 1;
  static constexpr int kLowest = kSigned ? -(1 << (kBits - 1)) : 0;

  template <class Integer>
  static ShortInteger wrapped(Integer value) {
    return {static_cast<uint8_t>(value & kMask)};
  }
  int64_t value() const { return ((bits - kLowest) & kMask) + kLowest; }

  uint8_t bits;
};

template <class T>
concept IsShortInteger = requires { T::kLowest; };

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
  } else if constexpr (std::is_same_v<From, WideComplex>) {
    return convert<To>(value.real);
  } else if constexpr (std::is_same_v<To, WideComplex>) {
    return {convert<uint64_t>(value), 0};
  } else if constexpr (IsShortFloat<From> || IsShortInteger<From>) {
    return convert<To>(value.value());
  } else if constexpr (std::is_same_v<To, Boolean>) {
    return {static_cast<uint8_t>(value != 0)};
  } else if constexpr (IsShortFloat<To> && std::is_integral_v<From>) {
    return To::nearest(with_sticky_bit(value));
  } else if constexpr (IsShortFloat<To>) {
    return To::nearest(value);
  } else if constexpr (IsShortInteger<To> && std::is_integral_v<From>) {
    return To::wrapped(value);
  } else if constexpr (IsShortInteger<To>) {
    return To::wrapped(std::clamp<int>(saturate<int8_t>(value), To::kLowest, To::kLowest + To::kMask));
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
    case DType::Complex64:
      return body(uint64_t{});
    case DType::Complex128:
      return body(WideComplex{});
    case DType::Float16:
      return body(ShortFloat<DType::Float16, uint16_t>{});
    case DType::BFloat16:
      return body(ShortFloat<DType::BFloat16, uint16_t>{});
    case DType::Float32:
      return body(float{});
    case DType::Float64:
      return body(double{});
    case DType::Float8E4M3FN:
      return body(ShortFloat<DType::Float8E4M3FN, uint8_t>{});
    case DType::Float8E4M3FNUZ:
      return body(ShortFloat<DType::Float8E4M3FNUZ, uint8_t>{});
    case DType::Float8E5M2:
      return body(ShortFloat<DType::Float8E5M2, uint8_t>{});
    case DType::Float8E5M2FNUZ:
      return body(ShortFloat<DType::Float8E5M2FNUZ, uint8_t>{});
    case DType::Float8E8M0:
      return body(PowerOfTwo{});
    case DType::Float6E2M3:
      return body(ShortFloat<DType::Float6E2M3, uint8_t>{});
    case DType::Float6E3M2:
      return body(ShortFloat<DType::Float6E3M2, uint8_t>{});
    case DType::Float4E2M1:
      return body(ShortFloat<DType::Float4E2M1, uint8_t>{});
    case DType::Int4:
      return body(ShortInteger<4, true>{});
    case DType::UInt4:
      return body(ShortInteger<4, false>{});
    case DType::Int2:
      return body(ShortInteger<2, true>{});
    case DType::UInt2:
      return body(ShortInteger<2, false>{});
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
  WideComplex element{};  // The largest.
  store_elements<double>(type, &element, 1, {&value, 1});
  return load_number(type, &element);
}

Tensor as_real_parts(const Tensor& tensor) {
  if (!is_complex(tensor.type())) return tensor;
  Shape shape = tensor.shape();
  shape.push_back(2);
  return {tensor.type() == DType::Complex64 ? DType::Float32 : DType::Float64, std::move(shape), tensor.data(),
          std::make_shared<Tensor>(tensor), tensor.device()};
}

int64_t checked_index(int64_t index, int64_t size) {
  if (index < -size || index >= size) fail("index {} is out of range for an axis of size {}", index, size);
  return index < 0 ? index + size : index;
}

}  // namespace fusewright::prim
