#include "model/layer_timing.h"

#include <algorithm>
#include <array>

#include "model/timing.h"

namespace fusewright {
namespace {

constexpr int kLeastRounds = 4;
constexpr int kMostRounds = 30;
constexpr double kTimingSeconds = 3;
constexpr int kRunsInRound = 2;

/// The trials take turns, so that whatever else the machine does hits them alike. Each turn starts with a run that
/// warms the caches, and then calls `time(trial's index)` a few times.
template <class Time>
void take_turns(std::span<const std::unique_ptr<Session>> trials, const Call& call, Progress& progress,
                const Time& time) {
  for (const std::unique_ptr<Session>& trial : trials) {
    progress.step();
    trial->run(call);
  }
  const Stopwatch watch;
  for (int round = 0; round < kLeastRounds || (round < kMostRounds && watch.seconds() < kTimingSeconds); ++round) {
    for (size_t index = 0; index < trials.size(); ++index) {
      progress.step();
      trials[index]->run(call);
      for (int run = 0; run < kRunsInRound; ++run) time(index);
    }
  }
}

/// Disturbances only ever add time.
double undisturbed(std::vector<double> times) { return quantile(std::move(times), 0.25); }

}  // namespace

std::vector<TimedLayer> time_layers(const Session& model, std::vector<Precision> precisions,
                                    const std::shared_ptr<const StatisticsByLayer>& statistics, const Call& call,
                                    Progress& progress) {
  precisions.insert(precisions.begin(), Precision::Float32);
  std::vector<std::unique_ptr<Session>> trials;
  trials.reserve(precisions.size());
  for (const Precision precision : precisions)
    trials.push_back(model.trial({.rest = precision, .statistics = statistics}, Results::Outputs));

  std::vector<std::string> order;
  std::map<std::string, std::map<Precision, std::vector<double>>> times;
  take_turns(trials, call, progress, [&](size_t index) {
    std::map<std::string, double> sums;
    const flow::Observation run = trials[index]->observe(call);
    for (const KernelProfile& kernel : run.kernels()) {
      for (const auto& [label, seconds] : kernel.layer_seconds) {
        if (times.try_emplace(label).second) order.push_back(label);
        sums[label] += seconds;
      }
    }
    for (const auto& [label, given] : run.layers()) {
      if (given == precisions[index] && sums.contains(label)) times[label][given].push_back(sums[label]);
    }
  });

  std::vector<TimedLayer> layers;
  for (const std::string& label : order) {
    if (!times[label].contains(Precision::Float32)) continue;
    TimedLayer& layer = layers.emplace_back(TimedLayer{label});
    for (const auto& [precision, seconds] : times[label]) layer.seconds[precision] = undisturbed(seconds);
  }
  return layers;
}

double measure_speed_up(const Session& model, const LayerPrecisions& lowered, const Call& call, Progress& progress) {
  if (std::ranges::all_of(lowered.by_layer, [](const auto& layer) { return layer.second == Precision::Float32; }))
    return 1;
  const std::array trials{model.trial({}, Results::Outputs), model.trial(lowered, Results::Outputs)};
  std::array<std::vector<double>, 2> times;
  take_turns(trials, call, progress, [&](size_t index) {
    const Stopwatch watch;
    trials[index]->run(call);
    times[index].push_back(watch.seconds());
  });
  return undisturbed(times[0]) / undisturbed(times[1]);
}

}  // namespace fusewright
