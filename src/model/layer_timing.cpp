#include "model/layer_timing.h"

#include <algorithm>

#include "base/timing.h"
#include "device/device.h"

namespace fusewright {
namespace {

constexpr int kLeastRounds = 4;
constexpr int kMostRounds = 30;
constexpr double kTimingSeconds = 3;
constexpr int kRunsInRound = 2;

/// To its end, also on a GPU.
void run(const Trial& trial) {
  trial.session->run_any(trial.call);
  if (const Device device = trial.session->settings().device; !device.is_cpu()) cuda::synchronize(device);
}

/// The trials take turns, so that whatever else the machine does hits them alike. Each turn starts with a run that
/// warms the caches, and then calls `time(trial's index)` a few times.
template <class Time>
void take_turns(std::span<const Trial> trials, Progress& progress, const Time& time) {
  for (const Trial& trial : trials) {
    progress.step();
    run(trial);
  }
  const Stopwatch watch;
  for (int round = 0; round < kLeastRounds || (round < kMostRounds && watch.seconds() < kTimingSeconds); ++round) {
    for (size_t index = 0; index < trials.size(); ++index) {
      progress.step();
      run(trials[index]);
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
  std::vector<Trial> trials;
  trials.reserve(precisions.size());
  for (const Precision precision : precisions)
    trials.push_back({model.trial({.rest = precision, .statistics = statistics}, Results::Outputs), call});

  std::vector<std::string> order;
  std::map<std::string, std::map<Precision, std::vector<double>>> times;
  take_turns(trials, progress, [&](size_t index) {
    std::map<std::string, double> sums;
    const flow::Observation run = trials[index].session->observe(call);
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
  const std::vector<Trial> trials{{model.trial({}, Results::Outputs), call},
                                  {model.trial(lowered, Results::Outputs), call}};
  const std::vector<double> seconds = time_in_turns(trials, progress);
  return seconds[0] / seconds[1];
}

std::vector<double> time_in_turns(std::span<const Trial> trials, Progress& progress) {
  std::vector<std::vector<double>> times(trials.size());
  take_turns(trials, progress, [&](size_t index) {
    const Stopwatch watch;
    run(trials[index]);
    times[index].push_back(watch.seconds());
  });
  std::vector<double> seconds(trials.size());
  std::ranges::transform(times, seconds.begin(), undisturbed);
  return seconds;
}

}  // namespace fusewright
