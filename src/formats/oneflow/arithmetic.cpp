#include <array>
#include <numbers>
#include <numeric>

#include "base/numbers.h"
#include "formats/oneflow/operator.h"

// Element-wise ops and reductions, with their gradients.
namespace fusewright::oneflow {
namespace {

Value unary(Operator& op, OnnxOp name) { return map(name, {op.operand()}); }
Value binary(Operator& op, OnnxOp name) { return map(name, op.operands(2)); }
Value sum(Operator& op, OnnxOp /*name*/) {
  const std::vector<Value> terms = op.inputs("in");
  return std::accumulate(terms.begin() + 1, terms.end(), terms[0],
                         [](const Value& a, const Value& b) { return a + b; });
}

double scalar_of(const Operator& op) { return op.number(op.flag("has_int_operand") ? "int_operand" : "float_operand"); }

Value with_scalar(Operator& op, OnnxOp name) {
  const Value x = cast(op.operand(), op.result().type);
  return map(name, {x, like(x, scalar_of(op))});
}

Value with_scalar_tensor(Operator& op, OnnxOp name) {
  const Value x = op.input("x");
  return map(name, {x, conform(op.input("scalar"), x.type, {})});
}

Value is_positive(const Value& x) { return test("Greater", {x, like(x, 0)}); }
Value complement(const Value& x) { return like(x, 1) - x; }
Value normal_share_below(const Value& x) { return (map("Erf", {x * (std::numbers::sqrt2 / 2)}) + 1) * 0.5; }
Value slopes_of(Operator& op, const Value& x) { return along(op.input("alpha"), x, x.rank() > 1 ? 1 : 0); }
Value leaky(const Value& x, const Value& y, const Value& slopes) { return where(is_positive(x), y, y * slopes); }

/// An op of one operand.
template <Value (*kFormula)(const Value&)>
Value formula(Operator& op, OnnxOp /*name*/) {
  return kFormula(op.operand());
}
Value square(const Value& x) { return x * x; }
Value gelu(const Value& x) { return x * normal_share_below(x); }
Value silu(const Value& x) { return x * map("Sigmoid", {x}); }

/// The gradient of one, given its derivative at the port that is named.
template <Value (*kDerivative)(const Value&)>
Value gradient(Operator& op, OnnxOp port) {
  return op.input("dy") * kDerivative(op.input(port));
}
Value of_tanh(const Value& x) { return complement(square(map("Tanh", {x}))); }
Value of_sigmoid(const Value& y) { return y * complement(y); }
Value of_sqrt(const Value& x) { return rsqrt(x) * 0.5; }
Value of_rsqrt(const Value& x) { return rsqrt(x) / x * -0.5; }
Value of_square(const Value& x) { return x * 2; }
Value of_exp(const Value& x) { return map("Exp", {x}); }
Value of_log(const Value& x) { return map("Reciprocal", {x}); }
Value of_gelu(const Value& x) {
  return normal_share_below(x) + x * map("Exp", {square(x) * -0.5}) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2);
}
Value of_silu(const Value& x) { return map("Sigmoid", {x}) * (x * complement(map("Sigmoid", {x})) + 1); }

Value relu_gradient(Operator& op, OnnxOp /*name*/) {
  const Value dy = op.input("dy");
  return where(is_positive(op.input("y")), dy, like(dy, 0));
}

Value leaky_relu(Operator& op, OnnxOp /*name*/) {
  const Value x = op.input("x");
  return leaky(x, op.has("dy") ? op.input("dy") : x, like(x, op.number("alpha")));
}

Value prelu(Operator& op, OnnxOp /*name*/) {
  const Value x = op.input("x");
  return leaky(x, x, slopes_of(op, x));
}

Value prelu_gradient(Operator& op, OnnxOp /*name*/) {
  const Value x = op.input("x");
  const Value dy = op.input("dy");
  const Value slopes = slopes_of(op, x);
  op.give("alpha_diff", sum_to(where(is_positive(x), like(x, 0), dy * x), *slopes.shape));
  return leaky(x, dy, slopes);
}

Value hardtanh(Operator& op, OnnxOp /*name*/) {
  const Value x = op.has("dy") ? op.input("y") : op.operand();
  const Value low = like(x, op.number("min_val"));
  const Value high = like(x, op.number("max_val"));
  if (!op.has("dy")) return map("Clip", {x, low, high});
  return where(map("And", {test("Greater", {x, low}), test("Less", {x, high})}), op.input("dy"), like(x, 0));
}

Value power_gradient(Operator& op, OnnxOp /*name*/) {
  const Value x = op.input("x");
  return op.input("dy") * map("Pow", {x, like(x, scalar_of(op) - 1)}) * scalar_of(op);
}

Value divisor_gradient(Operator& op, OnnxOp /*name*/) {
  const Value y = op.input("y");
  return sum_to(op.input("dz") * op.input("z") / y, *y.shape) * -1;
}

Value dropout(Operator& op, OnnxOp /*name*/) {
  const Value x = op.input("in");
  const double rate = op.number("rate");
  const Value drawn = op.draft().add("RandomUniformLike", {cast(x, DType::Float32)}, DType::Float32, x.shape);
  const Value is_kept = test("GreaterOrEqual", {drawn, like(drawn, rate)});
  const Value y = x * cast(is_kept, x.type) * (rate < 1 ? 1 / (1 - rate) : 0);
  op.give("mask", is_kept);
  return y;
}

Value dropout_gradient(Operator& op, OnnxOp /*name*/) {
  const Value dy = op.input("dy");
  return dy * cast(op.input("mask"), dy.type) * op.number("scale");
}

Value reduction(Operator& op, OnnxOp name) { return reduce(name, op.operand(), op.integers("axis")); }

Value sum_like(Operator& op, OnnxOp /*name*/) {
  op.input("like");
  return reduce("ReduceSum", op.input("x"), op.integers("axis"));
}

Value square_sum(Operator& op, OnnxOp /*name*/) { return sum_to(square(op.operand()), {}); }

Value variance(Operator& op, OnnxOp /*name*/) {
  const Value x = op.operand();
  const Shape axes = op.integers("dim").empty() ? axis_range<int64_t>(0, x.rank()) : op.integers("dim");
  const Value total = reduce("ReduceSum", square(x - reduce("ReduceMean", x, axes)), axes);
  const int64_t count = count_elements(*x.shape) / std::max<int64_t>(count_elements(*total.shape), 1);
  return total / like(x, static_cast<double>(count - op.integer("unbiased", 1)));
}

Value softmax_gradient(Operator& op, OnnxOp /*name*/) {
  const Value y = op.input("y");
  const Value dy = op.input("dy");
  return y * (dy - reduce("ReduceSum", dy * y, {-1}));
}

Value log_softmax_gradient(Operator& op, OnnxOp /*name*/) {
  const Value dy = op.input("dy");
  return dy - map("Exp", {op.input("prob")}) * reduce("ReduceSum", dy, {-1});
}

/// Each row's loss, or the gradient of the rows.
Value likelihood(Operator& op, OnnxOp /*name*/) {
  const Value x = op.input("input");
  const Value target = reshape(cast(op.input("target"), DType::Int64), {x.size(0), 1});
  const Value is_ignored = test("Equal", {target, like(target, op.number("ignore_index"))});
  const Value index = where(is_ignored, like(target, 0), target);
  const Value chosen =
      op.has("weight") ? op.draft().add("Gather", {op.input("weight"), index}, x.type, index.shape) : like(x, 1);
  const Value weights = where(is_ignored, like(x, 0), chosen);
  if (op.has("out_grad")) {
    const Value classes =
        op.draft().add("Range", {like(index, 0), like(index, static_cast<double>(x.size(1))), like(index, 1)},
                       DType::Int64, Shape{x.size(1)});
    return where(test("Equal", {classes, index}), reshape(op.input("out_grad"), *index.shape) * weights * -1,
                 like(x, 0));
  }
  const Value picked = op.draft().add("GatherElements", {x, index}, x.type, index.shape, {{"axis", int64_t{1}}});
  const Value losses = where(is_ignored, like(x, 0), picked * weights * -1);
  op.give("out_weight", weights);
  return losses;
}

constexpr auto kOps = std::to_array<Translation>({
    {"abs", unary, "Abs"},
    {"add_n", sum},
    {"broadcast_add", binary, "Add"},
    {"broadcast_div", binary, "Div"},
    {"broadcast_div_grad", divisor_gradient},
    {"broadcast_maximum elementwise_maximum", binary, "Max"},
    {"broadcast_min broadcast_minimum elementwise_minimum", binary, "Min"},
    {"broadcast_mul multiply", binary, "Mul"},
    {"broadcast_sub", binary, "Sub"},
    {"dropout", dropout},
    {"dropout_grad", dropout_gradient},
    {"exp", unary, "Exp"},
    {"exp_grad", gradient<of_exp>, "x"},
    {"gelu", formula<gelu>},
    {"gelu_grad", gradient<of_gelu>, "x"},
    {"hardtanh hardtanh_grad", hardtanh},
    {"leaky_relu leaky_relu_grad", leaky_relu},
    {"log", unary, "Log"},
    {"log_grad", gradient<of_log>, "x"},
    {"log_softmax", unary, "LogSoftmax"},
    {"log_softmax_grad", log_softmax_gradient},
    {"negative", unary, "Neg"},
    {"nll nll_grad", likelihood},
    {"prelu", prelu},
    {"prelu_grad", prelu_gradient},
    {"reduce_max", reduction, "ReduceMax"},
    {"reduce_mean", reduction, "ReduceMean"},
    {"reduce_min", reduction, "ReduceMin"},
    {"reduce_sum", reduction, "ReduceSum"},
    {"reduce_sum_like", sum_like},
    {"relu", unary, "Relu"},
    {"relu_grad", relu_gradient},
    {"rsqrt", formula<rsqrt>},
    {"rsqrt_grad", gradient<of_rsqrt>, "x"},
    {"scalar_add", with_scalar, "Add"},
    {"scalar_add_by_tensor", with_scalar_tensor, "Add"},
    {"scalar_div", with_scalar, "Div"},
    {"scalar_div_by_tensor", with_scalar_tensor, "Div"},
    {"scalar_mul", with_scalar, "Mul"},
    {"scalar_mul_by_tensor", with_scalar_tensor, "Mul"},
    {"scalar_pow", with_scalar, "Pow"},
    {"scalar_pow_grad", power_gradient},
    {"scalar_sub", with_scalar, "Sub"},
    {"scalar_sub_by_tensor", with_scalar_tensor, "Sub"},
    {"sigmoid sigmoid_v2", unary, "Sigmoid"},
    {"sigmoid_grad", gradient<of_sigmoid>, "y"},
    {"silu", formula<silu>},
    {"silu_grad", gradient<of_silu>, "x"},
    {"softmax", unary, "Softmax"},
    {"softmax_grad", softmax_gradient},
    {"sqrt", unary, "Sqrt"},
    {"sqrt_grad", gradient<of_sqrt>, "x"},
    {"square", formula<square>},
    {"square_grad", gradient<of_square>, "x"},
    {"square_sum", square_sum},
    {"tanh", unary, "Tanh"},
    {"tanh_grad", gradient<of_tanh>, "x"},
    {"var", variance},
});

}  // namespace

std::span<const Translation> arithmetic_ops() { return kOps; }

}  // namespace fusewright::oneflow
