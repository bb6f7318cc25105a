#include "formats/onnx_writer.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/check.h"
#include "base/number_formats.h"
#include "base/numbers.h"
#include "base/overloaded.h"
#include "formats/onnx_fields.h"
#include "graph/element_type.h"

namespace fusewright {
namespace onnx {
namespace {

/// A message that is being written. It only refers to weights, so that they are copied once however deep they lie.
class Message {
 public:
  Message& integer(uint32_t field, int64_t value) {
    varint((field << 3) | kVarint);
    return varint(value);
  }
  Message& real(uint32_t field, float value) {
    const auto bytes = std::bit_cast<std::array<char, sizeof value>>(value);
    varint((field << 3) | kFixed32);
    return append({bytes.data(), bytes.size()});
  }
  Message& text(uint32_t field, std::string_view value) { return begin(field, value.size()).append(value); }
  /// The constant must outlive the message.
  Message& elements(uint32_t field, const Constant& constant) {
    begin(field, constant.tensor.bytes());
    weights_.push_back({text_.size(), &constant});
    size_ += constant.tensor.bytes();
    return *this;
  }
  Message& message(uint32_t field, const Message& inner) {
    begin(field, inner.size_);
    for (const auto& [position, constant] : inner.weights_) weights_.push_back({text_.size() + position, constant});
    text_ += inner.text_;
    size_ += inner.size_;
    return *this;
  }

  std::string bytes() const {
    if (size_ > INT32_MAX) fail("{} bytes are more than one ONNX file holds", size_);
    std::string whole;
    whole.reserve(size_);
    size_t done = 0;
    for (const auto& [position, constant] : weights_) {
      whole.append(text_, done, position - done);
      whole.append(static_cast<const char*>(constant->tensor.data()), constant->tensor.bytes());
      constant->release_pages();
      done = position;
    }
    return std::move(whole.append(text_, done));
  }

 private:
  enum WireType : uint8_t { kVarint = 0, kBytes = 2, kFixed32 = 5 };
  struct Weights {
    size_t position;
    const Constant* constant;
  };

  Message& begin(uint32_t field, size_t bytes) { return varint((field << 3) | kBytes).varint(bytes); }
  Message& varint(uint64_t value) {
    do {
      const auto byte = static_cast<char>(value < 0x80 ? value : value | 0x80);
      append({&byte, 1});
    } while ((value >>= 7) != 0);
    return *this;
  }
  Message& append(std::string_view bytes) {
    text_ += bytes;
    size_ += bytes.size();
    return *this;
  }

  std::string text_;
  std::vector<Weights> weights_;
  size_t size_ = 0;
};

/// Lays elements of less than a byte end to end.
std::string packed(const Tensor& tensor) {
  const int bits = bits_of(tensor.type());
  std::string bytes(ceil_div(tensor.elements() * bits, 8), 0);
  for (size_t position = 0; const uint8_t element : tensor.as<const uint8_t>()) {
    for (int bit = 0; bit < bits; ++bit, ++position)
      bytes[position / 8] = static_cast<char>(bytes[position / 8] | (((element >> bit) & 1) << (position % 8)));
  }
  return bytes;
}

Message write_tensor(std::string_view name, const Constant& constant) {
  const Tensor& tensor = constant.tensor;
  Message message;
  for (const int64_t size : tensor.shape()) message.integer(kDims, size);
  message.integer(kDataType, onnx_number(tensor.type())).text(kName, name);
  return bits_of(tensor.type()) < 8 ? message.text(kRawData, packed(tensor)) : message.elements(kRawData, constant);
}

Message write_type(const Port& port) {
  Message tensor;
  tensor.integer(TensorTypeProto::kElementType, onnx_number(port.type.value()));
  if (port.shape) {
    Message shape;
    for (const auto& [size, name] : *port.shape) {
      Message dim;
      if (size) dim.integer(DimProto::kValue, *size);
      if (!size && !name.empty()) dim.text(DimProto::kParam, name);
      shape.message(ShapeProto::kDim, dim);
    }
    tensor.message(TensorTypeProto::kShape, shape);
  }
  Message type = Message().message(TypeProto::kTensor, tensor);
  const auto wrap = [&type](uint32_t field) {
    type = Message().message(field, Message().message(WrapperTypeProto::kElementType, type));
  };
  if (port.is_sequence) wrap(TypeProto::kSequence);
  if (port.is_optional) wrap(TypeProto::kOptional);
  return type;
}

Message write_port(const Port& port) {
  Message info = Message().text(ValueInfoProto::kName, port.name);
  return port.type ? info.message(ValueInfoProto::kType, write_type(port)) : info;
}

Message write_graph(const Graph& graph);

Message write_attribute(std::string_view name, const Attribute& attribute) {
  using Field = AttributeProto;
  Message message = Message().text(Field::kName, name);
  const auto of = [&](AttributeType type) -> Message& {
    return message.integer(Field::kType, static_cast<int64_t>(type));
  };
  std::visit(
      Overloaded{
          [&](int64_t value) { of(AttributeType::Int).integer(Field::kInt, value); },
          [&](float value) { of(AttributeType::Float).real(Field::kFloat, value); },
          [&](const std::string& value) { of(AttributeType::String).text(Field::kString, value); },
          [&](const Constant& value) { of(AttributeType::Tensor).message(Field::kTensor, write_tensor("", value)); },
          [&](const Port& value) { of(AttributeType::Type).message(Field::kTypeProto, write_type(value)); },
          [&](const std::shared_ptr<const Graph>& region) {
            of(AttributeType::Graph).message(Field::kGraph, write_graph(*region));
          },
          [&](const std::vector<int64_t>& values) {
            of(AttributeType::Ints);
            for (const int64_t value : values) message.integer(Field::kInts, value);
          },
          [&](const std::vector<float>& values) {
            of(AttributeType::Floats);
            for (const float value : values) message.real(Field::kFloats, value);
          },
          [&](const std::vector<std::string>& values) {
            of(AttributeType::Strings);
            for (const std::string& value : values) message.text(Field::kStrings, value);
          }},
      attribute);
  return message;
}

Message write_node(const Node& node) {
  Message message;
  for (const std::string& input : node.inputs) message.text(NodeProto::kInput, input);
  for (const std::string& output : node.outputs) message.text(NodeProto::kOutput, output);
  message.text(NodeProto::kName, node.name).text(NodeProto::kOp, node.op).text(NodeProto::kDomain, node.domain);
  for (const auto& [name, attribute] : node.attributes)
    message.message(NodeProto::kAttribute, write_attribute(name, attribute));
  return message;
}

Message write_graph(const Graph& graph) {
  Message message;
  for (const Node& node : graph.nodes) message.message(GraphProto::kNode, write_node(node));
  message.text(GraphProto::kName, graph.about.graph_name.empty() ? "graph" : graph.about.graph_name);
  for (const auto& [name, constant] : graph.constants)
    message.message(GraphProto::kInitializer, write_tensor(name, constant));
  for (const Port& input : graph.inputs) message.message(GraphProto::kInput, write_port(input));
  for (const Port& output : graph.outputs) message.message(GraphProto::kOutput, write_port(output));
  return message;
}

int64_t ir_version(const Graph& graph) {
  constexpr int64_t kOldest = 8;
  constexpr std::array kFirstOpsetOfEachLater{19, 21, 23, 24, 25};
  const auto opset = graph.opsets.find("");
  if (opset == graph.opsets.end()) return kOldest;
  return kOldest + std::ranges::count_if(kFirstOpsetOfEachLater, [&](int first) { return first <= opset->second; });
}

}  // namespace
}  // namespace onnx

std::string write_onnx(const Graph& graph) {
  using namespace onnx;
  Message model;
  model.integer(ModelProto::kIrVersion, ir_version(graph)).text(ModelProto::kProducer, "fusewright");
  for (const auto& [domain, version] : graph.opsets) {
    model.message(ModelProto::kOpsetImport,
                  Message().text(OpsetProto::kDomain, domain).integer(OpsetProto::kVersion, version));
  }
  return model.message(ModelProto::kGraph, write_graph(graph)).bytes();
}

}  // namespace fusewright
