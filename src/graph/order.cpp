#include "graph/order.h"

#include <unordered_map>

#include "base/check.h"

namespace fusewright {
namespace {

using Names = std::vector<std::string_view>;
/// For each value of a graph, the index of the node that makes it, or `kGiven`.
using Producers = std::unordered_map<std::string_view, int>;
constexpr int kGiven = -1;

Producers find_producers(const Graph& graph) {
  Producers producers;
  for (const Port& input : graph.inputs) {
    if (!producers.emplace(input.name, kGiven).second) fail("input '{}' is defined twice", input.name);
  }
  for (const auto& constant : graph.constants) producers.emplace(constant.first, kGiven);
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    for (const std::string& output : graph.nodes[index].outputs) {
      if (!output.empty() && !producers.emplace(output, index).second) {
        fail("{}: value '{}' is defined twice", graph.nodes[index].label(), output);
      }
    }
  }
  return producers;
}

/// Depth first, on a stack of its own: a chain may be as long as the graph.
std::vector<int> topological_order(const Graph& graph) {
  enum class State : uint8_t { Unseen, Open, Placed };
  const Producers producers = find_producers(graph);
  std::vector<State> states(graph.nodes.size(), State::Unseen);
  std::vector<std::pair<int, Names>> path;
  const auto open = [&](int index) {
    if (states[index] != State::Unseen) return;
    states[index] = State::Open;
    path.emplace_back(index, values_read(graph.nodes[index]));
  };

  std::vector<int> order;
  for (int root = 0; root < std::ssize(graph.nodes); ++root) {
    open(root);
    while (!path.empty()) {
      auto& [index, unvisited] = path.back();
      if (unvisited.empty()) {
        states[index] = State::Placed;
        order.push_back(index);
        path.pop_back();
        continue;
      }
      const auto producer = producers.find(unvisited.back());
      unvisited.pop_back();
      if (producer == producers.end() || producer->second == kGiven) continue;
      if (states[producer->second] == State::Open) {
        fail("{}: the graph has a cycle through value '{}'", graph.nodes[index].label(), producer->first);
      }
      open(producer->second);
    }
  }
  return order;
}

}  // namespace

Names values_read(const Node& node) {
  Names names;
  for (const std::string& input : node.inputs) {
    if (!input.empty()) names.emplace_back(input);
  }
  for (const auto& [key, region] : node.regions()) {
    const Producers local = find_producers(*region);
    const auto capture = [&](std::string_view name) {
      if (!local.contains(name)) names.push_back(name);
    };
    for (const Node& inner : region->nodes) {
      for (const std::string_view name : values_read(inner)) capture(name);
    }
    for (const Port& output : region->outputs) capture(output.name);
  }
  return names;
}

void order_nodes(Graph& graph) {
  std::vector<Node> ordered;
  ordered.reserve(graph.nodes.size());
  for (const int index : topological_order(graph)) ordered.push_back(std::move(graph.nodes[index]));
  graph.nodes = std::move(ordered);
}

void require_closed(const Graph& graph) {
  const Producers producers = find_producers(graph);
  for (const Node& node : graph.nodes) {
    for (const std::string_view name : values_read(node)) {
      if (!producers.contains(name)) fail("{}: value '{}' is not defined", node.label(), name);
    }
  }
  for (const Port& output : graph.outputs) {
    if (!producers.contains(output.name)) fail("output '{}' is not defined", output.name);
  }
}

}  // namespace fusewright
