#include "formats/onnx.h"

#include <algorithm>
#include <limits>
#include <tuple>
#include <unordered_map>

#include "base/check.h"
#include "formats/onnx_fields.h"
#include "formats/onnx_tensor.h"
#include "formats/onnx_wire.h"
#include "graph/element_type.h"
#include "graph/order.h"

namespace fusewright {
namespace onnx {
namespace {

constexpr int kMaxNesting = 32;
/// Inlined function bodies may add up to this many bytes, and this many times the model's size.
constexpr size_t kInliningAllowance = size_t{32} << 20;
constexpr size_t kInliningFactor = 8;
/// Before this version every initializer had to be listed as an input, and none could be fed.
constexpr int64_t kFirstIrWithOptionalInputs = 4;

using Attributes = decltype(Node::attributes);

std::string read_domain(std::string_view message, uint32_t number) {
  const std::string_view domain = find_bytes(message, number);
  return domain == "ai.onnx" ? "" : std::string(domain);
}

std::vector<DeclaredAxis> read_declared_shape(std::string_view shape) {
  std::vector<DeclaredAxis> axes;
  for (const std::string_view dim : find_all(shape, ShapeProto::kDim)) {
    DeclaredAxis& axis = axes.emplace_back();
    axis.name = find_bytes(dim, DimProto::kParam);
    // Some exporters write -1 for a free axis.
    const std::optional<Field> size = find_field(dim, DimProto::kValue);
    if (size && size->integer() >= 0) axis.size = size->integer();
  }
  return axes;
}

/// Where a node stands: how deep in regions and calls, and in the body of which call, if any.
struct Scope {
  struct Call {
    std::string prefix;  ///< Keeps the body's own names apart from all others.
    std::map<std::string_view, std::string> arguments;
    /// An `AttributeProto` that is passed to it, and the call whose names that uses.
    struct Passed {
      std::string_view message;
      const Call* origin;
    };
    std::map<std::string_view, Passed> attributes;
  };
  int depth = 0;
  const Call* call = nullptr;

  Scope nested(const Call* inner) const {
    if (depth == kMaxNesting) fail("regions and function calls are nested more than {} deep", kMaxNesting);
    return {depth + 1, inner};
  }

  std::string value(std::string_view name) const {
    if (call == nullptr || name.empty()) return std::string(name);
    const auto argument = call->arguments.find(name);
    return argument != call->arguments.end() ? argument->second : call->prefix + std::string(name);
  }
};

/// A `TypeProto`. With `required`, it must be a tensor, a sequence of tensors, or an optional one of these.
Port read_type(std::string_view type, bool required) {
  Port port;
  const auto unwrap = [&type](uint32_t number) {
    const std::optional<Field> wrapper = find_field(type, number);
    if (wrapper) type = find_bytes(wrapper->bytes(), WrapperTypeProto::kElementType);
    return wrapper.has_value();
  };
  port.is_optional = unwrap(TypeProto::kOptional);
  port.is_sequence = unwrap(TypeProto::kSequence);
  const std::string_view tensor = find_bytes(type, TypeProto::kTensor);
  if (required && tensor.empty()) fail("it is not declared as a tensor, a sequence of tensors or an optional");
  const int64_t number = find_integer(tensor, TensorTypeProto::kElementType);
  port.type = required ? element_type(number) : find_element_type(number);
  if (const std::optional<Field> shape = find_field(tensor, TensorTypeProto::kShape)) {
    port.shape = read_declared_shape(shape->bytes());
  }
  return port;
}

Port read_port(std::string_view info, const Scope& scope, bool needs_type) {
  const std::string name = scope.value(find_bytes(info, ValueInfoProto::kName));
  Port port = in_context([&] { return fmt::format("{} '{}'", needs_type ? "input" : "value", name); },
                         [&] { return read_type(find_bytes(info, ValueInfoProto::kType), needs_type); });
  port.name = name;
  return port;
}

ModelDescription read_description(std::string_view model, std::string_view graph) {
  return {.producer = std::string(find_bytes(model, ModelProto::kProducer)),
          .graph_name = std::string(find_bytes(graph, GraphProto::kName)),
          .graph_description = std::string(find_bytes(graph, GraphProto::kDescription)),
          .domain = std::string(find_bytes(model, ModelProto::kDomain)),
          .description = std::string(find_bytes(model, ModelProto::kDescription)),
          .version = find_integer(model, ModelProto::kVersion)};
}

class ModelReader {
 public:
  explicit ModelReader(TensorReader tensors)
      : model_(tensors.model()),
        tensors_(std::move(tensors)),
        inlining_budget_(kInliningAllowance + kInliningFactor * model_.size()) {}

  Graph read() {
    if (model_.empty()) fail("the file is empty");
    if (model_.starts_with("version https://git-lfs")) {
      fail("this is a Git LFS pointer, not the model; fetch the model with 'git lfs pull'");
    }
    const std::optional<Field> main = find_field(model_, ModelProto::kGraph);
    if (!main) fail("the file is truncated or is not an ONNX model: it has no graph");
    read_opsets(model_, ModelProto::kOpsetImport);
    if (opsets_.empty()) fail("the file is truncated or is not an ONNX model: it imports no opset");
    for (const std::string_view function : find_all(model_, ModelProto::kFunction)) {
      functions_[{read_domain(function, FunctionProto::kDomain), find_bytes(function, FunctionProto::kName),
                  find_bytes(function, FunctionProto::kOverload)}] = function;
      read_opsets(function, FunctionProto::kOpsetImport);
    }

    Graph graph = read_graph(main->bytes(), {});
    if (graph.outputs.empty()) fail("the graph has no outputs");
    require_closed(graph);
    if (find_integer(model_, ModelProto::kIrVersion) < kFirstIrWithOptionalInputs) {
      std::erase_if(graph.inputs, [&graph](const Port& input) { return graph.constants.contains(input.name); });
    }
    for (const std::string_view entry : find_all(model_, ModelProto::kMetadata))
      graph.metadata.insert(read_entry(entry));
    graph.about = read_description(model_, main->bytes());
    graph.opsets = opsets_;
    tensors_.record_content(graph);
    return graph;
  }

 private:
  /// The first import of a domain counts: ONNX requires a function's ops to mean the same in the model's opset.
  void read_opsets(std::string_view message, uint32_t number) {
    for (const std::string_view opset : find_all(message, number)) {
      const int64_t version = find_integer(opset, OpsetProto::kVersion);
      if (version < 0 || version > std::numeric_limits<int>::max()) fail("opset version {} is not valid", version);
      opsets_.emplace(read_domain(opset, OpsetProto::kDomain), static_cast<int>(version));
    }
  }

  Graph read_graph(std::string_view message, const Scope& scope) {
    Graph graph;
    for (const std::string_view input : find_all(message, GraphProto::kInput)) {
      graph.inputs.push_back(read_port(input, scope, /*needs_type=*/scope.depth == 0));
    }
    for (const std::string_view output : find_all(message, GraphProto::kOutput)) {
      graph.outputs.push_back(read_port(output, scope, /*needs_type=*/false));
    }
    for (const bool sparse : {false, true}) {
      for (const std::string_view tensor : find_all(message, sparse ? GraphProto::kSparse : GraphProto::kInitializer)) {
        const std::string name = scope.value(sparse ? TensorReader::sparse_name(tensor) : TensorReader::name(tensor));
        const auto label = [&name] { return "initializer '" + name + "'"; };
        const auto read = [&] { return sparse ? tensors_.read_sparse(tensor) : tensors_.read(tensor); };
        if (!graph.constants.emplace(name, in_context(label, read)).second) fail("{} is defined twice", label());
      }
    }
    for (const std::string_view node : find_all(message, GraphProto::kNode)) read_node(node, scope, graph);
    order_nodes(graph);
    return graph;
  }

  std::vector<std::string> read_names(std::string_view node, uint32_t number, const Scope& scope) {
    std::vector<std::string> names;
    for (const std::string_view name : find_all(node, number)) {
      // A function's body may repeat a long name of its caller's any number of times.
      const size_t size = names.emplace_back(scope.value(name)).size();
      if (scope.call != nullptr) charge_inlining(size);
    }
    return names;
  }

  void read_node(std::string_view message, const Scope& scope, Graph& graph) {
    Node node{std::string(find_bytes(message, NodeProto::kName)), read_domain(message, NodeProto::kDomain),
              std::string(find_bytes(message, NodeProto::kOp))};
    if (scope.call != nullptr && !node.name.empty()) node.name = scope.call->prefix + node.name;
    node.inputs = read_names(message, NodeProto::kInput, scope);
    node.outputs = read_names(message, NodeProto::kOutput, scope);

    const auto label = [&node] { return node.label(); };
    const auto function = functions_.find({node.domain, node.op, find_bytes(message, NodeProto::kOverload)});
    if (function == functions_.end()) {
      node.namesakes = nodes_by_label_[node.label()]++;
      node.attributes = in_context(label, [&] { return read_attributes(message, scope); });
      graph.nodes.push_back(std::move(node));
    } else {
      in_context(label, [&] { inline_call(node, message, function->second, scope, graph); });
    }
  }

  void charge_inlining(size_t bytes) {
    if (bytes > inlining_budget_) fail("the model's functions expand to too many nodes");
    inlining_budget_ -= bytes;
  }

  void inline_call(const Node& node, std::string_view message, std::string_view function, const Scope& outer,
                   Graph& graph) {
    charge_inlining(function.size());
    const std::vector<std::string_view> parameters = find_all(function, FunctionProto::kInput);
    const std::vector<std::string_view> results = find_all(function, FunctionProto::kOutput);
    if (node.inputs.size() > parameters.size() || node.outputs.size() > results.size()) {
      fail("the function has only {} inputs and {} outputs", parameters.size(), results.size());
    }

    Scope::Call call{fmt::format("{}#{}/", node.op, ++calls_)};
    const Scope scope = outer.nested(&call);
    const auto pass = [&call](std::string_view attribute, std::optional<Scope::Call::Passed> value) {
      if (value) call.attributes.emplace(find_bytes(attribute, AttributeProto::kName), *value);
    };
    for (const std::string_view given : find_all(message, NodeProto::kAttribute)) pass(given, resolve(given, outer));
    for (const std::string_view fallback : find_all(function, FunctionProto::kDefault))
      pass(fallback, {{fallback, &call}});
    for (size_t i = 0; i < parameters.size(); ++i) {
      call.arguments[parameters[i]] = i < node.inputs.size() ? node.inputs[i] : "";
    }
    for (const std::string_view inner : find_all(function, FunctionProto::kNode)) read_node(inner, scope, graph);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      graph.nodes.push_back({.op = "Identity", .inputs = {scope.value(results[i])}, .outputs = {node.outputs[i]}});
    }
  }

  Attributes read_attributes(std::string_view node, const Scope& scope) {
    Attributes attributes;
    for (const std::string_view attribute : find_all(node, NodeProto::kAttribute)) {
      const std::string name(find_bytes(attribute, AttributeProto::kName));
      const auto label = [&name] { return "attribute '" + name + "'"; };
      std::optional<Attribute> value = in_context(label, [&]() -> std::optional<Attribute> {
        const std::optional<Scope::Call::Passed> given = resolve(attribute, scope);
        if (!given) return std::nullopt;
        if (given->message.data() != attribute.data()) charge_inlining(given->message.size());
        return read_attribute(given->message, {scope.depth, given->origin});
      });
      if (value && !attributes.emplace(name, std::move(*value)).second) fail("{} is given twice", label());
    }
    return attributes;
  }

  /// The attribute itself or, if it refers to one of a function's, what the call being inlined gives for that.
  static std::optional<Scope::Call::Passed> resolve(std::string_view attribute, const Scope& scope) {
    const std::string_view name = find_bytes(attribute, AttributeProto::kReference);
    if (name.empty()) return {{attribute, scope.call}};
    if (scope.call == nullptr) fail("it refers to '{}' outside a function", name);
    const auto passed = scope.call->attributes.find(name);
    return passed == scope.call->attributes.end() ? std::nullopt : std::optional(passed->second);
  }

  Attribute read_attribute(std::string_view message, const Scope& scope) {
    const int64_t type = find_integer(message, AttributeProto::kType);
    switch (AttributeType{type}) {
      case AttributeType::Float: {
        const std::optional<Field> value = find_field(message, AttributeProto::kFloat);
        return value ? value->real() : 0.0F;
      }
      case AttributeType::Int:
        return find_integer(message, AttributeProto::kInt);
      case AttributeType::String:
        return std::string(find_bytes(message, AttributeProto::kString));
      case AttributeType::Tensor:
        return tensors_.read(find_bytes(message, AttributeProto::kTensor));
      case AttributeType::Sparse:
        return tensors_.read_sparse(find_bytes(message, AttributeProto::kSparse));
      case AttributeType::Graph:
        return std::make_shared<const Graph>(
            read_graph(find_bytes(message, AttributeProto::kGraph), scope.nested(scope.call)));
      case AttributeType::Type:
        return read_type(find_bytes(message, AttributeProto::kTypeProto), /*required=*/true);
      case AttributeType::Floats:
        return find_numbers<float>(message, AttributeProto::kFloats);
      case AttributeType::Ints:
        return find_numbers<int64_t>(message, AttributeProto::kInts);
      case AttributeType::Strings: {
        const std::vector<std::string_view> strings = find_all(message, AttributeProto::kStrings);
        return std::vector<std::string>(strings.begin(), strings.end());
      }
    }
    fail_unsupported(
        "attribute type {} is not supported; only numbers, strings, lists of these, a tensor, type or graph are", type);
  }

  std::string_view model_;
  TensorReader tensors_;
  decltype(Graph::opsets) opsets_;
  /// `FunctionProto`s by domain, name and overload.
  std::map<std::tuple<std::string, std::string_view, std::string_view>, std::string_view> functions_;
  size_t inlining_budget_;
  int calls_ = 0;
  std::unordered_map<std::string, int> nodes_by_label_;
};

}  // namespace
}  // namespace onnx

Graph read_onnx_file(const std::shared_ptr<const MappedFile>& file) {
  return onnx::ModelReader({onnx::Storage::of(file), file->path()}).read();
}

Graph read_onnx_bytes(std::string bytes, ExternalData external) {
  return onnx::ModelReader({onnx::Storage::of(std::move(bytes)), std::move(external)}).read();
}

}  // namespace fusewright
