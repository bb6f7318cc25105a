#pragma once

#include "fusewright/precision_plan.h"
#include "graph/graph.h"

namespace fusewright {

/// Throws `Error` if the plan names a layer that is no node of the model.
void require_known_layers(const Graph& graph, const PrecisionPlan& plan);

}  // namespace fusewright
