#include "formats/draft.h"

#include <algorithm>
#include <numeric>

#include "base/check.h"
#include "graph/element_type.h"
#include "primitives/elements.h"

namespace fusewright::drafting {
namespace {

std::optional<Shape> broadcast(Shape a, Shape b) {
  if (a.size() < b.size()) std::swap(a, b);
  b.insert(b.begin(), a.size() - b.size(), 1);
  for (size_t axis = 0; axis < a.size(); ++axis) {
    if (a[axis] == 1) a[axis] = b[axis];
    if (b[axis] != 1 && b[axis] != a[axis]) return std::nullopt;
  }
  return a;
}

std::optional<Shape> broadcast(const std::vector<Value>& operands) {
  Shape shape;
  for (const Value& operand : operands) {
    if (!operand.shape) return std::nullopt;
    const std::optional<Shape> wider = broadcast(shape, *operand.shape);
    if (!wider)
      fail("shapes [{}] and [{}] cannot be broadcast together", fmt::join(shape, ","), fmt::join(*operand.shape, ","));
    shape = *wider;
  }
  return shape;
}

Value slice(const Value& x, const Shape& starts, const Shape& shape) {
  if (x.shape == shape) return x;
  Shape ends = starts;
  std::ranges::transform(ends, shape, ends.begin(), std::plus());
  return x.draft->add("Slice", {x, x.draft->integers(starts), x.draft->integers(ends)}, x.type, shape);
}

}  // namespace

void Draft::begin(std::string tensor) {
  tensor_ = std::move(tensor);
  first_node_ = graph_.nodes.size();
}

std::string Draft::new_name() { return fmt::format("{:.100}#{}", tensor_, names_++); }

Value Draft::add(std::string op, const std::vector<Value>& inputs, DType type, std::optional<Shape> shape,
                 Attributes attributes) {
  Node node{.op = std::move(op), .outputs = {new_name()}, .attributes = std::move(attributes)};
  for (const Value& input : inputs) node.inputs.push_back(input.name);
  return {this, graph_.nodes.emplace_back(std::move(node)).outputs[0], type, std::move(shape)};
}

Value Draft::constant(Tensor tensor) {
  Value value{this, new_name(), tensor.type(), tensor.shape()};
  graph_.constants.emplace(value.name, Constant{.tensor = std::move(tensor), .in_graph = true});
  return value;
}

Value Draft::scalar(DType type, double number) { return constant(prim::tensor_of<double>(type, {}, {&number, 1})); }

Value Draft::integers(const std::vector<int64_t>& numbers) {
  return constant(prim::tensor_of<int64_t>(DType::Int64, {std::ssize(numbers)}, numbers));
}

Value Draft::named(Value value, std::string name) {
  if (graph_.nodes.size() == first_node_ || graph_.nodes.back().outputs[0] != value.name)
    add("Identity", {value}, value.type);
  value.name = graph_.nodes.back().outputs[0] = std::move(name);
  return value;
}

Port port_of(const Value& value) {
  Port port{value.name, value.type, std::vector<DeclaredAxis>()};
  for (const int64_t size : *value.shape) port.shape->push_back({size});
  return port;
}

Value map(std::string op, const std::vector<Value>& operands, Draft::Attributes attributes) {
  const Value& last = operands.back();
  return last.draft->add(std::move(op), operands, last.type, broadcast(operands), std::move(attributes));
}

Value test(std::string op, const std::vector<Value>& operands) {
  return operands[0].draft->add(std::move(op), operands, DType::Bool, broadcast(operands));
}

Value cast(const Value& x, DType type) {
  return x.type == type ? x : x.draft->add("Cast", {x}, type, x.shape, {{"to", onnx_number(type)}});
}

Value bitcast(const Value& x, DType type) {
  return x.draft->add("BitCast", {x}, type, x.shape, {{"to", onnx_number(type)}});
}

Value reshape(const Value& x, const Shape& shape) {
  if (x.shape == shape) return x;
  if (x.shape && count_elements(*x.shape) != count_elements(shape))
    fail("cannot reshape [{}] to [{}]", fmt::join(*x.shape, ","), fmt::join(shape, ","));
  Draft::Attributes attributes;
  if (count_elements(shape) == 0) attributes.emplace("allowzero", int64_t{1});
  return x.draft->add("Reshape", {x, x.draft->integers(shape)}, x.type, shape, std::move(attributes));
}

Shape with_end(const Value& x, int64_t count, const Shape& sizes) {
  Shape shape(x.shape->begin(), x.shape->end() - count);
  shape.insert(shape.end(), sizes.begin(), sizes.end());
  return shape;
}

Value reshape_end(const Value& x, int64_t count, const Shape& sizes) { return reshape(x, with_end(x, count, sizes)); }

Value transpose_end(const Value& x, const std::vector<int64_t>& order) {
  const int64_t first = x.rank() - std::ssize(order);
  std::vector<int64_t> axes(first);
  std::iota(axes.begin(), axes.end(), 0);
  Shape sizes;
  for (const int64_t axis : order) sizes.push_back(x.size(axes.emplace_back(first + axis)));
  return x.draft->add("Transpose", {x}, x.type, with_end(x, std::ssize(order), sizes), {{"perm", axes}});
}

Value slice_end(const Value& x, int64_t first, int64_t count) {
  Shape starts(x.rank());
  starts.back() = first;
  return slice(x, starts, with_end(x, 1, {count}));
}

Value resize(const Value& x, const Shape& shape) {
  Shape kept = shape;
  std::vector<int64_t> pads(shape.size());
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    kept[axis] = std::min(shape[axis], x.size(axis));
    pads.push_back(shape[axis] - kept[axis]);
  }
  const Value cropped = slice(x, Shape(x.rank()), kept);
  return kept == shape ? cropped : x.draft->add("Pad", {cropped, x.draft->integers(pads)}, x.type, shape);
}

bool can_conform(const Value& x, const Shape& shape) {
  return !x.shape || count_elements(*x.shape) == count_elements(shape) || broadcast(*x.shape, shape) == shape;
}

Value conform(const Value& x, DType type, const Shape& shape) {
  if (!can_conform(x, shape))
    fail("a value of shape [{}] is declared as [{}]", fmt::join(*x.shape, ","), fmt::join(shape, ","));
  const Value typed = cast(x, type);
  if (!x.shape || count_elements(*x.shape) == count_elements(shape)) return reshape(typed, shape);
  return x.draft->add("Expand", {typed, x.draft->integers(shape)}, type, shape);
}

}  // namespace fusewright::drafting
