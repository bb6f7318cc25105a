#pragma once

#include <span>
#include <vector>

#include "fusewright/fusewright.h"
#include "graph/graph.h"

namespace fusewright {

/// One input of a call.
struct FedInput {
  const TensorInfo* info;
  const Tensor* tensor;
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

  /// These throw `Error` for an input that is unknown, missing, or of the wrong type or shape.
  Call check(const Feed& feed) const;
  Call check(std::span<const Tensor> tensors) const;

 private:
  std::vector<TensorInfo> inputs_;
  std::vector<TensorInfo> optional_inputs_;
  std::vector<TensorInfo> outputs_;
  std::map<std::string_view, const TensorInfo*> inputs_by_name_;
};

/// The shape, if the file fixes every size.
std::optional<Shape> fixed_shape(const TensorInfo& info);
/// Such as "float32[1,128]".
std::string describe(const Tensor& tensor);

}  // namespace fusewright
