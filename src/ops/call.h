#pragma once

#include <functional>

#include "ops/attributes.h"

namespace fusewright::ops {

using prim::ScalarOp;
using prim::Value;

/// Thrown, and not as an `Error`, when an op needs the elements of an input that only a run can tell.
struct DependsOnData {
  size_t input;
};

/// One node while it is lowered: its operands, attributes and opset. An operand that the op never asks for is refused.
class Call : public Attributes {
 public:
  /// What an op may need of the graph that it stands in.
  class Surroundings {
   public:
    virtual ~Surroundings() = default;
    virtual std::vector<Value> lower_region(const Graph& region) = 0;
    virtual Value random_key(const Node& node) = 0;
  };

  /// `inputs` has an empty value for each omitted one.
  Call(prim::Builder& builder, const Node& node, int opset, std::vector<Value> inputs, Surroundings& surroundings);

  prim::Builder& builder() const { return *builder_; }
  int opset() const { return opset_; }
  size_t output_count() const { return node().outputs.size(); }
  bool wants_output(size_t index) const { return index < output_count() && !node().outputs[index].empty(); }

  Value input(size_t index);
  /// An empty value if it is omitted.
  Value optional_input(size_t index);
  /// The same, but the input must have one element, and is given rank 0.
  Value optional_scalar(size_t index);
  Value scalar(size_t index);
  /// All of them, at least one.
  std::vector<Value> inputs();

  /// The elements of an input that steers sizes, or else `DependsOnData`. `role` names it in errors.
  Dims sizes(size_t index, std::string_view role);
  /// The same for an input of one element.
  Dim size(size_t index, std::string_view role);
  /// The same for any element type.
  std::vector<double> numbers(size_t index, std::string_view role);
  /// An optional list that older opsets give as the attribute `name`, and newer ones as an input.
  std::optional<Dims> sizes_or_attribute(size_t index, std::string_view name);
  /// The same for "axes": distinct, and in [0, rank).
  std::optional<std::vector<int>> axes(size_t index, int rank);

  /// Lowers the graph in an attribute in this node's place, and gives its outputs.
  std::vector<Value> inline_region(std::string_view name);
  /// The first output of another op of the default domain, with these inputs and attributes.
  Value lower_as(std::string op, std::vector<Value> inputs, decltype(Node::attributes) attributes = {});
  /// A uint64 scalar that is new each time that the node runs.
  Value random_key() { return surroundings_->random_key(node()); }

  /// Throws `Error` for an input or attribute that was never asked for.
  void require_all_used() const;

 private:
  prim::Builder* builder_;
  int opset_;
  std::vector<Value> inputs_;
  Surroundings* surroundings_;
  std::vector<bool> used_inputs_;
};

/// The axes in [0, rank), in the order given. Throws `Error` if one is out of range or repeated.
std::vector<int> checked_axes(const Shape& axes, int rank);

/// Throw `Error`, with the operand's `role`, type and shape, unless it is as required.
void require_rank(Value x, int rank, std::string_view role);
void require_min_rank(Value x, int rank, std::string_view role);
void require_shape(Value x, const Dims& shape, std::string_view role);
/// `size / parts`, which must be whole.
Dim divide_evenly(Dim size, Dim parts, std::string_view role);

}  // namespace fusewright::ops
