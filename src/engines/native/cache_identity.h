#pragma once

#include <string>

#include "graph/graph.h"

namespace fusewright::native {

/// Names a model's folder in the cache. Of the model it is only a cheap sketch, which keeps the folder small: what is
/// found there is keyed on its whole source.
std::string cache_identity(const Graph& graph, const std::string& machine);

}  // namespace fusewright::native
