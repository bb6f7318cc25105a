#include <array>
#include <cmath>
#include <numbers>
#include <vector>

#include "engines/native/codegen/maths_floats.h"
#include "engines/native/codegen/maths_functions.h"

namespace fusewright::native::ir {
namespace {

constexpr double kPi = std::numbers::pi;

/// An angle as a count of quarter turns, of which only the last two bits matter, and a rest within an eighth of a turn.
struct Angle {
  Value quarters;
  Value rest;
};

/// The count of quarter turns under this, times a part of pi / 2 with 30 bits, is exact.
constexpr double kHugeAngle = 0x1p23;

/// For a float64 that holds a value of `type`. The rest may be 2^-30 for a float32, and 2^-61 for a float64.
Angle reduce_moderate(Value x, DType type) {
  const Coefficients two_parts{0x1.921fb54p0, 0x1.10b4611a62633p-30};
  const Coefficients four_parts{0x1.921fb54p0, 0x1.10b46118p-30, 0x1.313198ap-61, 0x1.701b839a25205p-92};
  const Whole quarters = nearest_whole(x, 2 / kPi);
  for (const double part : type == DType::Float64 ? four_parts : two_parts) x = multiply_add(quarters.number, -part, x);
  return {quarters.last_bits, x};
}

constexpr int kDigitBits = 24;
constexpr double kBase = 1 << kDigitBits;
/// The digits of 2 / pi after the point.
constexpr std::array kTwoOverPi{0xA2F983, 0x6E4E44, 0x1529FC, 0x2757D1, 0xF534DD, 0xC0DB62, 0x95993C, 0x439041,
                                0xFE5163, 0xABDEBB, 0xC561B7, 0x246E3A, 0x424DD2, 0xE00649, 0x2EEA09, 0xD1921C,
                                0xFE1DEB, 0x1CB129, 0xA73EE8, 0x8235F5, 0x2EBB44, 0x84E99C, 0x7026B4, 0x5F7E41,
                                0x3991D6, 0x398353, 0x39F49C, 0x845F8B, 0xBDF928, 0x3B1FF8, 0x97FFDE, 0x05980F,
                                0xEF2F11, 0x8B5A0A, 0x6D1F6D, 0x367ECF, 0x27CB09, 0xB74F46, 0x3F669E, 0x5FEA2D,
                                0x7527BA, 0xC7EBE5, 0xF17B3D, 0x0739F7, 0x8A5292, 0xEA6BFB, 0x5FB11F, 0x8D5D08};
/// The columns of x * 2 / pi after the point that a float64 rest can depend on.
constexpr int kFractionColumns = 6;

/// As `reduce_moderate`, for any finite number over one. It multiplies by 2 / pi longhand, a column at a time from the
/// left. A column is exact, and those left of the units are whole turns.
Angle reduce_huge(Value x, DType type) {
  const Value exponent = convert(bits_in(abs(x)) >> mantissa_bits(x), DType::Int32) - exponent_bias(x);
  const Value first_place = convert(exponent / kDigitBits * kDigitBits, DType::Int64);
  std::vector<Value> digits(type == DType::Float64 ? 4 : 2);
  Value remaining = x * power_of_two(-first_place, x.type());
  for (Value& digit : digits) {
    digit = nearest_whole(remaining).number;
    remaining = (remaining - digit) * kBase;
  }
  std::vector<Variable> factors;  // The digit of 2 / pi that each of those meets in the present column.
  factors.reserve(digits.size());
  while (factors.size() < digits.size()) factors.emplace_back(like(x, 0));
  const Variable column(constant(DType::Int32, 0));
  const Variable weight(power_of_two(first_place - kDigitBits, x.type()));
  const Variable quarters(spread(0, x.lanes()));
  const Variable fraction(spread(like(x, 0), x.lanes()));
  const auto unfinished = [&] { return weight.get() >= std::pow(kBase, -kFractionColumns); };
  const auto add_column = [&] {
    Value next = constant(DType::Int32, 0);
    for (int index = 0; index < exponent_bias(constant(type, 0)) / kDigitBits + kFractionColumns; ++index) {
      next = select(equal(column.get(), index), constant(DType::Int32, kTwoOverPi.at(index)), next);
    }
    for (size_t index = factors.size() - 1; index > 0; --index) factors[index].set(factors[index - 1].get());
    factors[0].set(convert(next, x.type()));
    Value sum = like(x, 0);
    for (size_t index = 0; index < digits.size(); ++index) sum = multiply_add(digits[index], factors[index].get(), sum);
    sum = multiply_add(sum, select(unfinished() & (weight.get() <= 1), weight.get(), 0), fraction.get());
    const Whole whole = nearest_whole(sum);
    quarters.set(quarters.get() + whole.last_bits);
    fraction.set(sum - whole.number);
    weight.set(select(unfinished(), weight.get() * (1 / kBase), 0));
    column.set(column.get() + 1);
  };
  while_loop([&] { return any_lane(unfinished()); }, add_column);
  return {quarters.get(), fraction.get() * (kPi / 2)};
}

Angle reduce(Value x) {
  const auto narrow = [&](const Angle& wide) {
    return Angle{convert(wide.quarters, bits_in(x).type()), convert(wide.rest, x.type())};
  };
  const Angle moderate = narrow(reduce_moderate(convert(x, DType::Float64), x.type()));
  const Variable quarters(moderate.quarters);
  const Variable rest(moderate.rest);
  when(any_lane(abs(x) >= kHugeAngle), [&] {
    const Value is_huge = (abs(x) >= kHugeAngle) & (abs(x) < kInfinity);
    const Angle huge = narrow(reduce_huge(convert(select(is_huge, x, kHugeAngle), DType::Float64), x.type()));
    quarters.set(select(is_huge, huge.quarters, moderate.quarters));
    rest.set(select(is_huge, huge.rest, moderate.rest));
  });
  return {quarters.get(), rest.get()};
}

// For |x| <= pi / 4.

Value small_sin(Value x) {
  return x * polynomial(x * x, {-0.00019515282, 0.00833216, -0.16666655, 1},
                        {1.5896230087545438e-10, -2.5050747763149328e-08, 2.7557313621399305e-06,
                         -0.0001984126982958962, 0.008333333333322118, -0.1666666666666663, 1});
}

Value small_cos(Value x) {
  return polynomial(x * x, {2.4433157e-05, -0.0013887316, 0.041666646, -0.5, 1},
                    {-1.1358536799026231e-11, 2.0875700848046153e-09, -2.7557314179346805e-07, 2.4801587288851897e-05,
                     -0.0013888888888873056, 0.041666666666666595, -0.5, 1});
}

Value sine_of(const Angle& angle) {
  const Value in_half_turn = select(equal(angle.quarters & 1, 0), small_sin(angle.rest), small_cos(angle.rest));
  return select(equal(angle.quarters & 2, 0), in_half_turn, -in_half_turn);
}

/// asin |x| where that is at most 30 degrees, and elsewhere half of acos |x|.
struct Arc {
  Value is_sine;
  Value angle;
};

Arc small_arc(Value x) {
  const Value is_sine = abs(x) <= 0.5;
  const Value square = select(is_sine, x * x, multiply_add(abs(x), -0.5, 0.5));
  const Value sine = select(is_sine, abs(x), sqrt(square));
  const Value series =
      polynomial(square, {0.0421662, 0.024179583, 0.04547036, 0.074952975, 0.16666752},
                 {0.03191203478800294, -0.016223902646121717, 0.01952803767727456, 0.006528059848731707,
                  0.012169191799138742, 0.013885238527619739, 0.017359704448747508, 0.022371758071738964,
                  0.030381959136045952, 0.04464285682835241, 0.07500000000336979, 0.16666666666665408});
  return {is_sine, multiply_add(sine * square, series, sine)};
}

}  // namespace

Value sin(Value x) { return sine_of(reduce(x)); }

Value cos(Value x) {
  const Angle angle = reduce(x);
  return sine_of({angle.quarters + 1, angle.rest});
}

Value tan(Value x) {
  const Angle angle = reduce(x);
  const Value sine = small_sin(angle.rest);
  const Value cosine = small_cos(angle.rest);
  const Value even = equal(angle.quarters & 1, 0);
  return select(even, sine, -cosine) / select(even, cosine, sine);
}

Value asin(Value x) {
  const auto [is_sine, angle] = small_arc(x);
  return with_sign_of(select(is_sine, angle, multiply_add(angle, -2, kPi / 2)), x);
}

Value acos(Value x) {
  const auto [is_sine, angle] = small_arc(x);
  return select(is_sine, like(x, kPi / 2) - with_sign_of(angle, x),
                select(x < 0, multiply_add(angle, -2, kPi), angle * 2));
}

Value atan(Value x) {
  // The tangent of what is left after the nearest of 0, 45 and 90 degrees.
  const Value size = abs(x);
  const Value flat = size < std::numbers::sqrt2 - 1;
  const Value steep = size > std::numbers::sqrt2 + 1;
  const auto by_slope = [&](Value if_flat, Value if_diagonal, Value if_steep) {
    return select(flat, if_flat, select(steep, if_steep, if_diagonal));
  };
  const Value t = by_slope(size, size - 1, like(x, -1)) / by_slope(like(x, 1), size + 1, size);
  const Value square = t * t;
  const Value series =
      polynomial(square, {0.080536604, -0.13877662, 0.19977708, -0.3333295},
                 {-0.017904561510584414, 0.03806170745776532, -0.050391735812025815, 0.058478555792402964,
                  -0.06663098703208949, 0.07692059674145126, -0.09090897722869398, 0.11111110782074253,
                  -0.1428571428016499, 0.19999999999953233, -0.333333333333332});
  return with_sign_of(by_slope(like(x, 0), like(x, kPi / 4), like(x, kPi / 2)) + multiply_add(t * square, series, t),
                      x);
}

/// Long division, by digits so short that their products with the halves of the divisor are exact.
Value fmod(Value dividend, Value divisor) {
  const int half_of_bits = (mantissa_bits(dividend) + 1) / 2;
  const Value period = abs(divisor);
  const Value mantissa = decompose(period).mantissa * std::ldexp(1.0, 2 - half_of_bits);
  const Variable rest(select((abs(dividend) < kInfinity) & (period > 0), abs(dividend), kNan));
  const auto take_digit = [&] {
    const Value before = rest.get();
    const Value step = max(mantissa * leading_bits(before, 1), period);
    const Value quotient = before / step;
    const Value nearest = round_magnitude(quotient);
    const Value digit = select(nearest > quotient, nearest - 1, nearest);
    const Value step_high = leading_bits(step, half_of_bits);
    const Value after = multiply_add(digit, step_high - step, multiply_add(digit, -step_high, before));
    // The quotient may have been rounded up to a whole number.
    rest.set(select(before >= period, select(after < 0, after + step, after), before));
  };
  while_loop([&] { return any_lane(rest.get() >= period); }, take_digit);
  return with_sign_of(rest.get(), dividend);
}

}  // namespace fusewright::native::ir
