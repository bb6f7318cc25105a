#pragma once

#include "fusewright/calibration.h"
#include "graph/graph.h"

namespace fusewright {

/// Static int8 for every layer, by the table in this file, or by the model's in this folder.
PrecisionPlan plan_from_table(const Graph& graph, const std::filesystem::path& path);

}  // namespace fusewright
