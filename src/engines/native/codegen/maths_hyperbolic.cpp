#include <numbers>

#include "engines/native/codegen/maths_floats.h"
#include "engines/native/codegen/maths_functions.h"

namespace fusewright::native::ir {
namespace {

/// x P(x^2) / Q(x^2) for an odd function that tends to one. At `limit` the quotient has just passed one.
Value saturating(Value x, double limit, Coefficients numerator, Coefficients denominator) {
  const Value bounded = clamp(x, -limit, limit);
  const Value square = bounded * bounded;
  return clamp(bounded * polynomial(square, numerator) / polynomial(square, denominator), -1, 1);
}

/// log(1 + x + excess), where the excess tends to x and overflows on the way.
Value log1p_of_nearly_twice(Value x, Value excess) {
  const Value large = x > 0x1p60;
  return log1p(select(large, x, x + excess)) + select(large, like(x, std::numbers::ln2), 0);
}

}  // namespace

Value sinh(Value x) {
  const Value series =
      polynomial(x * x, {0.00020372194, 0.008330284, 0.16666716, 1},
                 {7.758748578075475e-13, 1.605725977729998e-10, 2.5052123136593537e-08, 2.755731915707284e-06,
                  0.0001984126984143187, 0.008333333333333148, 0.16666666666666669, 1});
  const Value half = half_exp(abs(x));
  return select(abs(x) < 1, x * series, with_sign_of(half - like(x, 0.25) / half, x));
}

Value cosh(Value x) {
  const Value half = half_exp(abs(x));
  return max(like(x, 1), half + like(x, 0.25) / half);
}

Value tanh(Value x) {
  if (!is_double(x)) {
    return saturating(x, 9.7, {1.38976537e-08, 2.0993848e-05, 0.00351874484, 0.134004667, 1},
                      {7.99653606e-07, 0.000332364929, 0.0259648971, 0.467337877, 1});
  }
  const Value less_one = expm1(abs(x) * -2);
  return with_sign_of(less_one / (less_one + 2), x);
}

Value asinh(Value x) {
  const Value square = x * x;
  return with_sign_of(log1p_of_nearly_twice(abs(x), square / (sqrt(square + 1) + 1)), x);
}

Value acosh(Value x) { return select(x < 1, like(x, kNan), log1p_of_nearly_twice(x - 1, sqrt((x - 1) * (x + 1)))); }

Value atanh(Value x) {
  const Value size = abs(x);
  return with_sign_of(log1p(size * 2 / (like(x, 1) - size)) * 0.5, x);
}

Value erf(Value x) {
  if (!is_double(x)) {
    return saturating(x, 4.2, {2.066467e-06, 0.000285063346, 0.00373839121, 0.0526682213, 0.189667866, 1.12837911},
                      {3.82700164e-05, 0.00115738739, 0.0149143673, 0.113819391, 0.501421571, 1});
  }
  constexpr double kRoundsToOne = 6;
  const Value size = min(kRoundsToOne, abs(x));
  const Value square = size * size;
  const Value series = polynomial(
      square, {-7.779449587825871e-10, 1.3710969713754624e-08, -1.6206311144941542e-07, 1.6447131209219374e-06,
               -1.4924712270802138e-05, 0.00012055293575169437, -0.0008548325929252699, 0.0052239776061170935,
               -0.026866170643111285, 0.11283791670944184, -0.3761263890318352, 1.1283791670955126});
  const Value scaled_complement =
      polynomial((size - 1) / (size + 2),
                 {-0.00028229838871500853, 0.0013579462034121604, -0.00010596694969295613, -0.0024230496954715857,
                  -0.004454834362737905, 0.006429042715952884, 0.02756064730928028, -0.025632359194387583,
                  -0.18007610169249502, 0.5697080080057256, -0.8196360443517606, 0.42758357615580705});
  return with_sign_of(select(size < 1, size * series, multiply_add(exp(-square), -scaled_complement, 1)), x);
}

}  // namespace fusewright::native::ir
