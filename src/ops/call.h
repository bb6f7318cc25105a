#pragma once

#include <functional>
#include <initializer_list>
#include <utility>

#include "base/check.h"
#include "graph/graph.h"
#include "primitives/expressions.h"

namespace fusewright::ops {

using prim::ScalarOp;
using prim::Value;

/// One node while it is lowered: its operands, attributes and opset. It notes which of them the op asks for, so that
/// one that the op does not know is refused rather than ignored.
class Call {
 public:
  using RegionLowering = std::function<std::vector<Value>(const Graph&)>;

  /// `inputs` has an empty value for each omitted one.
  Call(prim::Builder& builder, const Node& node, int opset, std::vector<Value> inputs, RegionLowering lower_region);

  prim::Builder& builder() const { return *builder_; }
  int opset() const { return opset_; }
  size_t output_count() const { return node_->outputs.size(); }
  bool wants_output(size_t index) const { return index < output_count() && !node_->outputs[index].empty(); }

  Value input(size_t index);
  /// An empty value if it is omitted.
  Value optional_input(size_t index);
  /// The same, but the input must have one element, and is given rank 0.
  Value optional_scalar(size_t index);
  Value scalar(size_t index);
  /// All of them, at least one.
  std::vector<Value> inputs();

  /// The elements of an input that steers sizes, and so must not depend on data. `role` names it in errors.
  Dims sizes(size_t index, std::string_view role);
  /// The same for an input of one element.
  Dim size(size_t index, std::string_view role);
  /// The same for any element type.
  std::vector<double> numbers(size_t index, std::string_view role);
  /// An optional list that older opsets give as the attribute `name`, and newer ones as an input.
  std::optional<Dims> sizes_or_attribute(size_t index, std::string_view name);
  /// The same for "axes": distinct, and in [0, rank).
  std::optional<std::vector<int>> axes(size_t index, int rank);

  /// Null if the attribute is absent.
  template <class T>
  const T* find(std::string_view name) {
    const Attribute* const attribute = use(name);
    if (attribute == nullptr) return nullptr;
    if (!std::holds_alternative<T>(*attribute)) fail("attribute '{}' has the wrong type", name);
    return &std::get<T>(*attribute);
  }
  template <class T>
  const T& required(std::string_view name) {
    const T* const value = find<T>(name);
    if (value == nullptr) fail("attribute '{}' is missing", name);
    return *value;
  }
  int64_t integer(std::string_view name, int64_t fallback) { return get(name, fallback); }
  float real(std::string_view name, float fallback) { return get(name, fallback); }
  Shape integers(std::string_view name, const Shape& fallback) { return get(name, fallback); }
  bool flag(std::string_view name, bool fallback = false) { return integer(name, fallback ? 1 : 0) != 0; }
  /// A required count, such as of groups or heads: from 1 to `kMaxCount`.
  int64_t count(std::string_view name);
  /// The attribute "axis", in [0, rank).
  int axis(int64_t fallback, int rank) { return prim::checked_axis(integer("axis", fallback), rank); }
  /// An attribute that holds ONNX's number for an element type.
  DType type(std::string_view name, DType fallback);

  /// What a string attribute stands for. The first option is the default.
  template <class T>
  T choice(std::string_view name, std::initializer_list<std::pair<std::string_view, T>> options) {
    const auto* const text = find<std::string>(name);
    for (const auto& [option, meaning] : options) {
      if (text == nullptr || *text == option) return meaning;
    }
    fail("{} '{}' is not supported", name, *text);
  }

  /// Accepts attributes that cannot change the result.
  void ignore(std::initializer_list<std::string_view> names);
  /// Lowers the graph in an attribute in this node's place, and gives its outputs.
  std::vector<Value> inline_region(std::string_view name);

  /// Throws `Error` for an input or attribute that was never asked for.
  void require_all_used() const;

  /// Keeps products of a few counts, strides or window sizes far from overflow.
  static constexpr int64_t kMaxCount = int64_t{1} << 24;

 private:
  const Attribute* use(std::string_view name);
  template <class T>
  T get(std::string_view name, const T& fallback) {
    const T* const value = find<T>(name);
    return value != nullptr ? *value : fallback;
  }

  prim::Builder* builder_;
  const Node* node_;
  int opset_;
  std::vector<Value> inputs_;
  RegionLowering lower_region_;
  std::vector<bool> used_inputs_;
  std::vector<const Attribute*> used_attributes_;
};

/// The axes in [0, rank), in the order given. Throws `Error` if one is out of range or repeated.
std::vector<int> checked_axes(const Shape& axes, int rank);
/// Throws `Error` unless `value` is from 1 to `Call::kMaxCount`.
int64_t checked_count(int64_t value, std::string_view role);

/// Throw `Error`, with the operand's `role`, type and shape, unless it is as required.
void require_rank(Value x, int rank, std::string_view role);
void require_min_rank(Value x, int rank, std::string_view role);
void require_shape(Value x, const Dims& shape, std::string_view role);
/// `size / parts`, which must be whole.
Dim divide_evenly(Dim size, Dim parts, std::string_view role);

}  // namespace fusewright::ops
