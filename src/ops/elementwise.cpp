#include "ops/formulas.h"
#include "ops/table.h"

namespace fusewright::ops {
namespace {

template <ScalarOp kOp>
Outputs unary(Call& call) {
  return map(kOp, {call.input(0)});
}

template <ScalarOp kOp>
Outputs binary(Call& call) {
  return map(kOp, {call.input(0), call.input(1)});
}

template <ScalarOp kOp>
Outputs swapped(Call& call) {
  return map(kOp, {call.input(1), call.input(0)});
}

Value fold(ScalarOp op, const std::vector<Value>& operands) {
  Value result = widen(operands[0]);
  for (const Value operand : std::span(operands).subspan(1)) result = map(op, {result, widen(operand)});
  return result;
}

template <ScalarOp kOp>
Outputs variadic(Call& call) {
  return cast(fold(kOp, call.inputs()), call.input(0).type());
}

Outputs lower_mean(Call& call) {
  const std::vector<Value> operands = call.inputs();
  const Value total = fold(ScalarOp::Add, operands);
  return cast(total / size_like(total, std::ssize(operands)), operands[0].type());
}

Outputs lower_reciprocal(Call& call) { return 1 / call.input(0); }

Outputs lower_sign(Call& call) {
  const Value x = call.input(0);
  return select(less(like(x, 0), x), like(x, 1), select(is_negative(x), -like(x, 1), x));
}

Outputs lower_mod(Call& call) {
  return call.flag("fmod") ? remainder(call.input(0), call.input(1)) : modulo(call.input(0), call.input(1));
}

/// By repeated squaring, which unlike a float power is exact past 2^53.
Value integer_power(Value base, Value exponent) {
  constexpr int kBits = 6;
  const Value two = like(exponent, 2);
  Value square = select(is_negative(exponent), 1 / base, base);
  // Beyond 63 every base but 0, 1 and -1 overflows, and for those only the exponent's parity matters.
  Value rest = minimum(abs(exponent), abs(remainder(exponent, two)) + ((1 << kBits) - 2));
  Value power = like(base, 1);
  for (int bit = 0; bit < kBits; ++bit) {
    power = select(is_zero(remainder(rest, two)), power, power * square);
    square = square * square;
    rest = rest / two;
  }
  return power;
}

Outputs lower_pow(Call& call) {
  const Value base = call.input(0);
  const Value exponent = call.input(1);
  if (!is_float(base.type()) && !is_float(exponent.type())) return integer_power(base, cast(exponent, DType::Int64));
  const Value wide = is_float(base.type()) ? widen(base) : cast(base, DType::Float64);
  return cast(map(ScalarOp::Pow, {wide, cast(exponent, wide.type())}), base.type());
}

Outputs lower_bit_shift(Call& call) {
  call.required<std::string>("direction");
  const auto op = call.choice<ScalarOp>("direction", {{"LEFT", ScalarOp::ShiftLeft}, {"RIGHT", ScalarOp::ShiftRight}});
  const Value x = call.input(0);
  const Value amount = call.input(1);
  if (!is_signed_integer(x.type())) return map(op, {x, amount});

  // The primitive shifts unsigned types only. To the right, a negative number shifts as its complement does.
  const auto shifted = [op, amount](Value bits) {
    return cast(map(op, {cast(bits, DType::UInt64), cast(amount, DType::UInt64)}), bits.type());
  };
  if (op == ScalarOp::ShiftLeft) return shifted(x);
  return select(is_negative(x), map(ScalarOp::Not, {shifted(map(ScalarOp::Not, {x}))}), shifted(x));
}

Outputs lower_is_nan(Call& call) { return is_nan(call.input(0)); }

Outputs lower_is_inf(Call& call) {
  const Value x = widen(call.input(0));
  Value found = broadcast_to(call.builder().integer(DType::Bool, 0), x.shape());
  if (call.flag("detect_positive", true)) found = either(found, equal(x, like(x, kInfinity)));
  if (call.flag("detect_negative", true)) found = either(found, equal(x, like(x, -kInfinity)));
  return found;
}

Outputs lower_where(Call& call) { return select(call.input(0), call.input(1), call.input(2)); }

Outputs lower_clip(Call& call) {
  Value x = call.input(0);
  const auto apply_bound = [&](ScalarOp op, size_t index, std::string_view name) {
    if (const Value bound = call.optional_scalar(index)) {
      x = map(op, {x, bound});
    } else if (const auto* const attribute = call.find<float>(name)) {
      x = map(op, {x, like(x, *attribute)});
    }
  };
  apply_bound(ScalarOp::Max, 1, "min");
  apply_bound(ScalarOp::Min, 2, "max");
  return x;
}

constexpr auto kOps = std::to_array<Op>({
    {"Abs", unary<ScalarOp::Abs>},
    {"Acos", unary<ScalarOp::Acos>},
    {"Acosh", unary<ScalarOp::Acosh>},
    {"Add", binary<ScalarOp::Add>},
    {"And", binary<ScalarOp::And>},
    {"Asin", unary<ScalarOp::Asin>},
    {"Asinh", unary<ScalarOp::Asinh>},
    {"Atan", unary<ScalarOp::Atan>},
    {"Atanh", unary<ScalarOp::Atanh>},
    {"BitShift", lower_bit_shift},
    {"BitwiseAnd", binary<ScalarOp::And>},
    {"BitwiseNot", unary<ScalarOp::Not>},
    {"BitwiseOr", binary<ScalarOp::Or>},
    {"BitwiseXor", binary<ScalarOp::Xor>},
    {"Ceil", unary<ScalarOp::Ceil>},
    {"Clip", lower_clip},
    {"Cos", unary<ScalarOp::Cos>},
    {"Cosh", unary<ScalarOp::Cosh>},
    {"Div", binary<ScalarOp::Div>},
    {"Equal", binary<ScalarOp::Equal>},
    {"Erf", unary<ScalarOp::Erf>},
    {"Exp", unary<ScalarOp::Exp>},
    {"Expm1", unary<ScalarOp::Expm1>},
    {"Floor", unary<ScalarOp::Floor>},
    {"Greater", swapped<ScalarOp::Less>},
    {"GreaterOrEqual", swapped<ScalarOp::LessEqual>},
    {"IsInf", lower_is_inf},
    {"IsNaN", lower_is_nan},
    {"Less", binary<ScalarOp::Less>},
    {"LessOrEqual", binary<ScalarOp::LessEqual>},
    {"Log", unary<ScalarOp::Log>},
    {"Log1p", unary<ScalarOp::Log1p>},
    {"Max", variadic<ScalarOp::Max>},
    {"Mean", lower_mean},
    {"Min", variadic<ScalarOp::Min>},
    {"Mod", lower_mod},
    {"Mul", binary<ScalarOp::Mul>},
    {"Neg", unary<ScalarOp::Neg>},
    {"Not", unary<ScalarOp::Not>},
    {"Or", binary<ScalarOp::Or>},
    {"Pow", lower_pow},
    {"Reciprocal", lower_reciprocal},
    {"Round", unary<ScalarOp::Round>},
    {"Sigmoid", unary<ScalarOp::Sigmoid>},
    {"Sign", lower_sign},
    {"Sin", unary<ScalarOp::Sin>},
    {"Sinh", unary<ScalarOp::Sinh>},
    {"Sqrt", unary<ScalarOp::Sqrt>},
    {"Sub", binary<ScalarOp::Sub>},
    {"Sum", variadic<ScalarOp::Add>},
    {"Tan", unary<ScalarOp::Tan>},
    {"Tanh", unary<ScalarOp::Tanh>},
    {"Where", lower_where},
    {"Xor", binary<ScalarOp::Xor>},
});

}  // namespace

std::span<const Op> elementwise_ops() { return kOps; }

}  // namespace fusewright::ops
