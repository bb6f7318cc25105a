#include "flow/clusters/stage_graph.h"

#include <set>
#include <utility>

#include "base/overloaded.h"
#include "primitives/constant_folding.h"

namespace fusewright::flow {

using prim::Value;

StageGraph::StageGraph(const Graph& model, const Region& region, const LoweredStage& stage,
                       const prim::Program& program)
    : model_(model), region_(region), stage_(stage), program_(program) {
  const StageValues& values = stage.values;
  for (const auto& [variable, value] : values.by_variable) {
    for (auto id = static_cast<prim::ValueId>(facts_.size()); id <= value.id(); ++id) {
      const prim::Instruction& instruction = Value(values.builder.get(), id).instruction();
      const bool is_input = instruction.as<prim::Input>() != nullptr;
      Facts facts{is_input, !is_input && instruction.as<prim::Sizes>() == nullptr && prim::is_static(instruction)};
      for (const prim::ValueId operand : instruction.operands) {
        facts.is_data |= facts_[operand].is_data;
        facts.is_constant &= facts_[operand].is_constant;
      }
      facts_.push_back(facts);
    }
    // What comes from the frame is first, whatever its number.
    int& first = facts_[value.id()].variable;
    if (first == Region::kNone || producer(variable) < producer(first)) first = variable;
  }

  // The program holds what the stage's own outputs need, in the builder's order.
  std::vector<Value> roots;
  roots.reserve(values.outputs.size());
  for (const int variable : values.outputs) roots.push_back(value(variable));
  const std::vector<Value> in_program = prim::values_behind(roots, [](Value) { return false; });
  for (size_t index = 0; index < program.outputs.size(); ++index) {
    const Value output = in_program[program.outputs[index]];
    const bool is_own = index < roots.size() && roots[index].id() == output.id();
    outputs_.push_back({output, is_own ? values.outputs[index] : variable_of(output)});
  }
}

int StageGraph::producer(int variable) const {
  const int step = region_.variables()[variable].producer;
  return std::cmp_less(step, stage_.first) ? Region::kNone : step;
}

const std::string* StageGraph::origin(Value value) const {
  const int number = value.instruction().origin;
  return number < 0 ? nullptr : &program_.origins[number];
}

std::vector<int> StageGraph::reads(int step) const {
  std::vector<int> variables = this->step(step).inputs;
  std::ranges::copy(this->step(step).captures, std::back_inserter(variables));
  std::erase_if(variables, [this](int variable) { return !has_value(variable); });
  return variables;
}

std::vector<int> StageGraph::writes(int step) const {
  std::vector<int> variables = this->step(step).outputs;
  std::erase(variables, Region::kNone);
  return variables;
}

std::vector<Value> StageGraph::instructions(int step) const {
  std::vector<Value> roots;
  for (const int variable : reads(step)) roots.push_back(value(variable));
  for (const int variable : writes(step)) roots.push_back(value(variable));
  return prim::values_behind(
      roots, [&](Value value) { return variable_of(value) != Region::kNone && producer(variable_of(value)) != step; });
}

std::vector<int> StageGraph::sources(Value value) const {
  const auto is_source = [this](Value other) { return is_data(other) && variable_of(other) != Region::kNone; };
  std::vector<int> variables;
  for (const Value other : prim::values_behind({value}, is_source)) {
    if (is_source(other)) variables.push_back(variable_of(other));
  }
  return variables;
}

std::vector<int> StageGraph::live_steps() const {
  std::set<int> live;
  const auto need = [&](const std::vector<int>& variables) {
    for (const int variable : variables) {
      if (is_data(variable) && producer(variable) != Region::kNone) live.insert(producer(variable));
    }
  };
  for (const auto& [value, variable] : outputs_)
    need(variable == Region::kNone ? sources(value) : std::vector{variable});
  for (auto step = live.rbegin(); step != live.rend(); ++step) need(reads(*step));  // NOLINT(modernize-loop-convert)
  return {live.begin(), live.end()};
}

ValueInfo StageGraph::describe_value(int variable) const {
  const Value found = value(variable);
  ValueInfo info{std::string(name(variable)), found.type(), hints(found.shape()), {}, is_data(found),
                 is_constant(variable)};
  for (const Dim dim : found.shape()) info.symbols.push_back(dim.is_static() ? "" : to_string(dim));
  if (const auto* const literal = found.instruction().as<prim::Literal>(); literal != nullptr && info.is_constant)
    info.elements = literal->value.tensor;
  return info;
}

NodeInfo StageGraph::describe_node(int step) const {
  const Node& node = *this->step(step).node;
  const auto opset = model_.opsets.find(node.domain);
  const auto describe = [this](const std::vector<int>& variables) {
    std::vector<std::optional<ValueInfo>> infos(variables.size());
    for (size_t index = 0; index < variables.size(); ++index) {
      if (variables[index] != Region::kNone) infos[index] = describe_value(variables[index]);
    }
    return infos;
  };
  return {node.label(),
          node.name,
          node.domain,
          node.op,
          opset == model_.opsets.end() ? 1 : opset->second,
          plain_attributes(node),
          describe(this->step(step).inputs),
          describe(this->step(step).outputs)};
}

AttributeMap plain_attributes(const Node& node) {
  AttributeMap attributes;
  for (const auto& entry : node.attributes) {
    std::visit(Overloaded{[&](const auto& value) { attributes[entry.first] = value; },
                          [&](const Constant& value) { attributes[entry.first] = copy_of(value.tensor); },
                          [](const std::shared_ptr<const Graph>&) {}, [](const Port&) {}},
               entry.second);
  }
  return attributes;
}

}  // namespace fusewright::flow
