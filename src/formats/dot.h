#pragma once

#include <string>

#include "graph/graph.h"

namespace fusewright {

/// The graph's inputs, nodes and outputs in Graphviz's language. Constants are left out.
std::string write_dot(const Graph& graph);

}  // namespace fusewright
