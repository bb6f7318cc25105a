#include "check/output_parts.h"

#include "check/measures.h"
#include "primitives/elements.h"

namespace fusewright::checking {
namespace {

bool rounds(const Node& node) { return node.is_one_of({"Cast", "QuantizeLinear", "DequantizeLinear"}); }

bool only_moves(const Wiring& wiring, const Node& node) {
  const auto is_data = [&](const std::string& name) { return !name.empty() && wiring.is_data(name); };
  if (node.is_one_of({"Concat"})) return std::ranges::all_of(node.inputs, is_data);
  return (rounds(node) || node.is_one_of({"Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten", "Identity"})) &&
         std::ranges::none_of(std::span(node.inputs).subspan(1), is_data);
}

/// A tensor like the output, in which each element is the number of its part.
Tensor part_numbers(const Wiring& wiring, const Piece& assembly, const std::map<std::string, Shape>& shapes,
                    Values values) {
  for (int32_t number = 0; const std::string& name : assembly.inputs) {
    if (!wiring.is_data(name)) continue;
    const Tensor part(DType::Int32, shapes.at(name));
    std::ranges::fill(part.as<int32_t>(), number++);
    values[name] = part;
  }
  Graph graph = wiring.cut(assembly, values);
  for (Node& node : graph.nodes) {
    if (rounds(node) && wiring.is_data(node.outputs[0]))
      node = {node.name, "", "Identity", {node.inputs[0]}, node.outputs};
  }
  return std::get<Tensor>(Runner(std::move(graph), Setup().on_cpu("reference")).run(values).at(assembly.outputs[0]));
}

}  // namespace

std::optional<Piece> assembly_of(const Wiring& wiring, const std::string& output) {
  Piece piece = wiring.piece({output}, [&](std::string_view name) {
    const int producer = wiring.producer(name);
    if (producer == Wiring::kNone) return wiring.is_data(name);
    const Node& node = wiring.node(producer);
    return wiring.is_data(name) ? !only_moves(wiring, node) : reads_shape(node) && wiring.is_data(node.inputs[0]);
  });
  const auto concatenates = [&](int node) { return wiring.node(node).op == "Concat"; };
  return std::ranges::any_of(wiring.data_nodes(piece), concatenates) ? std::optional(std::move(piece)) : std::nullopt;
}

double worst_part_error(const Wiring& wiring, const Piece& assembly, const std::map<std::string, Shape>& shapes,
                        Values sizes, const Tensor& mine, const Tensor& golden) {
  const Tensor numbers = part_numbers(wiring, assembly, shapes, std::move(sizes));
  const auto parts_of = [&](const Tensor& whole) {
    std::vector<std::vector<double>> elements(assembly.inputs.size());
    for (size_t index = 0; const double element : prim::elements_of<double>(whole))
      elements[numbers.as<int32_t>()[index++]].push_back(element);
    std::vector<Tensor> parts;
    parts.reserve(elements.size());
    for (const std::vector<double>& part : elements)
      parts.push_back(prim::tensor_of<double>(DType::Float64, {std::ssize(part)}, part));
    return parts;
  };
  return error_of(parts_of(mine), parts_of(golden));
}

}  // namespace fusewright::checking
