#include "model/tuner.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>

#include "calibration/input_collector.h"
#include "graph/content_hash.h"
#include "model/judge.h"
#include "model/layer_timing.h"
#include "precision/search.h"

namespace fusewright {
namespace {

constexpr size_t kLeastSamples = 2;
/// After this long, the search makes do with the estimates that it has.
constexpr double kEstimatingSeconds = 45;
/// An estimate averages over as many samples as run in this time, within these limits.
constexpr double kProbeSeconds = 0.1;
constexpr double kLeastProbes = 2;
constexpr double kMostProbes = 8;
/// Beyond the checked sizes, layers widen until the samples keep this share of the tolerance. Length
/// itself changes a model's error little, but the padding that comes with it can double it.
constexpr double kWidenedShare = 1.0 / 3;

/// Adds the labels of the nodes, in regions too, that go by this name or label.
void find_nodes(const Graph& graph, const std::string& name, std::vector<std::string>& labels) {
  for (const Node& node : graph.nodes) {
    if (const std::string label = node.label();
        label == name || label.starts_with(fmt::format("{} '{}'", node.op, name))) {
      labels.push_back(label);
    }
    for (const auto& [key, region] : node.regions()) find_nodes(*region, name, labels);
  }
}

PrecisionByLayer pins_by_label(const Graph& graph, const Tuning& tuning) {
  PrecisionByLayer pins;
  for (const auto& [name, precision] : tuning.pins) {
    std::vector<std::string> labels;
    find_nodes(graph, name, labels);
    if (labels.empty()) fail("cannot pin '{}': the model has no node of that name", name);
    for (const std::string& label : labels) pins[label] = precision;
  }
  return pins;
}

StatisticsByLayer gather_statistics(const Session& model, std::span<const Sample> samples, Progress& progress) {
  const auto collector = std::make_shared<InputCollector>(false);
  const std::unique_ptr<Session> trial = model.trial({.observer = collector}, Results::Outputs);
  for (size_t index = 0; index < samples.size(); ++index) {
    progress.step();
    const Sample& sample = samples[index];
    if (!is_held_out(index))
      in_context([&] { return sample.name; }, [&] { trial->run_any(model.signature().check(sample.feed)); });
  }
  return collector->statistics();
}

/// Static int8 clips what the samples did not reach and loses NaN, so it is only for pins. Of an engine's 16-bit
/// weights, which take the same time, only the most accurate are tried.
bool is_candidate(Precision precision, const Session& model) {
  constexpr std::array kShortWeights{Precision::Int16Weights, Precision::Float16, Precision::BFloat16Weights};
  if (std::ranges::count(kShortWeights, precision) == 0) return precision != Precision::Int8Static;
  return std::ranges::any_of(model.lineup().candidates, [&](const flow::Candidate& engine) {
    const auto* const best = std::ranges::find_first_of(kShortWeights, engine.lower_precisions());
    return !engine.is_fallback && best != kShortWeights.end() && *best == precision;
  });
}

std::vector<Precision> precisions_to_time(const Session& model, const PrecisionByLayer& pins) {
  std::vector<Precision> precisions = model.lower_precisions();
  std::erase_if(precisions, [&](Precision precision) {
    return !is_candidate(precision, model) && std::ranges::count(pins | std::views::values, precision) == 0;
  });
  return precisions;
}

/// The layers without the pinned ones. Throws `Error` for a pin that the engine cannot honour.
std::vector<TimedLayer> free_layers(std::vector<TimedLayer> layers, const PrecisionByLayer& pins,
                                    const Session& model) {
  for (const auto& [label, precision] : pins) {
    const auto layer = std::ranges::find(layers, label, &TimedLayer::label);
    if (precision != Precision::Float32 && (layer == layers.end() || !layer->seconds.contains(precision))) {
      fail("cannot pin {}: {} has no {} for it", label, model.engine_description(), name_of(precision));
    }
  }
  std::erase_if(layers, [&](const TimedLayer& layer) { return pins.contains(layer.label); });
  for (TimedLayer& layer : layers) {
    std::erase_if(layer.seconds, [&](const auto& timed) { return !is_candidate(timed.first, model); });
  }
  return layers;
}

size_t probe_count(std::span<const TimedLayer> layers) {
  double seconds = 0;
  for (const TimedLayer& layer : layers) seconds += layer.seconds.at(Precision::Float32);
  return static_cast<size_t>(std::clamp(kProbeSeconds / seconds, kLeastProbes, kMostProbes));
}

std::map<std::string, PrecisionPlan::Sizes, std::less<>> sizes_of(std::span<const Sample> samples) {
  std::map<std::string, PrecisionPlan::Sizes, std::less<>> inputs;
  for (const Sample& sample : samples) {
    for (const auto& [name, tensor] : sample.feed) {
      const Shape& shape = tensor.shape();
      auto& [least, most] = inputs.try_emplace(name, PrecisionPlan::Sizes{shape, shape}).first->second;
      if (shape.size() != least.size()) continue;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        least[axis] = std::min(least[axis], shape[axis]);
        most[axis] = std::max(most[axis], shape[axis]);
      }
    }
  }
  return inputs;
}

/// Whether any size but the batch's can differ between calls.
bool has_free_sizes(const Signature& signature) {
  return std::ranges::any_of(signature.inputs(), [](const TensorInfo& info) {
    if (!info.shape) return true;
    const auto is_free = [](const TensorInfo::Axis& axis) { return std::holds_alternative<std::string>(axis); };
    return !info.shape->empty() && std::any_of(info.shape->begin() + 1, info.shape->end(), is_free);
  });
}

}  // namespace

std::vector<Sample> gather_samples(const Tuning& tuning, const Signature& signature) {
  std::vector<Sample> samples;
  if (const auto* const folder = std::get_if<std::filesystem::path>(&tuning.samples)) {
    for_each_sample(*folder, signature, [&](Sample sample) { samples.push_back(std::move(sample)); });
  } else {
    for (const Feed& feed : std::get<std::vector<Feed>>(tuning.samples)) {
      samples.push_back({fmt::format("sample {}", samples.size()), feed});
    }
  }
  if (samples.empty()) {
    fail("a tolerance needs samples: the error of a precision depends on the inputs, so it is measured on real ones");
  }
  if (samples.size() < kLeastSamples) {
    fail(
        "a tolerance needs at least {} samples, since the plan is checked on some that the search has not seen; given "
        "{}",
        kLeastSamples, samples.size());
  }
  return samples;
}

const Feed& typical_feed(std::span<const Sample> samples) {
  std::vector<std::pair<int64_t, size_t>> sizes;
  for (const Sample& sample : samples) {
    int64_t elements = 0;
    for (const auto& [name, tensor] : sample.feed) elements += tensor.elements();
    sizes.emplace_back(elements, sizes.size());
  }
  std::ranges::sort(sizes);
  return samples[sizes[sizes.size() / 2].second].feed;
}

Options trial_options(const Options& options) {
  return {.threads = options.threads,
          .engines = options.engines,
          .device = options.device,
          .rewrite_limit = options.rewrite_limit,
          .seed = options.seed,
          .poll = options.poll,
          .cache = false,
          .fallback = options.fallback,
          .engine_options = options.engine_options,
          .clustering = options.clustering};
}

PrecisionPlan tune(const Graph& graph, const Options& options) {
  const Tuning& tuning = *options.tuning;
  if (!std::isnormal(static_cast<float>(tuning.tolerance)) || tuning.tolerance < 0) {
    fail("the tolerance must be a positive number, given {}", tuning.tolerance);
  }
  const PrecisionByLayer pins = pins_by_label(graph, tuning);
  const Session model("", graph, trial_options(options));
  const std::vector<Sample> samples = gather_samples(tuning, model.signature());

  Progress progress(tuning.poll);
  progress.begin("running the samples in fp32");
  const auto statistics = std::make_shared<StatisticsByLayer>(gather_statistics(model, samples, progress));
  Judge judge(model, samples, tuning.metric, statistics, progress);
  progress.begin("timing each layer");
  const Call typical = model.signature().check(typical_feed(samples));
  const std::vector<TimedLayer> layers =
      time_layers(model, precisions_to_time(model, pins), statistics, typical, progress);

  progress.begin("searching");
  const Stopwatch watch;
  Search search(
      {.layers = free_layers(layers, pins, model),
       .pins = pins,
       .samples = samples.size(),
       .errors = [&](const PrecisionByLayer& lowered, size_t sample) { return judge.errors(lowered, sample); },
       .out_of_time = [&] { return watch.seconds() > kEstimatingSeconds; },
       .probes = probe_count(layers)});
  const Search::Result best = search.fastest_within(tuning.tolerance);
  if (best.bound > tuning.tolerance) {
    fail("the tolerance of {:.1e} cannot be kept: {} an error of {:.1e}, or {:.1e} with the margin for unseen inputs",
         tuning.tolerance, pins.empty() ? "even fp32 has" : "the pins alone give", best.error, best.bound);
  }
  LayerPrecisions widened;
  if (has_free_sizes(model.signature())) {
    progress.begin("searching for other sizes");
    const Search::Result wider = search.widen(best, kWidenedShare * tuning.tolerance);
    if (wider.bound <= kWidenedShare * tuning.tolerance) widened.by_layer = wider.layers;
  }

  PrecisionPlan plan{.model_hash = content_hash(graph)};
  for (const TimedLayer& layer : layers) plan.layers[layer.label] = {};
  for (const auto& [label, precision] : best.layers) {
    plan.layers[label] = {precision, widened.of(label), pins.contains(label)};
  }
  const LayerPrecisions lowered{.by_layer = best.layers, .statistics = statistics};
  std::erase_if(*statistics, [&](const auto& layer) { return lowered.of(layer.first) == Precision::Float32; });
  plan.statistics = statistics;
  progress.begin("timing the plan");
  plan.check = {.tolerance = tuning.tolerance,
                .custom_metric = static_cast<bool>(tuning.metric),
                .error = best.error,
                .speed_up = measure_speed_up(model, lowered, typical, progress),
                .samples = std::ssize(samples),
                .held_out = static_cast<int64_t>(search.held_out()),
                .instruction_set = model.instruction_set(),
                .threads = model.threads(),
                .inputs = sizes_of(samples),
                .warnings = judge.warnings()};
  return plan;
}

}  // namespace fusewright
