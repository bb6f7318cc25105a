#pragma once

#include <string>

#include "fusewright/fusewright.h"
#include "graph/graph.h"
#include "model/sample_files.h"

namespace fusewright {

/// Finds the plan that `options.tuning` asks for. It runs on an engine of its own, so that the forms of the weights
/// that it tries are gone when it returns.
PrecisionPlan tune(const Graph& graph, const Options& options);

/// Throws `Error` if there are too few.
std::vector<Sample> gather_samples(const Tuning& tuning, const Signature& signature);
/// The sample of median size.
const Feed& typical_feed(std::span<const Sample> samples);
/// For a session that is only measured: in float32, and leaving nothing on disk.
Options trial_options(const Options& options);

}  // namespace fusewright
