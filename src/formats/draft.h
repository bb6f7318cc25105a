#pragma once

#include "graph/graph.h"

/// Writes graphs in ONNX's vocabulary, for the readers of other formats.
namespace fusewright::drafting {

class Draft;

/// A value of the graph that is being written.
struct Value {
  Draft* draft;
  std::string name;
  DType type;
  /// Known for operands and for what is made of them element-wise. The rest is left to the ops' own rules.
  std::optional<Shape> shape;

  int64_t rank() const { return std::ssize(shape.value()); }
  /// A negative axis counts from the end.
  int64_t size(int64_t axis) const { return shape.value().at(axis < 0 ? axis + rank() : axis); }
};

/// Appends ONNX nodes to a graph.
class Draft {
 public:
  static constexpr int kOpset = 18;
  using Attributes = decltype(Node::attributes);

  explicit Draft(Graph& graph) : graph_(graph) {}

  /// Later values are named after this tensor, and earlier ones keep their names.
  void begin(std::string tensor);
  Value add(std::string op, const std::vector<Value>& inputs, DType type, std::optional<Shape> shape = {},
            Attributes attributes = {});
  Value constant(Tensor tensor);
  Value scalar(DType type, double number);
  Value integers(const std::vector<int64_t>& numbers);
  /// The same value under that name.
  Value named(Value value, std::string name);

 private:
  std::string new_name();

  Graph& graph_;
  std::string tensor_;
  size_t first_node_ = 0;
  int64_t names_ = 0;
};

/// The shape must be known.
Port port_of(const Value& value);

/// An element-wise op, which gives the type of its last operand.
Value map(std::string op, const std::vector<Value>& operands, Draft::Attributes attributes = {});
/// One that gives bool.
Value test(std::string op, const std::vector<Value>& operands);
inline Value where(const Value& condition, const Value& a, const Value& b) { return map("Where", {condition, a, b}); }
inline Value like(const Value& x, double number) { return x.draft->scalar(x.type, number); }
Value cast(const Value& x, DType type);
Value bitcast(const Value& x, DType type);

/// x's shape with the last `count` sizes replaced.
Shape with_end(const Value& x, int64_t count, const Shape& sizes);
Value reshape(const Value& x, const Shape& shape);
/// Replaces the last `count` axes by others with as many elements.
Value reshape_end(const Value& x, int64_t count, const Shape& sizes);
/// Permutes the last axes, which `order` numbers from zero.
Value transpose_end(const Value& x, const std::vector<int64_t>& order);
/// `count` elements of the last axis, from `first` on.
Value slice_end(const Value& x, int64_t first, int64_t count);
/// Crops the end of each axis, or pads it with zeros.
Value resize(const Value& x, const Shape& shape);
/// Whether x has as many elements as the shape, or broadcasts to it.
bool can_conform(const Value& x, const Shape& shape);
Value conform(const Value& x, DType type, const Shape& shape);

}  // namespace fusewright::drafting
