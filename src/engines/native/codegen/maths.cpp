#include "engines/native/codegen/maths.h"

#include <limits>
#include <numbers>

#include "base/number_formats.h"
#include "base/numbers.h"

namespace fusewright::native::ir {
namespace {

using prim::ScalarOp;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
/// ln 2 in two parts, the first short enough that its product with an exponent is exact.
constexpr float kLn2High = 355.0F / 512;
constexpr float kLn2Low = static_cast<float>(std::numbers::ln2 - kLn2High);

/// Keeps NaN.
Value clamp(Value x, float low, float high) { return max(low, min(high, x)); }

/// Coefficients from the highest power down.
Value polynomial(Value x, std::initializer_list<float> coefficients) {
  Value sum;
  for (const float coefficient : coefficients) sum = sum ? multiply_add(sum, x, coefficient) : coefficient;
  return sum;
}

// The polynomials and quotients are minimax fits for relative error.

Value exp(Value x) {
  constexpr float kVanishes = -104;
  constexpr float kOverflows = 89;
  const Value bounded = clamp(x, kVanishes, kOverflows);
  const Value shifted = multiply_add(bounded, std::numbers::log2e_v<float>, kRounder);
  const Value n = shifted - kRounder;
  const Value rest = multiply_add(n, -kLn2Low, multiply_add(n, -kLn2High, bounded));
  Value power = polynomial(rest, {0.00829030853F, 0.0418979675F, 0.166676372F, 0.499991506F, 0.999999702F, 1});
  // Masked attention scores end here, and some CPUs are very slow to underflow.
  power = select(x < kVanishes, 0.0F, power);
  if (target().has_scale_by_power_of_two() && x.lanes() >= target().lanes) return scale_by_power_of_two(power, n);
  // 2^n in two factors, as neither the largest nor the subnormal results have a normal one.
  const Value whole = reinterpret(shifted, DType::Int32) - reinterpret(kRounder, DType::Int32);
  const auto two_to = [](Value e) { return reinterpret((e + kExponentBias) << kMantissaBits, DType::Float32); };
  const Value half = whole >> 1;
  return power * two_to(half) * two_to(whole - half);
}

Value expm1(Value x) {
  const Value series =
      multiply_add(x * x, polynomial(x, {1.F / 40320, 1.F / 5040, 1.F / 720, 1.F / 120, 1.F / 24, 1.F / 6, 0.5F}), x);
  return select(intrinsic("fabs", {{x}}) < 0.6F, series, exp(x) - 1.0F);
}

Value log(Value x) {
  const Value subnormal = x < std::numeric_limits<float>::min();
  const Value bits = reinterpret(select(subnormal, x * 0x1p24F, x), DType::Int32);
  // x = m * 2^e with m in [sqrt(1/2), sqrt(2)), and log m = 2 atanh((m - 1) / (m + 1)).
  const Value e = (bits - reinterpret(std::numbers::sqrt2_v<float> / 2, DType::Int32)) >> kMantissaBits;
  const Value m = reinterpret(bits - (e << kMantissaBits), DType::Float32);
  const Value s = (m - 1.0F) / (m + 1.0F);
  const Value of_mantissa = s * polynomial(s * s, {2.F / 9, 2.F / 7, 2.F / 5, 2.F / 3, 2});
  const Value exponent = convert(e, DType::Float32) - select(subnormal, 24.0F, 0.0F);
  const Value finite = multiply_add(exponent, kLn2High, multiply_add(exponent, kLn2Low, of_mantissa));
  const Value not_positive = select(equal(x, 0.0F), -kInfinity, std::numeric_limits<float>::quiet_NaN());
  return select(x > 0.0F, select(x < kInfinity, finite, x), not_positive);
}

Value log1p(Value x) {
  // The quotient undoes the rounding of 1 + x.
  const Value sum = x + 1.0F;
  return select(equal(sum, 1.0F) | equal(x, kInfinity), x, log(sum) * (x / (sum - 1.0F)));
}

/// x P(x^2) / Q(x^2) for an odd function that tends to one. At `limit` the quotient has just passed one.
Value saturating(Value x, float limit, std::initializer_list<float> numerator,
                 std::initializer_list<float> denominator) {
  const Value bounded = clamp(x, -limit, limit);
  const Value square = bounded * bounded;
  return clamp(bounded * polynomial(square, numerator) / polynomial(square, denominator), -1, 1);
}

Value tanh(Value x) {
  return saturating(x, 9.7F, {1.38976537e-08F, 2.0993848e-05F, 0.00351874484F, 0.134004667F, 1},
                    {7.99653606e-07F, 0.000332364929F, 0.0259648971F, 0.467337877F, 1});
}

Value erf(Value x) {
  return saturating(x, 4.2F, {2.066467e-06F, 0.000285063346F, 0.00373839121F, 0.0526682213F, 0.189667866F, 1.12837911F},
                    {3.82700164e-05F, 0.00115738739F, 0.0149143673F, 0.113819391F, 0.501421571F, 1});
}

using UnaryFunction = Value (*)(Value);

UnaryFunction own_function(ScalarOp op) {
  switch (op) {
    case ScalarOp::Exp:
      return exp;
    case ScalarOp::Expm1:
      return expm1;
    case ScalarOp::Log:
      return log;
    case ScalarOp::Log1p:
      return log1p;
    case ScalarOp::Tanh:
      return tanh;
    case ScalarOp::Erf:
      return erf;
    default:
      return nullptr;
  }
}

/// Truncates a float64 and sets the last bit if any was lost, so that rounding it further errs only once.
Value narrow_to_odd(Value x) {
  const Value nearest = convert(x, DType::Float32);
  const Value back = convert(nearest, DType::Float64);
  const Value bits = reinterpret(nearest, DType::Int32);
  const Value truncated = select(intrinsic("fabs", {{x}}) < intrinsic("fabs", {{back}}), bits - 1, bits);
  return reinterpret(select(equal(x, back), bits, truncated | 1), DType::Float32);
}

Value cast(Value x, DType type) {
  const DType in_register = register_type(type);
  if (in_register == type) return convert(x, type);
  if (is_float(type)) {
    x = x.type() == DType::Float64 ? narrow_to_odd(x) : convert(x, in_register);
  } else if (is_float(x.type())) {
    const int64_t lowest = is_signed_integer(type) ? -(1 << (bits_of(type) - 1)) : 0;
    x = max(min(convert(x, in_register), lowest + (1 << bits_of(type)) - 1), lowest);
  } else {
    x = convert(x, in_register);
  }
  return from_bits(to_bits(x, type), type);
}

Value divide_integers(ScalarOp op, Value a, Value b) {
  const Value by_zero = equal(b, 0);
  const Value by_minus_one = is_signed_integer(b.type()) ? equal(b, -1) : constant(DType::Bool, 0);
  const Value safe = select(by_zero | by_minus_one, 1, b);
  return op == ScalarOp::Rem ? a % safe : select(by_zero, 0, select(by_minus_one, -a, a / safe));
}

Value extremum(ScalarOp op, Value a, Value b) {
  // This gives `a` if either is NaN, so a constant `b` needs nothing more.
  const Value chosen = op == ScalarOp::Min ? min(b, a) : max(b, a);
  return is_float(a.type()) ? select(is_nan(b), b, chosen) : chosen;
}

Value apply_binary(ScalarOp op, Value a, Value b) {
  const auto bits = static_cast<int64_t>(8 * size_of(a.type()));
  switch (op) {
    case ScalarOp::Add:
      return a + b;
    case ScalarOp::Sub:
      return a - b;
    case ScalarOp::Mul:
      return a * b;
    case ScalarOp::Div:
      return is_float(a.type()) ? a / b : divide_integers(op, a, b);
    case ScalarOp::Rem:
      return is_float(a.type()) ? a % b : divide_integers(op, a, b);
    case ScalarOp::Min:
    case ScalarOp::Max:
      return extremum(op, a, b);
    case ScalarOp::And:
      return a & b;
    case ScalarOp::Or:
      return a | b;
    case ScalarOp::Xor:
      return a ^ b;
    case ScalarOp::ShiftLeft:
      return select(b < bits, a << (b & (bits - 1)), 0);
    case ScalarOp::ShiftRight:
      return select(b < bits, a >> (b & (bits - 1)), 0);
    case ScalarOp::Equal:
      return equal(a, b);
    case ScalarOp::Less:
      return a < b;
    case ScalarOp::LessEqual:
      return a <= b;
    default:
      return call_maths_library(prim::name_of(op), {{a, b}});
  }
}

}  // namespace

Value load_element(Address address, DType type, int lanes, Value mask) {
  if (register_type(type) == type) return load(address, type, lanes, mask);
  return from_bits(load(address, bits_type(type), lanes, mask), type);
}

void store_element(Address address, DType type, Value value, Value mask) {
  store(address, register_type(type) == type ? value : to_bits(value, type), mask);
}

Value bitcast(Value x, DType from, DType to) { return from_bits(to_bits(x, from), to); }

Value apply(ScalarOp op, DType type, std::span<const Value> operands) {
  const Value x = operands[0];
  if (operands.size() == 2) return apply_binary(op, x, operands[1]);
  switch (op) {
    case ScalarOp::Cast:
      return cast(x, type);
    case ScalarOp::Neg:
      return -x;
    case ScalarOp::Abs:
      return is_float(type) ? intrinsic("fabs", operands) : select(x < 0, -x, x);
    case ScalarOp::Not:
      return ~x;
    case ScalarOp::Floor:
    case ScalarOp::Ceil:
    case ScalarOp::Sqrt:
      return intrinsic(prim::name_of(op), operands);
    case ScalarOp::Round:
      return intrinsic("nearbyint", operands);
    case ScalarOp::Sigmoid:
      return 1.0F / (apply(ScalarOp::Exp, type, {{-x}}) + 1.0F);
    case ScalarOp::Select:
      return select(x, operands[1], operands[2]);
    default:
      return works_lane_by_lane(op, type) ? call_maths_library(prim::name_of(op), operands) : own_function(op)(x);
  }
}

bool works_lane_by_lane(ScalarOp op, DType type) {
  if (op == ScalarOp::Pow || op == ScalarOp::Rem) return true;
  if (op < ScalarOp::Exp || op > ScalarOp::Atanh) return false;
  return type == DType::Float64 || (own_function(op) == nullptr && op != ScalarOp::Sigmoid);
}

Value identity(ScalarOp op, DType type) {
  if (op == ScalarOp::Add || op == ScalarOp::Mul) return constant(register_type(type), op == ScalarOp::Mul ? 1 : 0);
  if (is_float(type)) return constant(register_type(type), op == ScalarOp::Min ? kInfinity : -kInfinity);
  const auto lowest = static_cast<int64_t>(is_signed_integer(type) ? uint64_t{1} << (8 * size_of(type) - 1) : 0);
  return integer_constant(type, op == ScalarOp::Min ? ~lowest : lowest);
}

}  // namespace fusewright::native::ir
