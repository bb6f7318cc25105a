#include "flow/clusters/cluster_forms.h"

#include <set>
#include <unordered_set>

#include "ops/lower.h"

namespace fusewright::flow {
namespace {

using prim::Value;

/// Builds a program from some of a stage's variables.
class ClusterScope final : public ops::Scope {
 public:
  ClusterScope(prim::Builder& builder, const StageGraph& graph, std::span<const int> inputs, int first_input = 0)
      : Scope(builder, graph.model()), graph_(graph), inputs_(first_input) {
    for (const int variable : inputs) {
      const Value original = graph.value(variable);
      variables_[variable] = copies_[original.id()] = builder.input(inputs_++, original.type(), original.shape());
      builder.name(variables_[variable], graph.name(variable));
    }
  }

  Value look_up(std::string_view name) override { return value_of(graph_.region().find(name)); }
  Value random_key(const Node& node) override {
    random_nodes_.push_back(&node);
    return builder().input(inputs_++, DType::UInt64, {});
  }
  const std::vector<const Node*>& random_nodes() const { return random_nodes_; }

  Value value_of(int variable) const { return variables_.at(variable); }

  void lower_step(int step) {
    // Copying sets the builder's origin, so it must not happen within the node.
    for (const int variable : graph_.reads(step)) {
      if (!graph_.is_data(variable)) variables_[variable] = copy(graph_.value(variable));
    }
    const std::vector<int>& outputs = graph_.step(step).outputs;
    const std::vector<Value> values = lower(*graph_.step(step).node);
    for (size_t index = 0; index < values.size(); ++index) variables_[outputs[index]] = values[index];
  }

  /// Brings over a value of the stage's, with what lies behind it.
  Value copy(Value original) {
    const auto is_copied = [this](Value value) { return copies_.contains(value.id()); };
    for (const Value value : prim::values_behind({original}, is_copied)) {
      if (is_copied(value)) continue;
      const prim::Instruction& instruction = value.instruction();
      std::vector<Value> operands(instruction.operands.size());
      std::ranges::transform(instruction.operands, operands.begin(), [this](prim::ValueId id) { return copies_[id]; });
      if (const std::string* const origin = graph_.origin(value)) builder().begin_origin(*origin);
      copies_[value.id()] = builder().add(instruction.operation, operands, instruction.type, instruction.shape);
    }
    return copies_[original.id()];
  }

 private:
  const StageGraph& graph_;
  int inputs_;
  std::unordered_map<int, Value> variables_;
  std::unordered_map<prim::ValueId, Value> copies_;
  std::vector<const Node*> random_nodes_;
};

const prim::Literal* stored_constant(const StageGraph& graph, int variable) {
  return graph.is_constant(variable) ? graph.value(variable).instruction().as<prim::Literal>() : nullptr;
}

/// The cut's steps, and those for its constants and sizes that can come along.
std::set<int> with_feeding_steps(const StageGraph& graph, const Cut& cut, const std::function<bool(int)>& takes) {
  std::set<int> steps(cut.steps.begin(), cut.steps.end());
  const std::unordered_set<int> inputs(cut.inputs.begin(), cut.inputs.end());
  const auto is_at_hand = [&](int variable) {
    const int producer = graph.producer(variable);
    return !graph.is_data(variable) || producer == Region::kNone || inputs.contains(variable) ||
           std::ranges::binary_search(cut.steps, producer);
  };
  const auto is_data = [&](int variable) { return graph.is_data(variable); };
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    for (const int variable : graph.reads(*step)) {
      const Region::Variable& facts = graph.region().variables()[variable];
      const int producer = facts.is_constant ? facts.producer : graph.producer(variable);
      if (is_data(variable) || stored_constant(graph, variable) != nullptr || producer == Region::kNone ||
          steps.contains(producer))
        continue;
      if (std::ranges::all_of(graph.reads(producer), is_at_hand) &&
          std::ranges::none_of(graph.writes(producer), is_data) && takes(producer))
        steps.insert(producer);
    }
  }
  return steps;
}

Port port_of(const ValueInfo& value) {
  std::vector<DeclaredAxis> axes;
  for (size_t axis = 0; axis < value.shape.size(); ++axis) {
    const std::string& symbol = value.symbols[axis];
    axes.push_back({symbol.empty() ? std::optional(value.shape[axis]) : std::nullopt, symbol});
  }
  return {value.name, value.type, std::move(axes)};
}

Constant constant_of(const StageGraph& graph, int variable) {
  if (const prim::Literal* const literal = stored_constant(graph, variable)) return literal->value;
  return {evaluate(as_program(graph, graph.value(variable)), SizeValues())};
}

}  // namespace

ProgramForm as_program(const StageGraph& graph, const Cut& cut) {
  prim::Builder builder;
  ClusterScope scope(builder, graph, cut.inputs);
  for (const int step : cut.steps) scope.lower_step(step);
  std::vector<Value> outputs(cut.outputs.size());
  std::ranges::transform(cut.outputs, outputs.begin(), [&](int variable) { return scope.value_of(variable); });
  return {builder.finish(outputs), scope.random_nodes()};
}

prim::Program as_program(const StageGraph& graph, Value value, std::span<const int> inputs) {
  prim::Builder builder;
  ClusterScope scope(builder, graph, inputs, static_cast<int>(graph.stage().inputs.size()));
  return builder.finish(std::array{scope.copy(value)});
}

OnnxForm as_onnx(const StageGraph& graph, const Cut& cut, const std::function<bool(int)>& takes) {
  OnnxForm form{.inputs = cut.inputs};
  Graph& model = form.model;
  std::unordered_set<int> defined(cut.inputs.begin(), cut.inputs.end());
  std::unordered_set<std::string> names;
  const auto import_opset = [&](const std::string& domain) {
    const auto opset = graph.model().opsets.find(domain);
    model.opsets[domain] = opset == graph.model().opsets.end() ? 1 : opset->second;
  };
  for (const int step : with_feeding_steps(graph, cut, takes)) {
    for (const int variable : graph.reads(step)) {
      if (!defined.insert(variable).second) continue;
      if (graph.is_constant(variable)) {
        model.constants.emplace(graph.name(variable), constant_of(graph, variable));
      } else {
        form.inputs.push_back(variable);
      }
    }
    for (const int variable : graph.writes(step)) defined.insert(variable);
    Node& node = model.nodes.emplace_back(*graph.step(step).node);
    if (!names.insert(node.name).second) node.name.clear();  // Some engines refuse namesakes.
    while (!node.inputs.empty() && node.inputs.back().empty()) node.inputs.pop_back();  // Some crash on these.
    import_opset(node.domain);
  }
  if (graph.model().opsets.contains("")) import_opset("");
  for (const int variable : form.inputs) model.inputs.push_back(port_of(graph.describe_value(variable)));
  for (const int variable : cut.outputs) model.outputs.push_back(port_of(graph.describe_value(variable)));
  return form;
}

}  // namespace fusewright::flow
