#include "flow/clusters/screen.h"

#include <fmt/format.h>

#include <ranges>
#include <unordered_set>

#include "base/numbers.h"
#include "engines/flushing_engine.h"
#include "flow/clusters/finiteness.h"
#include "ops/attributes.h"

namespace fusewright::flow {
namespace {

using prim::ScalarOp;

/// Engines may leave only one NaN in a row that should be full of them.
bool is_softmax(const Node& node) { return node.is_one_of({"Softmax", "LogSoftmax"}); }

/// OpenVINO's GELU of an infinity is NaN.
bool may_lose_infinity(prim::Value value) {
  const auto* const map = value.instruction().as<prim::Map>();
  return map != nullptr && map->op == ScalarOp::Erf;
}

/// Whether another engine's code for it may give a number for NaN, because it compares or clamps.
bool may_lose_nan(prim::Value value) {
  const prim::Instruction& instruction = value.instruction();
  if (instruction.operands.empty() || !is_float(value.operand(0).type())) return false;
  if (const auto* const reduce = instruction.as<prim::Reduce>())
    return reduce->op == ScalarOp::Min || reduce->op == ScalarOp::Max;
  const auto* const map = instruction.as<prim::Map>();
  if (map == nullptr) return instruction.as<prim::Sort>() != nullptr;
  using enum ScalarOp;
  constexpr std::array kLosing{Min, Max, Less, LessEqual, Exp};
  return std::ranges::count(kLosing, map->op) > 0 || (map->op == Cast && !is_float(instruction.type));
}

class ScreenPlanner {
 public:
  ScreenPlanner(const StageGraph& graph, Cut& cut) : graph_(graph), cut_(cut) {
    exposed_.insert(cut.outputs.begin(), cut.outputs.end());
    for (const int step : cut.steps | std::views::reverse) look_back(step);
  }

  Screen for_non_finite() {
    Finiteness finiteness(graph_, cut_.inputs, Finiteness::Causes::All);
    for (const int input : cut_.inputs) {
      if (!must_be_finite_.contains(input) || !is_float(graph_.value(input).type())) continue;
      if (no_masks_.contains(input)) {
        add(input, FloatClass::Huge);
      } else {
        finiteness.expect_mask(input);
      }
    }
    for (const int step : cut_.steps) {
      const Node& node = *graph_.step(step).node;
      if (node.is_one_of({"Gather"})) add_indices(step);
      for (const int variable : graph_.reads(step)) {
        if ((losing_.contains(step) && !graph_.is_data(variable) && finiteness.settle(variable)) ||
            (losing_infinity_.contains(step) && finiteness.may_be_infinite(variable)))
          add(variable, FloatClass::NotFinite);
      }
      for (const int variable : graph_.writes(step)) {
        if (!exposed_.contains(variable) || !graph_.is_data(variable)) continue;
        if (at_risk_.contains(variable) && finiteness.settle(variable)) {
          add(variable, FloatClass::NotFinite);
        } else if (is_softmax(node)) {
          add(variable, FloatClass::NotANumber);
        }
      }
    }
    return std::move(screen_);
  }

  /// What has vanished inside does harm where it is divided by, or has its logarithm taken.
  Screen for_subnormal() {
    for (const int input : cut_.inputs) {
      if (is_float(graph_.value(input).type())) add(input, FloatClass::Subnormal);
    }
    Finiteness finiteness(graph_, cut_.inputs, Finiteness::Causes::Zero);
    for (const int step : cut_.steps) {
      for (const int variable : graph_.writes(step)) {
        if (exposed_.contains(variable) && graph_.is_data(variable) && finiteness.settle(variable))
          add(variable, FloatClass::NotFinite);
      }
    }
    return std::move(screen_);
  }

 private:
  void look_back(int step) {
    const Node& node = *graph_.step(step).node;
    const auto writes_any_of = [writes = graph_.writes(step)](const std::unordered_set<int>& variables) {
      return std::ranges::any_of(writes, [&](int variable) { return variables.contains(variable); });
    };
    std::vector<prim::Value> own = graph_.instructions(step);
    std::erase_if(own, [&](prim::Value value) {
      const int variable = graph_.variable_of(value);
      return !graph_.is_data(value) || (variable != Region::kNone && graph_.producer(variable) != step);
    });
    if (!is_softmax(node) && std::ranges::any_of(own, may_lose_nan)) losing_.insert(step);
    if (std::ranges::any_of(own, may_lose_infinity)) losing_infinity_.insert(step);
    const bool is_risky = losing_.contains(step) || writes_any_of(at_risk_);
    const bool needs_finite = is_risky || writes_any_of(must_be_finite_) || losing_infinity_.contains(step);
    const bool hands_on = node.is_one_of({"Cast", "Dropout", "Identity", "Reshape", "Transpose", "Where"});
    const bool carries_mask = hands_on || node.is_one_of({"Add", "Expand", "Slice", "Unsqueeze"});
    const bool reads_no_mask = carries_mask ? writes_any_of(no_masks_) : !node.is_one_of({"Softmax"});
    const bool exposes = hands_on ? writes_any_of(exposed_) : !node.is_one_of({"IsNaN", "MatMul"});
    for (const int variable : graph_.reads(step)) {
      if (is_risky) at_risk_.insert(variable);
      if (needs_finite) must_be_finite_.insert(variable);
      if (reads_no_mask) no_masks_.insert(variable);
      if (exposes) exposed_.insert(variable);
    }
  }

  void add_indices(int step) {
    const Region::Step& gather = graph_.step(step);
    const prim::Value data = graph_.value(gather.inputs[0]);
    add(gather.inputs[1], data.dim(ops::Attributes(*gather.node).axis(0, data.rank())));
  }

  void add(int variable, std::variant<FloatClass, Dim> fault) {
    const std::string name(graph_.name(variable));
    if (!graph_.is_data(variable)) {
      screen_.known.push_back({as_program(graph_, graph_.value(variable)), {name, 0, fault}});
      return;
    }
    const bool is_input = std::ranges::binary_search(cut_.inputs, variable);
    std::vector<int>& side = is_input ? cut_.inputs : cut_.outputs;
    const size_t position = std::ranges::find(side, variable) - side.begin();
    if (position == side.size()) side.push_back(variable);
    (is_input ? screen_.inputs : screen_.outputs).push_back({name, position, fault});
  }

  const StageGraph& graph_;
  Cut& cut_;
  /// The steps that may lose NaN, and the variables that reach one.
  std::unordered_set<int> losing_;
  std::unordered_set<int> at_risk_;
  /// The steps that may lose an infinity, and the variables that reach one of either kind.
  std::unordered_set<int> losing_infinity_;
  std::unordered_set<int> must_be_finite_;
  /// All but those that end in matrix products, which spread a NaN over a row. To look at the products instead leaves
  /// the engine's fused attention whole.
  std::unordered_set<int> exposed_;
  /// All but those that are only added to the scores of a softmax.
  std::unordered_set<int> no_masks_;
  Screen screen_;
};

}  // namespace

bool needs_screen(const Candidate& engine) {
  if (engine.onnx_engine) return engine.onnx_engine->device().is_cpu();
  const auto* const flushing = dynamic_cast<const FlushingEngine*>(engine.engine.get());
  return flushing != nullptr && flushing->flushes_subnormals();
}

Screen plan_screen(const StageGraph& graph, Cut& cut, const Candidate& engine) {
  if (!needs_screen(engine)) return {};
  ScreenPlanner planner(graph, cut);
  return engine.onnx_engine ? planner.for_non_finite() : planner.for_subnormal();
}

std::optional<std::string> finding(const Screen::Check& check, const Tensor& tensor, const SizeValues& sizes) {
  if (const Dim* const axis = std::get_if<Dim>(&check.fault)) {
    const int64_t size = sizes(*axis);
    const std::optional<int64_t> index = first_outside(tensor, -size, size - 1);
    return index ? std::optional(fmt::format("'{}' holds the index {}", check.name, *index)) : std::nullopt;
  }
  const auto fault = std::get<FloatClass>(check.fault);
  if (!holds(tensor, fault)) return std::nullopt;
  const char* const kind = fault == FloatClass::Subnormal         ? "a subnormal number"
                           : holds(tensor, FloatClass::NotFinite) ? "NaN or an infinity"
                                                                  : "a number whose square overflows";
  return fmt::format("'{}' holds {}, which it may get wrong", check.name, kind);
}

}  // namespace fusewright::flow
