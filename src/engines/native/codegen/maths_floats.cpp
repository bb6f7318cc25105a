#include "engines/native/codegen/maths_floats.h"

#include <cmath>
#include <numbers>

namespace fusewright::native::ir {

Value polynomial(Value x, Coefficients coefficients) {
  Value sum;
  for (const double coefficient : coefficients) sum = sum ? multiply_add(sum, x, coefficient) : like(x, coefficient);
  return sum;
}

Value polynomial(Value x, Coefficients in_float32, Coefficients in_float64) {
  return polynomial(x, is_double(x) ? in_float64 : in_float32);
}

Whole nearest_whole(Value x, double factor, int bias) {
  const Value rounder = like(x, std::ldexp(1.5, mantissa_bits(x)) + bias);
  const Value shifted = multiply_add(x, factor, rounder);
  return {shifted - rounder, bits_in(shifted)};
}

Value round_magnitude(Value x) {
  const double all_whole = std::ldexp(1.0, mantissa_bits(x));
  return select(x < all_whole, (x + all_whole) - all_whole, x);
}

Value power_of_two(Value exponent, DType type) {
  const Value one = constant(type, 1);
  return reinterpret((exponent << mantissa_bits(one)) + bits_in(one), type);
}

Decomposed decompose(Value x) {
  const int width = mantissa_bits(x);
  const Value subnormal = x < std::ldexp(1.0, 1 - exponent_bias(x));
  const Value bits = bits_in(select(subnormal, x * std::ldexp(1.0, width), x));
  const Value exponent = (bits - bits_in(like(x, std::numbers::sqrt2 / 2))) >> width;
  // Few instruction sets convert vectors of int64.
  return {reinterpret(bits - (exponent << width), x.type()),
          convert(convert(exponent, DType::Int32), x.type()) - select(subnormal, like(x, width), 0)};
}

Value leading_bits(Value x, int count) {
  return reinterpret(bits_in(x) & -(int64_t{1} << (mantissa_bits(x) + 1 - count)), x.type());
}

}  // namespace fusewright::native::ir
