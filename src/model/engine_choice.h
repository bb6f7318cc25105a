#pragma once

#include "fusewright/fusewright.h"
#include "graph/graph.h"

namespace fusewright {

/// Whether the engines are "auto". Throws `Error` if that stands among others.
bool asks_for_choice(const Options& options);

/// Times the model on each installed engine and on a mix of them, and gives the options' plan with the fastest whose
/// error is in bounds. If the options ask for tuning, their plan must be the native engine's result.
PrecisionPlan choose_engines(const Graph& graph, const Options& options);

}  // namespace fusewright
