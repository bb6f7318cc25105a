#include "engines/native/codegen/maths_formats.h"

#include <cmath>

#include "base/number_formats.h"
#include "base/numbers.h"

namespace fusewright::native::ir {
namespace {

using Specials = FloatFormat::Specials;

constexpr int kQuietBit = 1 << (kMantissaBits - 1);

/// Shifts right, rounding halves to even.
Value round_off(Value bits, int count) { return (bits + ((1 << (count - 1)) - 1) + ((bits >> count) & 1)) >> count; }

/// What turns a float32's exponent into the format's, among the format's bits.
int change_of_bias(const FloatFormat& format) { return (format.bias - kExponentBias) * format.unit(); }

float least_subnormal(const FloatFormat& format) {
  return std::ldexp(1.0F, format.min_exponent() - format.fraction_bits);
}

/// For formats whose numbers are all normal in float32. The bits are int32, here and in `decode`.
Value encode(Value x, const FloatFormat& format) {
  const Value magnitude = intrinsic("fabs", {{x}});
  const Value normal =
      round_off(reinterpret(magnitude, DType::Int32), kMantissaBits - format.fraction_bits) + change_of_bias(format);
  const Value subnormal = reinterpret(magnitude * (1 / least_subnormal(format)) + kRounder, DType::Int32) & 0xFF;
  const Value number = select(magnitude < std::ldexp(1.0F, format.min_exponent()), subnormal, normal);
  const Value code = select(is_nan(x), format.nan(), min(number, format.overflow()));
  Value negative = reinterpret(x, DType::Int32) < 0;
  if (format.specials == Specials::NanForZero) negative = negative & (code > 0);
  return select(negative, code | format.sign_bit(), code);
}

Value decode(Value bits, const FloatFormat& format) {
  const Value code = bits & (format.sign_bit() - 1);
  const Value normal = (code - change_of_bias(format)) << (kMantissaBits - format.fraction_bits);
  Value magnitude = select(code < format.unit(), convert(code, DType::Float32) * least_subnormal(format),
                           reinterpret(normal, DType::Float32));
  const bool nan_for_zero = format.specials == Specials::NanForZero;
  magnitude = select(nan_for_zero ? equal(bits, format.nan()) : code > format.last_finite(), NAN, magnitude);
  if (format.specials == Specials::Ieee) magnitude = select(equal(code, format.overflow()), INFINITY, magnitude);
  return select(equal(bits & format.sign_bit(), 0), magnitude, -magnitude);
}

}  // namespace

DType register_type(DType type) {
  if (is_float(type)) return type == DType::Float64 ? type : DType::Float32;
  if (!is_storage_type(type)) return type;
  return is_signed_integer(type) ? DType::Int8 : bits_type(type);
}

DType bits_type(DType type) {
  if (size_of(type) <= 2) return size_of(type) == 1 ? DType::UInt8 : DType::UInt16;
  return size_of(type) == 4 ? DType::UInt32 : DType::UInt64;
}

Value to_bits(Value x, DType type) {
  const DType stored = bits_type(type);
  if (type == DType::Float16) return reinterpret(convert(x, type), stored);
  if (type == DType::BFloat16) {
    const Value bits = reinterpret(x, DType::UInt32);
    return convert(select(is_nan(x), (bits | kQuietBit) >> 16, round_off(bits, 16)), stored);
  }
  if (type == DType::Float8E8M0) return convert(reinterpret(x, DType::UInt32) >> kMantissaBits, stored);
  if (is_float(type) && is_storage_type(type)) return convert(encode(x, format_of(type)), stored);
  const Value bits = reinterpret(x, stored);
  return bits_of(type) < 8 ? bits & ((1 << bits_of(type)) - 1) : bits;
}

Value from_bits(Value bits, DType type) {
  if (type == DType::Float16) return convert(reinterpret(bits, type), DType::Float32);
  if (type == DType::BFloat16) return reinterpret(convert(bits, DType::UInt32) << 16, DType::Float32);
  if (type == DType::Float8E8M0) {
    // The same bit makes the first exponent 2^-127 and the last one NaN.
    const Value power = convert(bits, DType::UInt32) << kMantissaBits;
    return reinterpret(select(equal(bits, 0) | equal(bits, 0xFF), power | kQuietBit, power), DType::Float32);
  }
  if (is_float(type) && is_storage_type(type)) return decode(convert(bits, DType::Int32), format_of(type));
  const Value x = reinterpret(bits, register_type(type));
  const int unused = 8 - bits_of(type);
  return unused > 0 ? (x << unused) >> unused : x;
}

}  // namespace fusewright::native::ir
