#include "formats/oneflow/operator.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/check.h"
#include "base/numbers.h"
#include "base/text.h"

namespace fusewright::oneflow {
namespace {

constexpr auto kAddend = "_add_to_output";
constexpr size_t kMostAxes = 32;

enum AttributeField : uint8_t { kInt32 = 1, kInt64, kBool, kFloat, kDouble, kString, kShape, kType, kInt32s, kInt64s };

const Translation* find_translation(std::string_view name) {
  static const auto by_name = [] {
    std::map<std::string_view, const Translation*> translations;
    for (const std::span<const Translation> family : {arithmetic_ops(), layer_ops(), movement_ops(), update_ops()}) {
      for (const Translation& translation : family) {
        for (const std::string_view own : split(translation.names, " ")) translations.emplace(own, &translation);
      }
    }
    return translations;
  }();
  const auto found = by_name.find(name);
  return found == by_name.end() ? nullptr : found->second;
}

}  // namespace

std::map<std::string, std::string_view> read_map(std::string_view message, uint32_t number) {
  std::map<std::string, std::string_view> entries;
  for (const std::string_view entry : onnx::find_all(message, number))
    entries[std::string(onnx::find_bytes(entry, 1))] = onnx::find_bytes(entry, 2);
  return entries;
}

std::optional<double> read_double(std::string_view message, uint32_t number) {
  const std::optional<onnx::Field> field = onnx::find_field(message, number);
  if (!field) return std::nullopt;
  if (field->encoding() != onnx::Encoding::Fixed64) return field->real();
  double value = 0;
  std::memcpy(&value, field->numbers(onnx::Encoding::Fixed64).data(), sizeof value);
  return value;
}

Shape read_shape(std::string_view message) {
  const Shape shape = onnx::find_numbers<int64_t>(message, 1);
  if (shape.size() > kMostAxes) fail("a shape has {} axes", shape.size());
  count_elements(shape);
  return shape;
}

DType read_type(int64_t number) {
  static const std::map<int64_t, DType> kTypes{
      {1, DType::Int8},    {2, DType::Float32}, {3, DType::Float64}, {4, DType::Int8},      {5, DType::Int32},
      {6, DType::Int64},   {7, DType::UInt8},   {9, DType::Float16}, {11, DType::BFloat16}, {12, DType::Bool},
      {13, DType::UInt16}, {14, DType::UInt32}, {15, DType::UInt64}, {17, DType::Int16}};
  if (!kTypes.contains(number)) fail_unsupported("data type {} is not supported", number);
  return kTypes.at(number);
}

Operator::Operator(std::string_view conf, Ports inputs, Ports outputs, Surroundings& job)
    : attributes_(read_map(conf, 4)), inputs_(std::move(inputs)), outputs_(std::move(outputs)), job_(job) {}

std::vector<Value> Operator::inputs(const std::string& port) {
  if (!has(port)) fail("input '{}' is missing", port);
  used_.insert(port);
  std::vector<Value> values;
  for (const std::string& tensor : inputs_.at(port))
    values.push_back(job_.look_up(tensor, fmt::format("{}_{}", port, values.size())));
  return values;
}

std::vector<Value> Operator::operands(size_t count) {
  std::vector<Value> values;
  for (const auto& [port, tensors] : inputs_) {
    if (port != kAddend) std::ranges::copy(inputs(port), std::back_inserter(values));
  }
  if (values.size() != count) fail("it takes {} inputs, but has {}", count, values.size());
  return values;
}

Value Operator::state(const std::string& port) {
  input(port);
  return job_.latest(inputs_.at(port)[0]);
}

Declared Operator::result() const {
  if (outputs_.empty()) fail("it has no output");
  return job_.declared(outputs_.rbegin()->second[0]);
}

void Operator::give(const std::string& port, const Value& value) {
  if (!wants(port)) return;
  std::vector<std::string>& tensors = outputs_.at(port);
  job_.define(tensors[0], value);
  tensors.erase(tensors.begin());
  if (tensors.empty()) outputs_.erase(port);
}

void Operator::finish(Value value) {
  if (has(kAddend)) value = reshape(value, result().shape) + input(kAddend);
  if (outputs_.size() == 1) give(std::string(outputs_.begin()->first), value);
  if (!outputs_.empty()) fail_unsupported("output '{}' is not supported", outputs_.begin()->first);
  for (const auto& [port, tensors] : inputs_) {
    if (!used_.contains(port)) fail_unsupported("input '{}' is not supported", port);
  }
}

double Operator::number(const std::string& name, std::optional<double> fallback) const {
  if (const auto found = attributes_.find(name); found != attributes_.end()) {
    for (const uint32_t field : {kFloat, kDouble}) {
      if (const std::optional<double> real = read_double(found->second, field)) return *real;
    }
    fallback.reset();
  }
  return fallback ? *fallback : static_cast<double>(integer(name));
}

int64_t Operator::integer(const std::string& name, std::optional<int64_t> fallback) const {
  const auto found = attributes_.find(name);
  if (found == attributes_.end() && fallback) return *fallback;
  if (found == attributes_.end()) fail("attribute '{}' is missing", name);
  for (const uint32_t number : {kInt32, kInt64, kBool}) {
    if (const std::optional<onnx::Field> field = onnx::find_field(found->second, number)) return field->integer();
  }
  fail("attribute '{}' is not an integer", name);
}

std::string Operator::text(const std::string& name) const {
  return attributes_.contains(name) ? std::string(onnx::find_bytes(attributes_.at(name), kString)) : "";
}

Shape Operator::integers(const std::string& name) const {
  for (const uint32_t number : {kShape, kInt32s, kInt64s}) {
    if (attributes_.contains(name) && onnx::find_field(attributes_.at(name), number))
      return onnx::find_numbers<int64_t>(onnx::find_bytes(attributes_.at(name), number), 1);
  }
  return {};
}

void translate(std::string_view conf, const Ports& inputs, const Ports& outputs, Operator::Surroundings& job) {
  const std::string_view type = onnx::find_bytes(conf, 1);
  const Translation* const translation = find_translation(type);
  if (translation == nullptr) fail_unsupported("{} is not supported", type);
  Operator op(conf, inputs, outputs, job);
  try {
    op.finish(translation->translate(op, std::string(translation->onnx_op)));
  } catch (const std::out_of_range&) {
    fail("an input has too few axes, or an attribute too few numbers, for {}", type);
  }
}

Value reduce(const std::string& name, const Value& x, const Shape& axes) {
  if (axes.empty()) return x;
  Shape shape = *x.shape;
  for (const int64_t axis : axes) shape[checked_axis(axis, x.rank())] = 1;
  return x.draft->add(name, {x, x.draft->integers(axes)}, x.type, shape);
}

Value sum_to(const Value& x, const Shape& shape) {
  Shape axes = axis_range<int64_t>(0, x.rank());
  const int64_t added = x.rank() - std::ssize(shape);
  std::erase_if(axes, [&](int64_t axis) { return axis >= added && shape.at(axis - added) == x.size(axis); });
  return reshape(reduce("ReduceSum", x, axes), shape);
}

Value along(const Value& vector, const Value& x, int64_t axis) {
  Shape shape(x.rank() - checked_axis(axis, x.rank()), 1);
  shape[0] = count_elements(*vector.shape);
  return cast(reshape(vector, shape), x.type);
}

Value transpose(const Value& x, const Shape& order) {
  if (order == axis_range<int64_t>(0, x.rank())) return x;
  Shape shape;
  for (const int64_t axis : order) shape.push_back(x.size(checked_axis(axis, x.rank())));
  return x.draft->add("Transpose", {x}, x.type, shape, {{"perm", order}});
}

Value scatter_add(const Shape& shape, const Value& indices, const Value& updates, int64_t axis) {
  const Value zeros = conform(like(updates, 0), updates.type, shape);
  return updates.draft->add("ScatterElements", {zeros, conform(indices, DType::Int64, *updates.shape), updates},
                            updates.type, shape, {{"axis", axis}, {"reduction", std::string("add")}});
}

}  // namespace fusewright::oneflow
