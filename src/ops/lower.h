#pragma once

#include <span>

#include "graph/graph.h"
#include "primitives/program.h"

namespace fusewright::ops {

/// One argument of a lowered program: the graph input that it feeds, and its sizes.
struct Argument {
  std::string name;
  DType type;
  Dims shape;
};

/// Why the node, or one in a region of it, has no lowering; nothing if it has one.
std::optional<std::string> refusal(const Graph& graph, const Node& node);

/// Lowers the graph to primitives; `arguments[i]` becomes `Input{i}`, and inputs not among them take their defaults.
/// Records guards on the sizes. Throws `Error`, naming the node, for an unknown op or operands that do not fit.
prim::Program lower(const Graph& graph, std::span<const Argument> arguments);

}  // namespace fusewright::ops
