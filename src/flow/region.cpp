#include "flow/region.h"

#include <algorithm>

#include "flow/host/host_op.h"
#include "ops/random.h"
#include "ops/recurrent.h"

namespace fusewright::flow {
namespace {

std::vector<std::optional<size_t>> count_up(size_t count) {
  std::vector<std::optional<size_t>> numbers(count);
  for (size_t number = 0; number < count; ++number) numbers[number] = number;
  return numbers;
}

}  // namespace

Region::Region(const Graph& model, const ForeignOps& foreign)
    : Region(model, foreign, nullptr, Runs::Once, count_up(model.outputs.size())) {}

Region::Region(const Graph& graph, const ForeignOps& foreign, Region* outer, Runs runs,
               const OutputNumbers& model_outputs)
    : graph_(graph), foreign_(foreign), outer_(outer), runs_(runs) {
  for (size_t index = 0; index < std::min(model_outputs.size(), graph.outputs.size()); ++index) {
    if (model_outputs[index]) model_outputs_.emplace(graph.outputs[index].name, *model_outputs[index]);
  }
  for (const Port& input : graph.inputs) {
    const auto initializer = graph.constants.find(input.name);
    define({input.name, initializer == graph.constants.end() ? nullptr : &initializer->second});
  }
  for (const Node& node : graph.nodes) {
    const auto add = [&] {
      std::vector<Node> parts = foreign.by_node.contains(&node) ? std::vector<Node>() : ops::expand_recurrent(node);
      if (parts.empty()) add_step(node);
      for (Node& part : parts) add_step(expansions_.emplace_back(std::move(part)));
    };
    in_context([&node] { return node.label(); }, add);
  }
  for (const Port& output : graph.outputs) outputs_.push_back(use(output.name));
  first_position_ = model().position_count_;
  model().position_count_ += steps_.size() + 1;

  // A loop's frame takes its captures once, for all iterations.
  const int end = static_cast<int>(steps_.size());
  for (const int capture : captures_) variables_[capture].last_use = end;
  for (const int output : outputs_) variables_[output].last_use = end;
  for (int index = 0; index < std::ssize(variables_); ++index) {
    const int last_use = variables_[index].last_use;
    if (last_use != kNone && last_use != end) steps_[last_use].last_uses.push_back(index);
  }
}

int Region::define(Variable variable) {
  if (const auto output = model_outputs_.find(variable.name); output != model_outputs_.end()) {
    variable.model_output = output->second;
  }
  const int index = static_cast<int>(variables_.size());
  if (!by_name_.emplace(variable.name, index).second) fail("value '{}' is defined twice", variable.name);
  variables_.push_back(variable);
  return index;
}

int Region::use(std::string_view name) {
  int index = kNone;
  if (const auto known = by_name_.find(name); known != by_name_.end()) {
    index = known->second;
  } else if (const auto constant = graph_.constants.find(name); constant != graph_.constants.end()) {
    index = define({name, &constant->second, true});
  } else {
    if (outer_ == nullptr) fail("no value is given for '{}'", name);
    const int outer = outer_->use(name);
    outer_->steps_.back().captures.push_back(outer);
    const Variable& original = outer_->variables_[outer];
    index = define({.name = name, .constant = original.constant, .is_constant = original.is_constant, .outer = outer});
    if (!original.is_constant) captures_.push_back(index);
  }
  variables_[index].last_use = static_cast<int>(steps_.size()) - 1;
  return index;
}

void Region::add_step(const Node& node) {
  const int position = static_cast<int>(steps_.size());
  Step& step = steps_.emplace_back(Step{&node});
  for (const std::string& name : node.inputs) step.inputs.push_back(name.empty() ? kNone : use(name));
  if (const auto foreign = foreign_.by_node.find(&node); foreign != foreign_.by_node.end()) {
    step.foreign = foreign->second;
    step.host = step.foreign->run;
    step.is_host_only = true;
  } else if (const HostOp* const op = find_host_op(node)) {
    HostNode described(node, model().graph_, *this);
    step.host = op->make(described);
    step.is_host_only = !op->has_lowering;
    // A lowering checks the attributes itself.
    if (step.is_host_only) described.require_attributes_used();
  }
  step.is_constant =
      !step.is_host_only && !step.has_regions && !ops::is_random(node) &&
      std::ranges::all_of(step.inputs, [&](int input) { return input == kNone || variables_[input].is_constant; });
  for (const std::string& name : node.outputs) {
    const Variable output{.name = name, .is_constant = step.is_constant, .producer = position, .last_use = position};
    step.outputs.push_back(name.empty() ? kNone : define(output));
  }
}

const Region& Region::add_body(const Graph& body, Runs runs) {
  steps_.back().has_regions = true;
  OutputNumbers numbers;
  for (const std::string& name : steps_.back().node->outputs) {
    const auto output = model_outputs_.find(name);
    numbers.push_back(runs == Runs::Once && output != model_outputs_.end() ? std::optional(output->second)
                                                                           : std::nullopt);
  }
  return *bodies_.emplace_back(new Region(body, foreign_, this, runs, numbers));
}

}  // namespace fusewright::flow
