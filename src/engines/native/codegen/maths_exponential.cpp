#include <numbers>

#include "engines/native/codegen/maths_floats.h"
#include "engines/native/codegen/maths_functions.h"

namespace fusewright::native::ir {
namespace {

// NOLINTBEGIN(modernize-use-std-numbers): parts and fitted coefficients lie near famous numbers.

/// A number as an unevaluated sum, which has more bits than one float.
struct Pair {
  Value high;
  Value low;
};

/// Exact unless `small` has the greater exponent.
Pair exact_sum(Value large, Value small) {
  const Value sum = large + small;
  return {sum, (large - sum) + small};
}

/// The first part is short enough that its product with an exponent is exact.
Pair ln2_like(Value x) {
  constexpr double kShortest = 355.0 / 512;
  return {like(x, kShortest, 0x1.62e42feep-1), like(x, std::numbers::ln2 - kShortest, 0x1.a39ef35793c76p-33)};
}

/// Beyond these, even half of the result overflows, or all of it rounds to zero.
Value exp_overflows(Value x) { return like(x, 90, 711); }
Value exp_vanishes(Value x) { return like(x, -104, -746); }

bool scales_at_once(Value x) {
  return !is_double(x) && target().has_scale_by_power_of_two() && x.lanes() >= target().lanes;
}

/// 2^n, for an n that has the exponent's bias.
Value as_factor(const Whole& n) { return reinterpret(n.last_bits << mantissa_bits(n.number), n.number.type()); }

/// The power of two nearest to exp(x), for `scale`.
Whole nearest_twos(Value x) { return nearest_whole(x, std::numbers::log2e, 2 * exponent_bias(x)); }

/// x * 2^n, where the result may overflow or be subnormal. Each half of n gives a factor, and the least n two zeros.
Value scale(Value x, const Whole& n) {
  if (scales_at_once(x)) return scale_by_power_of_two(x, n.number);
  const int width = mantissa_bits(x);
  const Value half = (n.last_bits << (width - 1)) & -(int64_t{1} << width);
  return x * reinterpret(half, x.type()) * reinterpret((n.last_bits << width) - half, x.type());
}

/// (exp(r) - 1 - r) / r^2 in float64, for |r| <= ln(2) / 2.
Value exp_tail(Value r) {
  return polynomial(r, {2.083238490454253e-09, 2.5111245325271045e-08, 2.755755207547596e-07, 2.755723748281796e-06,
                        2.480158698323607e-05, 0.00019841269893276255, 0.0013888888889066202, 0.008333333333318578,
                        0.04166666666666629, 0.1666666666666668, 0.5});
}

/// exp(x) / 2^n, for the whole n that brings it nearest to one.
Value exp_mantissa(Value x, Value n) {
  const Pair ln2 = ln2_like(x);
  const Value rest = multiply_add(n, -ln2.low, multiply_add(n, -ln2.high, x));
  return is_double(x) ? multiply_add(rest * rest, exp_tail(rest), rest) + 1
                      : polynomial(rest, {0.00829030853, 0.0418979675, 0.166676372, 0.499991506, 0.999999702, 1});
}

/// For a mantissa m, log m = 2 atanh s with s = (m - 1) / (m + 1), and |s| < 0.1716.
Value atanh_argument(Value mantissa) { return (mantissa - 1) / (mantissa + 1); }

/// Of a positive finite float64, to 64 bits, of which the high part has `high_bits`.
Pair long_log(Value x, int high_bits) {
  constexpr int kThirdOfBits = 17;
  constexpr int kHalfOfBits = 26;
  const auto [mantissa, exponent] = decompose(x);
  // atanh s = atanh h + atanh d, where h is so short that its cube is exact, and d = (s - h) / (1 - s h) is tiny.
  const Value h = leading_bits(atanh_argument(mantissa), kThirdOfBits);
  const Value f = mantissa - 1;
  const Value f_high = leading_bits(f, kHalfOfBits);
  const Value d = (((f - h * 2) - h * f_high) - h * (f - f_high)) / ((mantissa + 1) - h * f);
  const Value square = h * h;
  const Value cube = square * h;
  const Value third = leading_bits(cube * (1.0 / 3), kHalfOfBits);
  const Value series =
      polynomial(square, {0.0659810969600063, 0.06628414452650434, 0.07693378440298848, 0.09090892188120618,
                          0.11111111259913367, 0.14285714285050033, 0.20000000000001128});
  const Value rest = multiply_add(cube * square, series, multiply_add((cube - third * 3) + d * d * d, 1.0 / 3, d));
  const Pair ln2 = ln2_like(x);
  const Value whole = exponent * ln2.high;
  const Value small = multiply_add(exponent, ln2.low, rest * 2);
  const Value high = leading_bits(whole + (h + third) * 2 + small, high_bits);
  return {high, (((whole - high) + h * 2) + third * 2) + small};
}

/// Of float64, with an error of little more than its last rounding.
Value long_exp(const Pair& x) {
  const Value bounded = clamp(x.high, exp_vanishes(x.high), exp_overflows(x.high));
  const Whole n = nearest_twos(bounded);
  const Pair ln2 = ln2_like(bounded);
  const Pair rest = exact_sum(multiply_add(n.number, -ln2.high, bounded),
                              multiply_add(n.number, -ln2.low, select(equal(bounded, x.high), x.low, 0)));
  const Pair start = exact_sum(like(bounded, 1), rest.high);
  const Value corrections = multiply_add(rest.low, start.high, start.low);
  return scale(start.high + multiply_add(rest.high * rest.high, exp_tail(rest.high), corrections), n);
}

// The base of these is positive and finite. Its logarithm needs as many more bits as an exponent has.

Value float64_power(Value base, Value exponent) {
  constexpr int kHalfOfBits = 26;
  const Pair logarithm = long_log(base, kHalfOfBits);
  const Value high = leading_bits(exponent, kHalfOfBits);
  return long_exp({logarithm.high * high, multiply_add(logarithm.low, exponent, logarithm.high * (exponent - high))});
}

Value float32_power(Value base, Value exponent) {
  constexpr double kOutOfRange = 160;
  const Decomposed parts = decompose(base);
  const Value s = atanh_argument(convert(parts.mantissa, DType::Float64));
  const Value series = polynomial(
      s * s, {0.3407383849665711, 0.4116722153293198, 0.577083594539391, 0.9617966732835123, 2.885390081790142});
  const Value log2 = multiply_add(s, series, convert(parts.exponent, DType::Float64));
  const Value twos = clamp(log2 * convert(exponent, DType::Float64), -kOutOfRange, kOutOfRange);
  const Whole n = nearest_whole(twos, 1, exponent_bias(twos));
  const Value power = polynomial(twos - n.number, {0.0001535051652826424, 0.0013398059399171624, 0.009618445287252779,
                                                   0.05550335325306507, 0.24022647880382744, 0.6931472006205676, 1});
  return convert(power * as_factor(n), DType::Float32);
}

// NOLINTEND(modernize-use-std-numbers)

Value is_whole(Value x) { return equal(round_magnitude(abs(x)), abs(x)); }

}  // namespace

// Masked attention scores end at the lower bound. Some CPUs are very slow to underflow, so they are multiplied by zero.
Value exp(Value x) {
  const Value bounded = clamp(x, like(x, -2 * exponent_bias(x) * std::numbers::ln2), exp_overflows(x));
  const Whole n = nearest_twos(bounded);
  const Value mantissa = exp_mantissa(bounded, n.number);
  return scale(scales_at_once(x) ? select(x < exp_vanishes(x), like(x, 0), mantissa) : mantissa, n);
}

Value half_exp(Value x) {
  const Value bounded = clamp(x, exp_vanishes(x), exp_overflows(x));
  const Whole n = nearest_twos(bounded);
  return scale(exp_mantissa(bounded, n.number) * 0.5, n);
}

// Within these bounds one factor will do: the sum rounds to one at the first, and the factor is infinite at the second.
Value sigmoid(Value x) {
  const Value bounded = clamp(-x, -40, like(x, (exponent_bias(x) + 1) * std::numbers::ln2));
  const Whole n = nearest_whole(bounded, std::numbers::log2e, exponent_bias(x));
  return like(x, 1) / multiply_add(exp_mantissa(bounded, n.number), as_factor(n), 1);
}

Value expm1(Value x) {
  const Value series =
      polynomial(x, {0.00019852241, 0.0014042889, 0.008333848, 0.041663982, 0.16666658, 0.5000001, 1},
                 {1.6057422357479445e-10, 2.100846144203528e-09, 2.5052669593163574e-08, 2.755674338400474e-07,
                  2.755731630726694e-06, 2.4801588493093678e-05, 0.00019841269847092132, 0.0013888888887722164,
                  0.008333333333328538, 0.04166666666667125, 0.1666666666666668, 0.49999999999999994, 1});
  return select(abs(x) < 0.6, x * series, exp(x) - 1);
}

Value log(Value x) {
  const auto [mantissa, exponent] = decompose(x);
  const Value s = atanh_argument(mantissa);
  const Value series = polynomial(s * s, {2.0 / 9, 2.0 / 7, 2.0 / 5, 2.0 / 3, 2},
                                  {0.14795947680793683, 0.1531405075231685, 0.18183564318385553, 0.2222219857332972,
                                   0.2857142874238629, 0.3999999999941468, 0.6666666666666734, 2});
  const Pair ln2 = ln2_like(x);
  const Value finite = multiply_add(exponent, ln2.high, multiply_add(exponent, ln2.low, s * series));
  return select(x > 0, select(x < kInfinity, finite, x), select(equal(x, 0), like(x, -kInfinity), kNan));
}

Value log1p(Value x) {
  // The quotient undoes the rounding of 1 + x.
  const Value sum = x + 1;
  return select(equal(sum, 1) | equal(x, kInfinity), x, log(sum) * (x / (sum - 1)));
}

Value log_add_exp(Value a, Value b) {
  // Equal infinities have no difference.
  return max(a, b) + log1p(exp(-abs(select(equal(a, b), like(a, 0), a - b))));
}

Value pow(Value base, Value exponent) {
  // An even number, and large enough to take every base but one out of range.
  constexpr double kHugeExponent = 0x1p70;
  const Value size = abs(base);
  const Value ordinary = (size > 0) & (size < kInfinity);
  const Value bounded = clamp(exponent, -kHugeExponent, kHugeExponent);
  const Value extreme = select(equal(size, 0) ^ (exponent < 0), like(base, 0), kInfinity);
  Value power = select(ordinary, (is_double(base) ? float64_power : float32_power)(size, bounded), extreme);
  const Value whole = is_whole(exponent);
  power = select(whole & ~is_whole(exponent * 0.5), with_sign_of(power, base), power);
  power = select(is_nan(base) | is_nan(exponent) | (ordinary & (base < 0) & ~whole), like(base, kNan), power);
  return select(equal(exponent, 0) | equal(base, 1), like(base, 1), power);
}

}  // namespace fusewright::native::ir
