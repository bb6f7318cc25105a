#include "ops/activation.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/formulas.h"
#include "ops/table.h"

namespace fusewright::ops {
namespace {

/// An op that applies `kFormula` to its first input, widened.
template <Value (*kFormula)(Call&, Value)>
Outputs activation(Call& call) {
  const Value x = call.input(0);
  return cast(kFormula(call, widen(x)), x.type());
}

/// The same, times its second input.
template <Value (*kFormula)(Call&, Value)>
Outputs gated(Call& call) {
  const Value gate = call.input(0);
  require_shape(call.input(1), gate.shape(), "B");
  return cast(kFormula(call, widen(gate)) * widen(call.input(1)), gate.type());
}

Value expm1(Value x) { return map(ScalarOp::Expm1, {x}); }
Value clamp_to_unit(Value x) { return clamp(x, like(x, 0), like(x, 1)); }

Outputs lower_relu(Call& call) { return maximum(call.input(0), like(call.input(0), 0)); }

Value prelu(Call& call, Value x) {
  return select(is_negative(x), x * broadcast_to(widen(call.input(1)), x.shape()), x);
}

Value thresholded_relu(Call& call, Value x) { return select(less(like(x, call.real("alpha", 1)), x), x, like(x, 0)); }

Value elu(Call& call, Value x) { return select(is_negative(x), expm1(x) * call.real("alpha", 1), x); }

Value selu(Call& call, Value x) {
  return select(is_negative(x), expm1(x) * call.real("alpha", 1.67326319F), x) * call.real("gamma", 1.05070102F);
}

Value celu(Call& call, Value x) {
  const Value alpha = like(x, call.real("alpha", 1));
  return select(is_negative(x), expm1(x / alpha) * alpha, x);
}

Value hard_sigmoid(Call& call, Value x) {
  return clamp_to_unit(x * call.real("alpha", 0.2F) + call.real("beta", 0.5F));
}

Value hard_swish(Call& /*call*/, Value x) { return x * clamp_to_unit(x * (1.0 / 6) + 0.5); }

Value swish(Call& call, Value x) { return ops::swish(x, call.real("alpha", 1)); }

/// In a form whose exp cannot overflow.
Value softplus(Call& /*call*/, Value x) { return maximum(x, like(x, 0)) + map(ScalarOp::Log1p, {exp(-abs(x))}); }

Value mish(Call& call, Value x) { return x * tanh(softplus(call, x)); }

Value softsign(Call& /*call*/, Value x) { return x / (abs(x) + 1); }

Value exact_gelu(Value x) { return x * (map(ScalarOp::Erf, {x * (1 / std::numbers::sqrt2)}) * 0.5 + 0.5); }

Value gelu(Call& call, Value x) {
  return call.choice<bool>("approximate", {{"none", false}, {"tanh", true}}) ? fast_gelu(x) : exact_gelu(x);
}

Value quick_gelu(Call& call, Value x) { return ops::swish(x, call.real("alpha", 1.702F)); }

/// `kFormula` of x plus the optional second input.
template <Value (*kFormula)(Value)>
Value after_bias(Call& call, Value x) {
  return kFormula(plus_bias(x, call.optional_input(1)));
}

Value gate_by_second_half(Value x) {
  require_min_rank(x, 1, "X");
  const Dim half = divide_evenly(x.dim(-1), 2, "the hidden size");
  return slice(x, -1, 0, half) * exact_gelu(slice(x, -1, half, half));
}

Value bias_add(Call& call, Value x) { return plus_bias(x, call.input(1)) + widen(call.input(2)); }

Value shrink(Call& call, Value input) {
  const Value x = is_float(input.type()) ? input : cast(input, DType::Float64);
  const float bias = call.real("bias", 0);
  const float threshold = call.real("lambd", 0.5F);
  return select(less(x, like(x, -threshold)), x + bias, select(less(like(x, threshold), x), x - bias, like(x, 0)));
}

Value hardmax(Value x, int axis) {
  return cast(equal(positions(x, axis), position_of_extreme(ScalarOp::Max, x, axis, /*last=*/false)), x.type());
}

/// Before opset 13 these ops work on all the axes from `axis` on, as one.
template <Value (*kFormula)(Value, int)>
Value over_rows(Call& call, Value x) {
  if (call.opset() >= 13) return kFormula(x, call.axis(-1, x.rank()));
  const int axis = call.axis(1, x.rank());
  const Value rows = reshape_axes(x, axis, x.rank(), {product(sizes_of(x, axis, x.rank()))});
  return reshape(kFormula(rows, axis), x.shape());
}

constexpr auto kOps = std::to_array<Op>({
    {"Celu", activation<celu>},
    {"Elu", activation<elu>},
    {"GeGLU", gated<gelu>},
    {"Gelu", activation<gelu>},
    {"HardSigmoid", activation<hard_sigmoid>},
    {"HardSwish", activation<hard_swish>},
    {"Hardmax", activation<over_rows<hardmax>>},
    {"LeakyRelu", activation<leaky_relu>},
    {"LogSoftmax", activation<over_rows<log_softmax>>},
    {"Mish", activation<mish>},
    {"PRelu", activation<prelu>, 7},
    {"Relu", lower_relu},
    {"Selu", activation<selu>, 6},
    {"Shrink", activation<shrink>},
    {"Softmax", activation<over_rows<softmax>>},
    {"Softplus", activation<softplus>},
    {"Softsign", activation<softsign>},
    {"SwiGLU", gated<swish>},
    {"Swish", activation<swish>},
    {"ThresholdedRelu", activation<thresholded_relu>},
    microsoft("BiasAdd", activation<bias_add>),
    microsoft("BiasGelu", activation<after_bias<exact_gelu>>),
    microsoft("BiasSplitGelu", activation<after_bias<gate_by_second_half>>),
    microsoft("FastGelu", activation<after_bias<fast_gelu>>),
    microsoft("Gelu", activation<gelu>),
    microsoft("QuickGelu", activation<quick_gelu>),
});

}  // namespace

Value leaky_relu(Call& call, Value x) { return select(is_negative(x), x * call.real("alpha", 0.01F), x); }

Value swish(Value x, double alpha) { return x * map(ScalarOp::Sigmoid, {x * alpha}); }

Value fast_gelu(Value x) {
  const double root = std::sqrt(2 / std::numbers::pi);
  return x * (tanh(x * (x * x * (0.044715 * root) + root)) * 0.5 + 0.5);
}

Value fused_activation(Call& call, Value x, const std::vector<float>& parameters) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"Celu", "Clip", "Elu", "HardSigmoid", "HardSwish", "LeakyRelu", "Relu", "Selu",
                                       "Sigmoid", "Softplus", "Softsign", "Tanh", "ThresholdedRelu"});
  const auto* const name = call.find<std::string>("activation");
  if (name == nullptr || name->empty()) return x;
  if (std::ranges::count(kNames, *name) == 0) fail_unsupported("activation '{}' is not supported", *name);
  std::array roles{"alpha", *name == "Selu" ? "gamma" : "beta"};
  if (*name == "Clip") roles = {"min", "max"};
  decltype(Node::attributes) attributes;
  // HardSwish is given the constants of the HardSigmoid in it.
  const size_t count = *name == "HardSwish" ? 0 : std::min(parameters.size(), roles.size());
  for (size_t index = 0; index < count; ++index) attributes.emplace(roles.at(index), parameters[index]);
  return call.lower_as(*name, {x}, std::move(attributes));
}

std::span<const Op> activation_ops() { return kOps; }

}  // namespace fusewright::ops
