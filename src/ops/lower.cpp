#include "ops/lower.h"

#include <unordered_map>

#include "ops/table.h"

namespace fusewright::ops {
namespace {

/// Why the node itself has no lowering, whatever its regions hold.
std::optional<std::string> own_refusal(const Graph& graph, const Node& node) {
  if (!node.domain.empty()) return fmt::format("op {} of domain '{}' is not supported", node.op, node.domain);
  const Op* const op = find_op(node.op);
  if (op == nullptr) return fmt::format("op {} is not supported", node.op);
  const auto opset = graph.opsets.find("");
  if (opset == graph.opsets.end()) return "the model imports no opset for the default domain";
  if (opset->second < op->first_opset || opset->second > kLastOpset) {
    return fmt::format("op {} is supported for opsets {} to {}, but the model uses opset {}", node.op, op->first_opset,
                       kLastOpset, opset->second);
  }
  return std::nullopt;
}

/// The values of one graph or region while it is lowered.
class Scope {
 public:
  Scope(prim::Builder& builder, const Graph& model) : builder_(builder), model_(model), graph_(model) {}
  Scope(Scope& outer, const Graph& region)
      : builder_(outer.builder_), model_(outer.model_), graph_(region), outer_(&outer) {}

  void define(std::string_view name, Value value) { values_[name] = value; }

  /// Lowers the nodes and gives the graph's outputs.
  std::vector<Value> lower_nodes() {
    for (const Node& node : graph_.nodes) {
      in_context([&node] { return node.label(); }, [&] { lower_node(node); });
    }
    std::vector<Value> outputs;
    outputs.reserve(graph_.outputs.size());
    for (const Port& output : graph_.outputs) outputs.push_back(look_up(output.name));
    return outputs;
  }

 private:
  Value look_up(std::string_view name) {
    if (const auto value = values_.find(name); value != values_.end()) return value->second;
    if (const auto constant = graph_.constants.find(name); constant != graph_.constants.end()) {
      return values_[constant->first] = builder_.literal(constant->second);
    }
    if (outer_ == nullptr) fail("no value is given for '{}'", name);
    return outer_->look_up(name);
  }

  void lower_node(const Node& node) {
    if (const std::optional<std::string> reason = own_refusal(model_, node)) fail("{}", *reason);
    std::vector<Value> inputs;
    inputs.reserve(node.inputs.size());
    for (const std::string& name : node.inputs) inputs.push_back(name.empty() ? Value() : look_up(name));

    builder_.begin_origin(node.label());
    Call call(builder_, node, model_.opsets.at(""), std::move(inputs),
              [this](const Graph& region) { return Scope(*this, region).lower_nodes(); });
    const std::vector<Value> results = find_op(node.op)->lower(call).values;
    call.require_all_used();
    for (size_t index = 0; index < node.outputs.size(); ++index) {
      if (!call.wants_output(index)) continue;
      if (index >= results.size() || !results[index]) {
        fail("output {} ('{}') is not supported", index, node.outputs[index]);
      }
      define(node.outputs[index], results[index]);
    }
  }

  prim::Builder& builder_;
  const Graph& model_;
  const Graph& graph_;
  Scope* outer_ = nullptr;
  std::unordered_map<std::string_view, Value> values_;
};

}  // namespace

std::optional<std::string> refusal(const Graph& graph, const Node& node) {
  if (std::optional<std::string> reason = own_refusal(graph, node)) return reason;
  for (const auto& [name, attribute] : node.attributes) {
    const auto* const region = std::get_if<std::shared_ptr<const Graph>>(&attribute);
    if (region == nullptr) continue;
    for (const Node& inner : (*region)->nodes) {
      if (const auto reason = refusal(graph, inner)) return fmt::format("{}: {}: {}", name, inner.label(), *reason);
    }
  }
  return std::nullopt;
}

prim::Program lower(const Graph& graph, std::span<const Argument> arguments) {
  prim::Builder builder;
  Scope scope(builder, graph);
  for (int index = 0; const Argument& argument : arguments) {
    scope.define(argument.name, builder.input(index++, argument.type, argument.shape));
  }
  return builder.finish(scope.lower_nodes());
}

}  // namespace fusewright::ops
