#pragma once

#include "ops/call.h"

namespace fusewright::ops {

/// Why the node is not supported, whatever its regions hold; nothing if it is.
std::optional<std::string> refusal(const Graph& graph, const Node& node);

/// Thrown, and not as an `Error`, by an op that has no lowering, and runs between programs.
struct RunsOnHost {};

/// The place that nodes are lowered in, which knows the values that they read.
class Scope : public Call::Surroundings {
 public:
  Scope(prim::Builder& builder, const Graph& model) : builder_(builder), model_(model) {}

  prim::Builder& builder() const { return builder_; }
  const Graph& model() const { return model_; }

  virtual Value look_up(std::string_view name) = 0;
  /// Gives a value for each output of a node, and records guards on the sizes. Throws `Error`,
  /// naming the node, for operands that do not fit; or `DependsOnData` or `RunsOnHost`, for a node in its regions too.
  std::vector<Value> lower(const Node& node);
  std::vector<Value> lower_region(const Graph& region) final;

 private:
  prim::Builder& builder_;
  const Graph& model_;
};

}  // namespace fusewright::ops
