#include "check/wiring.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "graph/order.h"
#include "ops/random.h"

namespace fusewright::checking {

Wiring::Wiring(const Graph& graph, const Values& feed) : graph_(graph) {
  for (const auto& [name, constant] : graph.constants) facts_[name] = {};
  for (const Port& input : graph.inputs)
    facts_[input.name].is_data = feed.contains(input.name) || !graph.constants.contains(input.name);
  for (const Node& node : graph.nodes) {
    const int index = static_cast<int>(reads_.size());
    std::vector<std::string_view>& read = reads_.emplace_back(values_read(node));
    std::ranges::sort(read);
    read.erase(std::ranges::unique(read).begin(), read.end());
    bool is_data = false;
    for_each_inside(node, [&](const Node& inner) { is_data |= ops::is_random(inner); });
    for (const std::string_view name : read) {
      Facts& facts = facts_.at(name);
      facts.readers.push_back(index);
      is_data |= facts.is_data && !reads_shape(node);
    }
    computes_data_.push_back(is_data);
    for (const std::string& name : node.outputs) {
      if (!name.empty()) facts_[name] = {index, is_data};
    }
  }
}

Piece Wiring::piece(Names outputs, const std::function<bool(std::string_view)>& is_given) const {
  std::set<int> nodes;
  std::set<std::string_view> inputs;
  for (std::vector<std::string_view> pending(outputs.begin(), outputs.end()); !pending.empty();) {
    const std::string_view name = pending.back();
    pending.pop_back();
    const int index = producer(name);
    if (is_given(name)) {
      inputs.insert(name);
    } else if (index != kNone && nodes.insert(index).second) {
      pending.insert(pending.end(), reads_[index].begin(), reads_[index].end());
    }
  }
  // A node that runs for one of its outputs makes the others too.
  std::erase_if(inputs, [&](std::string_view name) { return nodes.contains(producer(name)); });
  Piece found{{nodes.begin(), nodes.end()}, {inputs.begin(), inputs.end()}};
  found.outputs = std::move(outputs);
  return found;
}

Piece Wiring::piece(Names outputs, const Values& given) const {
  return piece(std::move(outputs), [&](std::string_view name) { return given.contains(name); });
}

std::vector<int> Wiring::data_nodes(const Piece& piece) const {
  std::vector<int> nodes;
  std::ranges::copy_if(piece.nodes, std::back_inserter(nodes), [&](int node) -> bool { return computes_data_[node]; });
  return nodes;
}

Graph Wiring::cut(const Piece& piece, const Values& values) const {
  Graph part{.opsets = graph_.opsets, .files = graph_.files};
  for (const std::string& name : piece.inputs) {
    const AnyValue& value = values.at(name);
    if (is_data(name) || !std::holds_alternative<Tensor>(value)) {
      part.inputs.push_back(port_of(name, value));
    } else {
      part.constants[name] = {std::get<Tensor>(value)};
    }
  }
  const auto bring = [&](std::string_view name) {
    if (producer(name) == kNone && !is_data(name)) part.constants.insert(*graph_.constants.find(name));
  };
  for (const int index : piece.nodes) {
    part.nodes.push_back(node(index));
    std::ranges::for_each(reads_[index], bring);
  }
  for (const std::string& name : piece.outputs) {
    part.outputs.push_back({name});
    bring(name);
  }
  return part;
}

Names in_order(const Wiring& wiring, const Values& values) {
  Names names;
  for (const auto& [name, value] : values) names.push_back(name);
  std::ranges::sort(names, {}, [&](const std::string& name) { return std::pair(wiring.producer(name), name); });
  return names;
}

bool reads_shape(const Node& node) { return node.is_one_of({"Shape", "Size"}); }

bool is_layer(const Node& node) {
  constexpr std::array kWords{"Conv", "MatMul", "Gemm", "Einsum", "Attention"};
  return std::ranges::any_of(kWords, [&](std::string_view word) { return contains(node.op, word); });
}

void for_each_inside(const Node& node, const std::function<void(const Node&)>& visit) {
  visit(node);
  for (const auto& [key, region] : node.regions()) {
    for (const Node& inner : region->nodes) for_each_inside(inner, visit);
  }
}

Port port_of(const std::string& name, const AnyValue& value) {
  const std::span<const Tensor> tensors = tensors_of(value);
  Port port{.name = name,
            .type = tensors.empty() ? DType::Float32 : tensors[0].type(),
            .is_sequence = std::holds_alternative<std::vector<Tensor>>(value),
            .is_optional = std::holds_alternative<std::monostate>(value)};
  if (port.is_sequence || port.is_optional) return port;
  std::vector<DeclaredAxis>& axes = port.shape.emplace();
  for (const int64_t size : tensors[0].shape()) axes.push_back({size});
  return port;
}

std::span<const Tensor> tensors_of(const AnyValue& value) {
  if (const auto* const tensor = std::get_if<Tensor>(&value)) return {tensor, 1};
  const auto* const items = std::get_if<std::vector<Tensor>>(&value);
  return items != nullptr ? std::span(*items) : std::span<const Tensor>();
}

}  // namespace fusewright::checking
