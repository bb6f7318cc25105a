#include "ops/recurrent_cell.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "ops/formulas.h"

namespace fusewright::ops {
namespace {

struct ActivationKind {
  std::string_view name;
  Value (*formula)(Value x, double alpha, double beta);
  /// The defaults of the parameters that it has.
  std::optional<float> alpha;
  std::optional<float> beta;
};

constexpr auto kActivations = std::to_array<ActivationKind>({
    {"Relu", [](Value x, double, double) { return maximum(x, like(x, 0)); }},
    {"Tanh", [](Value x, double, double) { return tanh(x); }},
    {"Sigmoid", [](Value x, double, double) { return map(ScalarOp::Sigmoid, {x}); }},
    {"Affine", [](Value x, double a, double b) { return x * a + b; }, 1, 0},
    {"LeakyRelu", [](Value x, double a, double) { return select(is_negative(x), x * a, x); }, 0.01F},
    {"ThresholdedRelu", [](Value x, double a, double) { return select(less(like(x, a), x), x, like(x, 0)); }, 1},
    {"ScaledTanh", [](Value x, double a, double b) { return tanh(x * b) * a; }, 1, 1},
    {"HardSigmoid", [](Value x, double a, double b) { return clamp(x * a + b, like(x, 0), like(x, 1)); }, 0.2F, 0.5F},
    {"Elu", [](Value x, double a, double) { return select(is_negative(x), map(ScalarOp::Expm1, {x}) * a, x); }, 1},
    {"Softsign", [](Value x, double, double) { return x / (abs(x) + 1); }},
    {"Softplus", [](Value x, double, double) { return maximum(x, like(x, 0)) + map(ScalarOp::Log1p, {exp(-abs(x))}); }},
});

const ActivationKind& activation_named(std::string_view name) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  const auto found = std::ranges::find_if(
      kActivations, [&](const ActivationKind& kind) { return std::ranges::equal(kind.name, name, {}, lower, lower); });
  if (found == kActivations.end()) fail_unsupported("activation '{}' is not supported", name);
  return *found;
}

/// A list whose numbers go, in order, to the activations that have such a parameter.
class Parameters {
 public:
  explicit Parameters(const std::vector<float>* given) : left_(given != nullptr ? *given : std::span<const float>()) {}

  double take(std::optional<float> fallback) {
    if (!fallback || left_.empty()) return fallback.value_or(0);
    return std::exchange(left_, left_.subspan(1)).front();
  }

 private:
  std::span<const float> left_;
};

}  // namespace

RecurrentCell::RecurrentCell(Attributes& attributes, const Weights& weights, int direction, int directions)
    : direction_(direction), directions_(directions) {
  if (attributes.node().op == "GRU") {
    kind_ = Kind::Gated;
    gate_count_ = 3;
    resets_after_product_ = attributes.flag("linear_before_reset");
  } else if (attributes.node().op == "LSTM") {
    kind_ = Kind::LongShortTerm;
    gate_count_ = 4;
    couples_gates_ = attributes.flag("input_forget");
  }
  require_rank(weights.recurrence, 3, "R");
  const auto* const stated = attributes.find<int64_t>("hidden_size");
  size_ = stated != nullptr ? checked_count(*stated, "hidden_size") : weights.recurrence.dim(2);
  recurrence_ = transpose(own(weights.recurrence, {gate_count_ * size_, size_}, "R"), {1, 0});
  if (weights.bias) bias_ = own(weights.bias, {2 * gate_count_ * size_}, "B");
  if (weights.peepholes) peepholes_ = own(weights.peepholes, {3 * size_}, "P");
  if (const auto* const clip = attributes.find<float>("clip")) clip_ = *clip;
  if (clip_ && !(*clip_ > 0)) fail("'clip' must be positive, not {}", *clip_);
  read_activations(attributes);
}

void RecurrentCell::read_activations(Attributes& attributes) {
  std::vector<std::string> usual{"Tanh"};
  if (kind_ == Kind::Gated) usual = {"Sigmoid", "Tanh"};
  if (kind_ == Kind::LongShortTerm) usual = {"Sigmoid", "Tanh", "Tanh"};
  const auto* const given = attributes.find<std::vector<std::string>>("activations");
  const size_t wanted = usual.size() * directions_;
  // ONNX's own default for an RNN names two, whatever the direction.
  if (given != nullptr && given->size() != wanted && (kind_ != Kind::Simple || given->size() != 2)) {
    fail("'activations' must have {} names, not {}", wanted, given->size());
  }
  Parameters alphas(attributes.find<std::vector<float>>("activation_alpha"));
  Parameters betas(attributes.find<std::vector<float>>("activation_beta"));
  for (size_t index = 0; index < wanted; ++index) {
    const ActivationKind& kind = activation_named(given != nullptr ? (*given)[index] : usual[index % usual.size()]);
    const Activation activation{kind.formula, alphas.take(kind.alpha), betas.take(kind.beta)};
    if (std::cmp_equal(index / usual.size(), direction_)) activations_.push_back(activation);
  }
}

Value RecurrentCell::own(Value weights, const Dims& shape, std::string_view role) const {
  require_shape(weights, joined({directions_}, shape), role);
  return element_at(widen(weights), 0, direction_);
}

Value RecurrentCell::gates(Value all, int first, int count) const {
  return slice(all, -1, first * size_, count * size_);
}

Value RecurrentCell::activate(size_t which, Value x) const {
  const auto& [formula, alpha, beta] = activations_[which];
  return formula(x, alpha, beta);
}

Value RecurrentCell::activate_gate(size_t which, Value x) const {
  return activate(which, clip_ ? clamp(x, like(x, -*clip_), like(x, *clip_)) : x);
}

Value RecurrentCell::project(Value x, Value input_weights) const {
  const Value sums = matmul(widen(x), transpose(own(input_weights, {gate_count_ * size_, x.dim(2)}, "W"), {1, 0}));
  if (!bias_) return sums;
  // The last bias of such a GRU is scaled by the reset gate, so it stays in the step.
  const int outside = resets_after_product_ ? gate_count_ - 1 : gate_count_;
  const Value recurrent =
      pad_axis(gates(bias_, gate_count_, outside), 0, 0, (gate_count_ - outside) * size_, like(bias_, 0));
  return sums + (gates(bias_, 0, gate_count_) + recurrent);
}

RecurrentCell::State RecurrentCell::step(const State& state, Value projected) const {
  if (kind_ == Kind::LongShortTerm) return long_short_term_step(state, projected);
  if (kind_ == Kind::Gated) return gated_step(state.hidden, projected);
  return {activate_gate(0, matmul(state.hidden, recurrence_) + projected)};
}

// The gates are update, reset and candidate.
RecurrentCell::State RecurrentCell::gated_step(Value hidden, Value projected) const {
  const Value products = matmul(hidden, resets_after_product_ ? recurrence_ : gates(recurrence_, 0, 2));
  const auto gate = [&](int index) { return activate_gate(0, gates(products, index) + gates(projected, index)); };
  const Value update = gate(0);
  const Value reset = gate(1);
  Value recalled;
  if (resets_after_product_) {
    recalled = reset * (bias_ ? gates(products, 2) + gates(bias_, 5) : gates(products, 2));
  } else {
    recalled = matmul(reset * hidden, gates(recurrence_, 2));
  }
  const Value candidate = activate_gate(1, recalled + gates(projected, 2));
  return {(1 - update) * candidate + update * hidden};
}

// The gates are input, output, forget and candidate; the first three have peepholes.
RecurrentCell::State RecurrentCell::long_short_term_step(const State& state, Value projected) const {
  const Value sums = matmul(state.hidden, recurrence_) + projected;
  const auto gate = [&](int index, Value memory) {
    return activate_gate(0, peepholes_ ? gates(sums, index) + gates(peepholes_, index) * memory : gates(sums, index));
  };
  const Value input = gate(0, state.memory);
  const Value forget = couples_gates_ ? 1 - input : gate(2, state.memory);
  const Value memory = forget * state.memory + input * activate_gate(1, gates(sums, 3));
  return {gate(1, memory) * activate(2, memory), memory};
}

}  // namespace fusewright::ops
