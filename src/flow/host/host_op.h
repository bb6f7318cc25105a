#pragma once

#include <array>

#include "base/numbers.h"
#include "flow/frame.h"
#include "ops/attributes.h"

namespace fusewright::flow {

/// A node while its host function is made, which is when the model is loaded.
class HostNode : public ops::Attributes {
 public:
  HostNode(const Node& node, const Graph& model, Region& region) : Attributes(node), model_(model), region_(region) {}

  int opset() const { return model_.opsets.at(""); }
  size_t input_count() const { return node().inputs.size(); }
  size_t output_count() const { return node().outputs.size(); }
  /// Throws `Error` if the node has more inputs or outputs.
  void require_at_most(size_t inputs, size_t outputs) const;
  /// The graph in an attribute, which must have that many inputs.
  const Region& body(std::string_view name, size_t inputs, Region::Runs runs = Region::Runs::Repeatedly);

 private:
  const Graph& model_;
  Region& region_;
};

/// A node while it runs on the host. What asks for an input throws `Error` if that is missing or of another kind.
class HostCall {
 public:
  HostCall(Frame& frame, const Region::Step& step) : frame_(frame), step_(step) {}

  const Region::Step& step() const { return step_; }
  const Frame& frame() const { return frame_; }
  int threads() const { return frame_.context().model().settings().threads; }
  OutputPool& pool() const { return frame_.context().model().pool(); }
  Tensor allocate(DType type, Shape shape) const;

  size_t input_count() const { return step_.inputs.size(); }
  bool has_input(size_t index) const { return index < input_count() && step_.inputs[index] != Region::kNone; }
  const Slot& input(size_t index) const;
  const Tensor& tensor(size_t index) const;
  const Sequence& sequence(size_t index) const;
  /// The one element of an input.
  int64_t integer(size_t index) const;
  double number(size_t index) const;

  bool wants_output(size_t index) const {
    return index < step_.outputs.size() && step_.outputs[index] != Region::kNone;
  }
  /// Does nothing if the output is not wanted.
  void give(size_t index, Slot value);

 private:
  Frame& frame_;
  const Region::Step& step_;
};

/// Throws `Error`, naming its `role`, unless the slot holds a tensor.
const Tensor& tensor_in(const Slot& slot, std::string_view role);
/// The same for a tensor of one bool.
bool condition_in(const Slot& slot, std::string_view role);

/// The definition of an op that runs between stages.
struct HostOp {
  std::string_view name;
  HostFunction (*make)(HostNode&);
  /// Whether it also has a lowering, which is used unless that needs data or meets something other than a tensor.
  bool has_lowering = false;
};

/// Null if there is none.
const HostOp* find_host_op(const Node& node);

// The families, each in the file of its name.
std::span<const HostOp> control_ops();
std::span<const HostOp> determinant_ops();
std::span<const HostOp> linear_attention_ops();
std::span<const HostOp> ngram_ops();
std::span<const HostOp> region_pooling_ops();
std::span<const HostOp> selection_ops();
std::span<const HostOp> sequence_ops();
std::span<const HostOp> suppression_ops();

}  // namespace fusewright::flow
