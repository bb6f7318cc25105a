#pragma once

#include <string>

#include "fusewright/fusewright.h"
#include "graph/graph.h"

namespace fusewright {

/// Finds the plan that `options.tuning` asks for. It runs on an engine of its own, so that the forms of the weights
/// that it tries are gone when it returns.
PrecisionPlan tune(const Graph& graph, const Options& options);

}  // namespace fusewright
