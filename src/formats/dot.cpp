#include "formats/dot.h"

#include <fmt/format.h>

#include <unordered_map>

namespace fusewright {
namespace {

std::string in_quotes(std::string_view text) {
  std::string escaped = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') escaped += '\\';
    escaped += letter;
  }
  return escaped + '"';
}

}  // namespace

std::string write_dot(const Graph& graph) {
  std::string text = fmt::format("digraph {} {{\n", in_quotes(graph.about.graph_name));
  std::unordered_map<std::string_view, int> producers;
  int vertices = 0;
  const auto add = [&](std::string_view label, std::string_view shape, std::span<const std::string> reads) {
    text += fmt::format("  n{} [label={}, shape={}];\n", vertices, in_quotes(label), shape);
    for (const std::string& name : reads) {
      if (const auto producer = producers.find(name); producer != producers.end() && !name.empty())
        text += fmt::format("  n{} -> n{};\n", producer->second, vertices);
    }
    return vertices++;
  };
  for (const Port& input : graph.inputs) producers[input.name] = add(input.name, "ellipse", {});
  for (const Node& node : graph.nodes) {
    const int vertex = add(node.label(), "box", node.inputs);
    for (const std::string& output : node.outputs) producers[output] = vertex;
  }
  for (const Port& output : graph.outputs) add(output.name, "ellipse", {&output.name, 1});
  return text + "}\n";
}

}  // namespace fusewright
