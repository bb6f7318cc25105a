#pragma once

#include <vector>

#include "model/progress.h"
#include "model/session.h"
#include "precision/estimates.h"

namespace fusewright {

/// Times each layer of the call in each of these precisions that the engine gives it, and in float32. The layers are in
/// the order that they run in.
std::vector<TimedLayer> time_layers(const Session& model, std::vector<Precision> precisions,
                                    const std::shared_ptr<const StatisticsByLayer>& statistics, const Call& call,
                                    Progress& progress);

struct Trial {
  std::shared_ptr<Session> session;
  Call call;
};
/// The seconds that each takes when nothing disturbs it.
std::vector<double> time_in_turns(std::span<const Trial> trials, Progress& progress);

/// The time of the call in float32, over its time with these layers lowered.
double measure_speed_up(const Session& model, const LayerPrecisions& lowered, const Call& call, Progress& progress);

}  // namespace fusewright
