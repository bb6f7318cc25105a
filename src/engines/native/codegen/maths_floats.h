#pragma once

#include <initializer_list>
#include <limits>

#include "engines/native/codegen/maths_formats.h"

/// What lets a formula be written once for float32 and float64. Its steps stay exact whether or not `multiply_add` is
/// fused.
namespace fusewright::native::ir {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

inline bool is_double(Value x) { return x.type() == DType::Float64; }
inline Value like(Value x, double number) { return constant(x.type(), number); }
inline Value like(Value x, double in_float32, double in_float64) {
  return like(x, is_double(x) ? in_float64 : in_float32);
}
inline int mantissa_bits(Value x) { return is_double(x) ? std::numeric_limits<double>::digits - 1 : kMantissaBits; }
inline int exponent_bias(Value x) {
  return is_double(x) ? std::numeric_limits<double>::max_exponent - 1 : kExponentBias;
}
/// As a signed integer of the same width.
inline Value bits_in(Value x) { return reinterpret(x, is_double(x) ? DType::Int64 : DType::Int32); }

inline Value abs(Value x) { return intrinsic("fabs", {{x}}); }
inline Value sqrt(Value x) { return intrinsic("sqrt", {{x}}); }
inline Value with_sign_of(Value x, Value sign) { return intrinsic("copysign", {{x, sign}}); }
/// Keeps NaN.
inline Value clamp(Value x, Value low, Value high) {
  return max(convert(low, x.type()), min(convert(high, x.type()), x));
}

/// From the highest power down. All are minimax fits for the relative error of the function that they are part of.
using Coefficients = std::initializer_list<double>;
Value polynomial(Value x, Coefficients coefficients);
Value polynomial(Value x, Coefficients in_float32, Coefficients in_float64);

/// A whole number, as a float and in the last bits of an integer of the same width. Its other bits mean nothing.
struct Whole {
  Value number;
  Value last_bits;
};
/// The nearest to x * factor, which is under a quarter of the first power of two whose neighbours are whole. `bias` is
/// added to its bits, at no cost.
Whole nearest_whole(Value x, double factor = 1, int bias = 0);
/// The nearest whole number to any that is not negative.
Value round_magnitude(Value x);
/// For an integer of the type's width, within its normal exponents.
Value power_of_two(Value exponent, DType type);

/// A positive finite number as mantissa * 2^exponent, with the mantissa in [sqrt(1/2), sqrt(2)).
struct Decomposed {
  Value mantissa;
  Value exponent;  ///< Of the same type.
};
Decomposed decompose(Value x);
/// Keeps the first `count` significant bits, so that products of such parts are exact.
Value leading_bits(Value x, int count);

}  // namespace fusewright::native::ir
