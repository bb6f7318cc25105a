#pragma once

#include <nanobind/nanobind.h>

#include <string>

#include "graph/graph.h"

namespace fusewright::python {

/// Python's `Graph`: a model that a front end has put together in memory, which `compile` takes in place of a file.
struct BuiltGraph {
  std::string name;
  Graph graph;
};

void bind_built_graph(nanobind::module_& module);

}  // namespace fusewright::python
