#include "engines/native/codegen/maths.h"

#include "base/check.h"
#include "base/number_formats.h"
#include "base/numbers.h"
#include "engines/native/codegen/maths_floats.h"
#include "engines/native/codegen/maths_functions.h"

namespace fusewright::native::ir {
namespace {

using prim::ScalarOp;

using UnaryFunction = Value (*)(Value);

UnaryFunction function_of(ScalarOp op) {
  switch (op) {
    case ScalarOp::Sqrt:
      return sqrt;
    case ScalarOp::Exp:
      return exp;
    case ScalarOp::Log:
      return log;
    case ScalarOp::Tanh:
      return tanh;
    case ScalarOp::Erf:
      return erf;
    case ScalarOp::Sigmoid:
      return sigmoid;
    case ScalarOp::Expm1:
      return expm1;
    case ScalarOp::Log1p:
      return log1p;
    case ScalarOp::Sin:
      return sin;
    case ScalarOp::Cos:
      return cos;
    case ScalarOp::Tan:
      return tan;
    case ScalarOp::Asin:
      return asin;
    case ScalarOp::Acos:
      return acos;
    case ScalarOp::Atan:
      return atan;
    case ScalarOp::Sinh:
      return sinh;
    case ScalarOp::Cosh:
      return cosh;
    case ScalarOp::Asinh:
      return asinh;
    case ScalarOp::Acosh:
      return acosh;
    case ScalarOp::Atanh:
      return atanh;
    default:
      internal_error(fmt::format("{} of one operand", prim::name_of(op)));
  }
}

/// Truncates a float64 and sets the last bit if any was lost, so that rounding it further errs only once.
Value narrow_to_odd(Value x) {
  const Value nearest = convert(x, DType::Float32);
  const Value back = convert(nearest, DType::Float64);
  const Value bits = reinterpret(nearest, DType::Int32);
  const Value truncated = select(abs(x) < abs(back), bits - 1, bits);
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

/// No CPU divides vectors of integers, but float64 holds the quotient of two of 32 bits exactly enough to truncate.
Value safe_quotient(Value a, Value b) {
  constexpr int kLeastLanes = 16;  // Narrower steps are those of SSE2 and GPUs, on which this is slower.
  if (size_of(a.type()) > kWord || b.known() || std::max(a.lanes(), b.lanes()) < kLeastLanes) return a / b;
  constexpr double kRounder = 0x1.8p52;  // Leaves a whole number in the low bits.
  const Value whole = intrinsic("trunc", {{convert(a, DType::Float64) / convert(b, DType::Float64)}});
  return convert(reinterpret(whole + kRounder, DType::Int64), a.type());
}

Value divide_integers(ScalarOp op, Value a, Value b) {
  const Value by_zero = equal(b, 0);
  const Value by_minus_one = is_signed_integer(b.type()) ? equal(b, -1) : constant(DType::Bool, 0);
  const Value safe = select(by_zero | by_minus_one, 1, b);
  const Value quotient = safe_quotient(a, safe);
  return op == ScalarOp::Rem ? a - quotient * safe : select(by_zero, 0, select(by_minus_one, -a, quotient));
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
      return is_float(a.type()) ? fmod(a, b) : divide_integers(op, a, b);
    case ScalarOp::Pow:
      return pow(a, b);
    case ScalarOp::LogAddExp:
      return log_add_exp(a, b);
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
      internal_error(fmt::format("{} of two operands", prim::name_of(op)));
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
      return is_float(type) ? abs(x) : select(x < 0, -x, x);
    case ScalarOp::Not:
      return ~x;
    case ScalarOp::Floor:
    case ScalarOp::Ceil:
      return intrinsic(prim::name_of(op), operands);
    case ScalarOp::Round:
      return intrinsic("nearbyint", operands);
    case ScalarOp::Select:
      return select(x, operands[1], operands[2]);
    default:
      return function_of(op)(x);
  }
}

Value identity(ScalarOp op, DType type) {
  if (op == ScalarOp::Add || op == ScalarOp::Mul) return constant(register_type(type), op == ScalarOp::Mul ? 1 : 0);
  if (is_float(type)) return constant(register_type(type), op == ScalarOp::Min ? kInfinity : -kInfinity);
  const auto lowest = static_cast<int64_t>(is_signed_integer(type) ? uint64_t{1} << (8 * size_of(type) - 1) : 0);
  return integer_constant(type, op == ScalarOp::Min ? ~lowest : lowest);
}

}  // namespace fusewright::native::ir
