#include "built_graph.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <cstring>

#include "arrays.h"
#include "base/check.h"
#include "formats/model_file.h"
#include "formats/onnx_writer.h"
#include "graph/element_type.h"
#include "graph/order.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace fusewright::python {
namespace {

using Names = std::vector<std::string>;
/// A name, ONNX's number for the element type, and for each axis a size or a name.
using InputRow = std::tuple<std::string, int64_t, std::vector<std::variant<int64_t, std::string>>>;
/// A domain, an op, inputs, outputs and attributes.
using NodeRow = std::tuple<std::string, std::string, Names, Names, nb::dict>;

Port to_port(const InputRow& row) {
  const auto& [name, type, axes] = row;
  std::vector<DeclaredAxis> shape;
  for (const auto& axis : axes) {
    const auto* const size = std::get_if<int64_t>(&axis);
    shape.push_back(size != nullptr ? DeclaredAxis{*size} : DeclaredAxis{std::nullopt, std::get<std::string>(axis)});
  }
  return {name, element_type(type), std::move(shape)};
}

Attribute to_attribute(nb::handle value) {
  if (nb::isinstance<nb::float_>(value)) return nb::cast<float>(value);
  if (nb::isinstance<nb::str>(value)) return nb::cast<std::string>(value);
  if (nb::isinstance<nb::int_>(value)) return nb::cast<int64_t>(value);
  if (Names names; nb::len(value) > 0 && nb::try_cast(value, names)) return names;
  return nb::cast<std::vector<int64_t>>(value);
}

Node to_node(const NodeRow& row) {
  const auto& [domain, op, inputs, outputs, attributes] = row;
  Node node{.domain = domain, .op = op, .inputs = inputs, .outputs = outputs};
  for (const auto& [key, value] : attributes) node.attributes.emplace(nb::cast<std::string>(key), to_attribute(value));
  return node;
}

Constant copied(DType type, const Shape& shape, const void* elements) {
  const Tensor tensor(type, shape);
  if (tensor.bytes() > 0) std::memcpy(tensor.data(), elements, tensor.bytes());
  return {.tensor = tensor, .in_graph = true};
}

/// The array has the constant's bits, under any type of the same width.
Constant to_constant(DType type, nb::handle array) {
  std::vector<nb::object> keep_alive;
  const Tensor bits = to_tensor(array, keep_alive);
  if (!bits.device().is_cpu()) fail("a constant must lie on the CPU");
  if (size_of(bits.type()) != size_of(type)) fail("an array of {} cannot hold {}", name_of(bits.type()), name_of(type));
  return copied(type, bits.shape(), bits.data());
}

void add_constant(Graph& graph, const std::string& name, const Constant& constant) {
  graph.constants.emplace(name, constant);
  graph.content.push_back({{DType::UInt8, {static_cast<int64_t>(constant.tensor.bytes())}, constant.tensor.data()}});
}

/// The arrays take the place of the variables of their names.
BuiltGraph of_job(std::string name, const nb::bytes& job, const std::map<std::string, nb::handle>& frozen) {
  Graph graph = read_model_bytes({job.c_str(), job.size()});
  if (!frozen.empty() && !graph.assigned_inputs.empty())
    fail("weights cannot be frozen, since the Job changes '{}'", graph.inputs[graph.assigned_inputs[0]].name);
  if (!frozen.empty()) {
    // Tables and caches go by the content, and a Job's own bytes differ each time that it is traced.
    const std::string translation = write_onnx(graph);
    graph.content = {copied(DType::UInt8, {std::ssize(translation)}, translation.data())};
  }
  for (const Port& input : graph.inputs) {
    if (frozen.contains(input.name)) add_constant(graph, input.name, to_constant(*input.type, frozen.at(input.name)));
  }
  std::erase_if(graph.inputs, [&](const Port& input) { return frozen.contains(input.name); });
  return {std::move(name), std::move(graph)};
}

void build(BuiltGraph* built, std::string name, const nb::list& inputs, const nb::list& nodes, const nb::list& outputs,
           const std::map<std::string, std::pair<int64_t, nb::handle>>& constants,
           const std::map<std::string, int>& opsets) {
  Graph graph{.opsets = {opsets.begin(), opsets.end()}};
  for (const nb::handle row : inputs) graph.inputs.push_back(to_port(nb::cast<InputRow>(row)));
  for (const nb::handle row : nodes) graph.nodes.push_back(to_node(nb::cast<NodeRow>(row)));
  for (const nb::handle output : outputs) graph.outputs.push_back({nb::cast<std::string>(output)});

  // What a file's bytes are to plans and caches, this listing and the constants are here.
  std::string listing = nb::repr(nb::make_tuple(inputs, nodes, outputs, opsets)).c_str();
  for (const auto& [label, typed_array] : constants) {
    const Constant constant = to_constant(element_type(typed_array.first), typed_array.second);
    const Tensor& tensor = constant.tensor;
    listing += fmt::format("\n{} {}[{}]", label, name_of(tensor.type()), fmt::join(tensor.shape(), ","));
    add_constant(graph, label, constant);
  }
  graph.content.insert(graph.content.begin(), copied(DType::UInt8, {std::ssize(listing)}, listing.data()));
  order_nodes(graph);
  require_closed(graph);
  new (built) BuiltGraph{std::move(name), std::move(graph)};
}

}  // namespace

void bind_built_graph(nb::module_& module) {
  nb::class_<BuiltGraph>(module, "Graph", "A model in ONNX's vocabulary, put together in memory.")
      .def("__init__", build, "name"_a, "inputs"_a, "nodes"_a, "outputs"_a, "constants"_a, "opsets"_a)
      .def_static("of_job", of_job, "name"_a, "job"_a, "frozen"_a);
}

}  // namespace fusewright::python
