#pragma once

#include <vector>

#include "model/progress.h"
#include "model/session.h"
#include "precision/estimates.h"

namespace fusewright {

/// Times each layer of the call in every precision that the engine gives it, in the order that they run in.
std::vector<TimedLayer> time_layers(const Session& model, const Call& call, Progress& progress);

/// The time of the call in float32, over its time with these layers lowered.
double measure_speed_up(const Session& model, const PrecisionByLayer& lowered, const Call& call, Progress& progress);

}  // namespace fusewright
