#include <array>
#include <limits>
#include <numbers>

#include "base/check.h"
#include "base/numbers.h"
#include "formats/kernel_json/operator.h"

namespace fusewright::kernel_json {
namespace {

std::vector<Value> operands_as(const Operator& op, DType type) {
  std::vector<Value> operands = op.aligned();
  for (Value& operand : operands) operand = cast(operand, type);
  return operands;
}

std::vector<Value> numbers(const Operator& op) { return operands_as(op, op.working_type(op.operand_count())); }

std::vector<Value> floats(const Operator& op) {
  return operands_as(op, promoted(op.working_type(op.operand_count()), DType::Float32));
}

Value is_below(const Value& x, double number) { return test("Less", {x, like(x, number)}); }

Value of_numbers(const Operator& op, OnnxOp name) { return map(name, numbers(op)); }
Value of_floats(const Operator& op, OnnxOp name) { return map(name, floats(op)); }
Value of_truths(const Operator& op, OnnxOp name) { return map(name, operands_as(op, DType::Bool)); }
Value comparison(const Operator& op, OnnxOp name) { return test(name, numbers(op)); }
Value not_equal(const Operator& op, OnnxOp /*name*/) { return map("Not", {comparison(op, "Equal")}); }
Value classification(const Operator& op, OnnxOp name) { return test(name, floats(op)); }

Value is_finite(const Operator& op, OnnxOp /*name*/) {
  return is_below(of_floats(op, "Abs"), std::numeric_limits<double>::infinity());
}

Value rounding(const Operator& op, OnnxOp name) {
  const Value& x = op.operand(0);
  return is_float(x.type) ? map(name, {cast(x, promoted(x.type, x.type))}) : x;
}

Value rsqrt(const Operator& op, OnnxOp /*name*/) { return map("Reciprocal", {of_floats(op, "Sqrt")}); }

Value fast_gelu(const Operator& op, OnnxOp /*name*/) {
  const Value x = floats(op)[0];
  return map("Mul", {x, map("Sigmoid", {map("Mul", {x, like(x, 1.702)})})});
}

Value truncated_remainder(const Operator& op, OnnxOp /*name*/) {
  return map("Mod", numbers(op), {{"fmod", int64_t{1}}});
}

Value floor_quotient(const Operator& op, OnnxOp /*name*/) {
  const Value quotient = of_numbers(op, "Div");
  if (is_float(quotient.type)) {
    // The quotient may have been rounded up to a whole number, which FloorMod's remainder would not fit.
    const std::vector<Value> operands = numbers(op);
    const Value whole = map("Div", {map("Sub", {operands[0], of_numbers(op, "Mod")}), operands[1]});
    return where(test("IsNaN", {whole}), map("Floor", {quotient}), map("Round", {whole}));
  }
  const Value rounded_down = test("Equal", {truncated_remainder(op, ""), of_numbers(op, "Mod")});
  return where(rounded_down, quotient, map("Sub", {quotient, like(quotient, 1)}));
}

Value atan2(const Operator& op, OnnxOp /*name*/) {
  const std::vector<Value> operands = floats(op);
  const Value& y = operands[0];
  const Value& x = operands[1];
  const auto has_minus = [](const Value& a) {
    return map("Or", {is_below(a, 0), is_below(map("Reciprocal", {a}), 0)});
  };
  const Value rise = map("Abs", {y});
  const Value run = map("Abs", {x});
  // Two zeros, and two infinities, have no quotient.
  const Value if_equal = cast(test("Greater", {rise, like(rise, 0)}), y.type);
  const Value acute = map("Atan", {where(test("Equal", {rise, run}), if_equal, map("Div", {rise, run}))});
  const Value angle = where(has_minus(x), map("Sub", {like(x, std::numbers::pi), acute}), acute);
  return where(has_minus(y), map("Neg", {angle}), angle);
}

/// With a comparison, the first two operands are compared.
Value selection(const Operator& op, OnnxOp compare) {
  const std::vector<Value> operands = op.aligned();
  const auto compared = [&](size_t index) {
    return cast(operands[index], promoted(operands[0].type, operands[1].type));
  };
  const Value condition = compare.empty() ? cast(operands[0], DType::Bool) : test(compare, {compared(0), compared(1)});
  return where(condition, cast(operands[operands.size() - 2], op.result().type),
               cast(operands.back(), op.result().type));
}

Value unchanged(const Operator& op, OnnxOp /*name*/) { return op.operand(0); }

Value zeros(const Operator& op, OnnxOp /*name*/) { return op.draft().scalar(op.result().type, 0); }

constexpr auto kOperators = std::to_array<Translation>({
    {"ACos", of_floats, 1, 1, "Acos"},
    {"Abs", of_numbers, 1, 1, "Abs"},
    {"Acosh", of_floats, 1, 1, "Acosh"},
    {"Add", of_numbers, 2, 2, "Add"},
    {"AddN", of_numbers, 1, kAnyNumber, "Sum"},
    {"Asin", of_floats, 1, 1, "Asin"},
    {"Asinh", of_floats, 1, 1, "Asinh"},
    {"Atan", of_floats, 1, 1, "Atan"},
    {"Atan2", atan2, 2, 2},
    {"Cast", unchanged, 1, 2},
    {"Cos", of_floats, 1, 1, "Cos"},
    {"Div", of_numbers, 2, 2, "Div"},
    {"Equal", comparison, 2, 2, "Equal"},
    {"Erf", of_floats, 1, 1, "Erf"},
    {"Exp", of_floats, 1, 1, "Exp"},
    {"Expm1", of_floats, 1, 1, "Expm1"},
    {"FastGeLU", fast_gelu, 1, 1},
    {"Floor", rounding, 1, 1, "Floor"},
    {"FloorDiv", floor_quotient, 2, 2},
    {"FloorMod", of_numbers, 2, 2, "Mod"},
    {"Greater", comparison, 2, 2, "Greater"},
    {"GreaterEqual", comparison, 2, 2, "GreaterOrEqual"},
    {"IsFinite", is_finite, 1, 1},
    {"IsInf", classification, 1, 1, "IsInf"},
    {"IsNan", classification, 1, 1, "IsNaN"},
    {"Less", comparison, 2, 2, "Less"},
    {"LessEqual", comparison, 2, 2, "LessOrEqual"},
    {"Log", of_floats, 1, 1, "Log"},
    {"LogicalAnd", of_truths, 2, 2, "And"},
    {"LogicalNot", of_truths, 1, 1, "Not"},
    {"LogicalOr", of_truths, 2, 2, "Or"},
    {"Maximum", of_numbers, 2, 2, "Max"},
    {"Minimum", of_numbers, 2, 2, "Min"},
    {"Mod", truncated_remainder, 2, 2},
    {"Mul", of_numbers, 2, 2, "Mul"},
    {"Neg", of_numbers, 1, 1, "Neg"},
    {"NotEqual", not_equal, 2, 2},
    {"Pow", of_numbers, 2, 2, "Pow"},
    {"RealDiv", of_numbers, 2, 2, "Div"},
    {"Reciprocal", of_floats, 1, 1, "Reciprocal"},
    {"Round", rounding, 1, 1, "Round"},
    {"Rsqrt", rsqrt, 1, 1},
    {"Select", selection, 3, 3},
    {"SelectGE", selection, 4, 4, "GreaterOrEqual"},
    {"SelectGT", selection, 4, 4, "Greater"},
    {"SelectLE", selection, 4, 4, "LessOrEqual"},
    {"SelectLT", selection, 4, 4, "Less"},
    {"Sign", of_numbers, 1, 1, "Sign"},
    {"Sin", of_floats, 1, 1, "Sin"},
    {"Sqrt", of_floats, 1, 1, "Sqrt"},
    {"Sub", of_numbers, 2, 2, "Sub"},
    {"Tanh", of_floats, 1, 1, "Tanh"},
    {"TensorAdd", of_numbers, 2, 2, "Add"},
    {"ZerosLike", zeros, 1, 1},
});

}  // namespace

std::span<const Translation> arithmetic_operators() { return kOperators; }

}  // namespace fusewright::kernel_json
