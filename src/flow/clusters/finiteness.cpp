#include "flow/clusters/finiteness.h"

#include <cmath>

#include "base/scans.h"
#include "primitives/elements.h"

namespace fusewright::flow {
namespace {

using prim::ScalarOp;

/// The signs of larger constants, which are weights, are not looked at.
constexpr int64_t kMostSignedElements = 4096;

bool only_moves(const prim::Instruction& instruction) {
  return instruction.only_rearranges() || instruction.as<prim::Concat>() != nullptr ||
         instruction.as<prim::Pad>() != nullptr || instruction.as<prim::Gather>() != nullptr;
}

/// Inside an op it is kept in range, as by a softmax's maximum.
bool is_inner_exponential(const StageGraph& graph, prim::Value value) {
  const auto* const map = value.instruction().as<prim::Map>();
  return map != nullptr && map->op == ScalarOp::Exp && graph.variable_of(value) == Region::kNone;
}

}  // namespace

Finiteness::Finiteness(const StageGraph& graph, std::span<const int> inputs, Causes causes)
    : graph_(graph), causes_(causes) {
  for (const int input : inputs) facts_[graph.value(input).id()] = {};
}

void Finiteness::expect_mask(int variable) { facts_[graph_.value(variable).id()] = {Sign::Any, State::Mask, true}; }

bool Finiteness::settle(int variable) {
  Facts& facts = facts_of(variable);
  if (facts.state != State::Spoilt) return false;
  facts.state = State::Finite;
  facts.may_be_infinite = false;
  return true;
}

Finiteness::Facts& Finiteness::facts_of(int variable) {
  const prim::Value root = graph_.value(variable);
  const auto is_known = [this](prim::Value value) { return facts_.contains(value.id()); };
  for (const prim::Value value : prim::values_behind({root}, is_known)) {
    if (is_known(value)) continue;
    Facts facts = derive(value);
    if (!is_float(value.type())) facts.state = State::Finite;
    // What is not finite though its operands are is taken for an infinity.
    bool has_cause = false;
    for (size_t index = 0; index < value.instruction().operands.size(); ++index) {
      has_cause |= of_operand(value, index).state != State::Finite;
      facts.may_be_infinite |= of_operand(value, index).may_be_infinite;
    }
    facts.may_be_infinite =
        facts.state != State::Finite && (facts.may_be_infinite || !has_cause) && !is_inner_exponential(graph_, value);
    if (value.type() == DType::Bool) facts.sign = Sign::NotNegative;
    facts.has_no_zero |= facts.sign == Sign::Positive;
    facts_[value.id()] = facts;
  }
  return facts_[root.id()];
}

Finiteness::Facts Finiteness::of_literal(const Tensor& tensor) const {
  Facts facts;
  if (causes_ == Causes::All && holds(tensor, FloatClass::NotFinite))
    facts.state = holds(tensor, FloatClass::NotANumber) ? State::Spoilt : State::Mask;
  if (tensor.elements() == 0 || tensor.elements() > kMostSignedElements) return facts;
  const std::vector<double> elements = prim::elements_of<double>(tensor);
  const double least = std::ranges::min(elements);
  if (least >= 0) facts.sign = least > 0 ? Sign::Positive : Sign::NotNegative;
  facts.has_no_zero = std::ranges::count(elements, 0.0) == 0;
  facts.is_whole = std::ranges::all_of(elements, [](double element) { return std::fmod(element, 1) == 0; });
  facts.is_even = std::ranges::all_of(elements, [](double element) { return std::fmod(element, 2) == 0; });
  return facts;
}

Finiteness::Facts Finiteness::of_map(prim::Value value, ScalarOp op) const {
  using enum ScalarOp;
  const size_t count = value.instruction().operands.size();
  const Facts& a = of_operand(value, op == Select ? 1 : 0);
  const Facts& b = of_operand(value, count - 1);
  const auto [lower, higher] = std::minmax(a.sign, b.sign);
  const State worst = std::max(a.state, b.state);
  const auto spoilt_if = [&](bool by_zero, bool otherwise = false) {
    return worst != State::Finite || by_zero || (otherwise && causes_ == Causes::All) ? State::Spoilt : State::Finite;
  };
  // Products and quotients may vanish.
  const Sign of_product = std::min(lower, Sign::NotNegative);
  const bool is_bare = !is_inner_exponential(graph_, value);
  switch (op) {
    case Cast:
      return {is_float(value.type()) ? a.sign : of_product, worst};
    case Select:
    case Min:
      return {lower, worst};
    case Max:
      return {higher, worst};
    case Add:
      return {lower == Sign::Any ? lower : higher, worst};
    case Abs:
      return {Sign::NotNegative, spoilt_if(false)};
    case Sigmoid:
      return {Sign::NotNegative, worst == State::Mask ? State::Finite : worst};
    case Mul:
      return {value.operand(0).id() == value.operand(1).id() ? Sign::NotNegative : of_product, spoilt_if(false)};
    case Exp:
      return {is_bare ? Sign::NotNegative : Sign::Positive, spoilt_if(false, is_bare)};
    case Sqrt:
      return {std::max(a.sign, Sign::NotNegative), spoilt_if(false, a.sign == Sign::Any)};
    case Div:
    case Rem:
      return {of_product, spoilt_if(!b.has_no_zero)};
    case Log:
      return {Sign::Any, spoilt_if(a.sign != Sign::Positive)};
    case Pow:
      return {b.is_even ? Sign::NotNegative : std::min(a.sign, Sign::NotNegative),
              spoilt_if(!a.has_no_zero && b.sign == Sign::Any, !b.is_whole)};
    case Log1p:
      return {of_product, spoilt_if(false, a.sign == Sign::Any)};
    case Asin:
    case Acos:
    case Acosh:
    case Atanh:
    case Sinh:
    case Cosh:
      return {Sign::Any, spoilt_if(false, true)};
    default:
      return {Sign::Any, spoilt_if(false)};
  }
}

Finiteness::Facts Finiteness::derive(prim::Value value) const {
  const prim::Instruction& instruction = value.instruction();
  if (const auto* const literal = instruction.as<prim::Literal>()) return of_literal(literal->value.tensor);
  if (const auto* const map = instruction.as<prim::Map>()) return of_map(value, map->op);
  if (const auto* const sizes = instruction.as<prim::Sizes>())
    return {std::ranges::all_of(hints(sizes->elements), [](int64_t size) { return size > 0; }) ? Sign::Positive
                                                                                               : Sign::Any};
  if (instruction.operands.empty()) return {};

  Facts facts = of_operand(value, 0);
  // What an op pads with for itself, as a pool does with -inf, does not reach its result.
  if (instruction.as<prim::Pad>() != nullptr && graph_.variable_of(value) == Region::kNone)
    return {.state = facts.state};
  for (size_t index = 1; index < instruction.operands.size(); ++index) {
    const Facts& other = of_operand(value, index);
    facts = {std::min(facts.sign, other.sign), std::max(facts.state, other.state)};
  }
  if (only_moves(instruction)) return facts;
  const auto* const reduce = instruction.as<prim::Reduce>();
  if (reduce != nullptr && (reduce->op == ScalarOp::Min || reduce->op == ScalarOp::Max)) return facts;
  const auto* const scan = instruction.as<prim::Scan>();
  const bool is_sum =
      (reduce != nullptr && reduce->op == ScalarOp::Add) || (scan != nullptr && scan->op == ScalarOp::Add);
  return {is_sum ? facts.sign : Sign::Any, facts.state == State::Finite ? State::Finite : State::Spoilt};
}

}  // namespace fusewright::flow
