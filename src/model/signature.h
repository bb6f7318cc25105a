#pragma once

#include <span>
#include <vector>

#include "flow/slot.h"
#include "fusewright/fusewright.h"
#include "graph/graph.h"

namespace fusewright {

/// One input of a call: a tensor, a sequence, or an empty optional.
struct FedInput {
  const TensorInfo* info;
  const Tensor* tensor = nullptr;
  const std::vector<Tensor>* sequence = nullptr;
};
/// The inputs of one call, checked, and always in the same order.
using Call = std::vector<FedInput>;

/// What a graph takes and gives, and the checking of calls against it.
class Signature {
 public:
  explicit Signature(const Graph& graph);
  Signature(const Signature&) = delete;
  Signature& operator=(const Signature&) = delete;

  const std::vector<TensorInfo>& inputs() const { return inputs_; }
  const std::vector<TensorInfo>& optional_inputs() const { return optional_inputs_; }
  const std::vector<TensorInfo>& outputs() const { return outputs_; }
  /// The required or optional input of that name. Throws `Error` if there is none.
  const TensorInfo& input(std::string_view name) const;
  /// Where one of its own inputs stands among all of the graph's.
  size_t position(const TensorInfo& input) const;

  /// These throw `Error` for an input that is unknown, missing, or of the wrong type or shape.
  Call check(const Feed& feed) const;
  Call check(const AnyFeed& feed) const;
  Call check(std::span<const Tensor> tensors) const;

 private:
  template <class Map>
  Call check_by_name(const Map& feed) const;

  std::vector<TensorInfo> inputs_;
  std::vector<TensorInfo> optional_inputs_;
  std::vector<TensorInfo> outputs_;
  std::vector<size_t> positions_;  ///< Of the inputs, and then of the optional ones.
  std::map<std::string_view, const TensorInfo*> inputs_by_name_;
};

/// The shape, if the file fixes every size.
std::optional<Shape> fixed_shape(const TensorInfo& info);
using flow::describe;

}  // namespace fusewright
