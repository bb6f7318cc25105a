#include "model/judge.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "precision/accuracy.h"

namespace fusewright {
namespace {

/// Whether the first axis of a value is as long as that of an input. A value inside the model need not lead with the
/// batch, and its rows are then no items.
bool leads_with_batch(const Tensor& value, const Feed& feed) {
  return !value.shape().empty() && std::ranges::any_of(feed, [&](const auto& input) {
    return !input.second.shape().empty() && input.second.shape().front() == value.shape().front();
  });
}

Tensor flattened(const Tensor& tensor) {
  return {tensor.type(), {tensor.elements()}, tensor.data(), std::make_shared<Tensor>(tensor)};
}

}  // namespace

Judge::Judge(const Session& model, std::span<const Sample> samples, const Metric& metric,
             std::shared_ptr<const StatisticsByLayer> statistics, Progress& progress)
    : model_(model), samples_(samples), metric_(metric), statistics_(std::move(statistics)), progress_(progress) {
  take_references();
}

std::vector<Tensor> Judge::results(const PrecisionByLayer& lowered, size_t sample) {
  progress_.step();
  if (!trial_ || lowered != lowered_) {
    trial_ = model_.trial({.by_layer = lowered, .statistics = statistics_},
                          metric_ ? Results::Outputs : Results::JudgedValues);
    lowered_ = lowered;
  }
  const auto& [name, feed] = samples_[sample];
  const Call call = in_context([&] { return name; }, [&] { return model_.signature().check(feed); });
  std::vector<Tensor> values;
  origins_.clear();
  if (metric_) {
    values = in_context([&] { return name; }, [&] { return trial_->run(call); });
    for (size_t output = 0; output < values.size(); ++output) origins_.push_back({output, false});
    return values;
  }
  for (const auto& [value, origin] : in_context([&] { return name; }, [&] { return trial_->judged_values(call); })) {
    values.push_back(origin.is_inside && !leads_with_batch(value, feed) ? flattened(value) : value);
    origins_.push_back(origin);
  }
  return values;
}

void Judge::take_references() {
  const std::vector<Port>& outputs = model_.graph().outputs;
  std::set<size_t> measurable;
  std::map<size_t, std::string> unmeasurable;
  std::map<std::string, size_t> samples_by_caveat;
  for (size_t sample = 0; sample < samples_.size(); ++sample) {
    const std::vector<Tensor>& values = references_.emplace_back(results({}, sample));
    std::set<std::string> caveats;
    bool any_measurable = false;
    for (size_t i = 0; i < values.size(); ++i) {
      const auto [output, is_inside] = origins_[i];
      const std::string subject =
          output ? fmt::format("{}output '{}'", is_inside ? "a value behind " : "", outputs[*output].name)
                 : "a value behind an index or a size";
      const Accuracy accuracy = measure_accuracy(values[i], values[i], subject);
      caveats.insert(accuracy.caveats.begin(), accuracy.caveats.end());
      any_measurable |= accuracy.error.has_value();
      if (!output) continue;
      if (accuracy.error) {
        measurable.insert(*output);
      } else {
        unmeasurable.emplace(*output, accuracy.caveats.front());
      }
    }
    const std::string& name = samples_[sample].name;
    if (metric_ && !std::isfinite(metric_(values, values))) {
      fail("{}: the metric is not finite even for the fp32 result itself", name);
    }
    if (!metric_ && !values.empty() && !any_measurable) {
      fail("{}: no error can be measured on it, since in fp32 {}", name, fmt::join(caveats, " and "));
    }
    for (const std::string& caveat : caveats) ++samples_by_caveat[caveat];
  }

  for (const auto& [output, caveat] : unmeasurable) {
    if (metric_ || measurable.contains(output)) continue;
    fail("no sample can show the error of an output, since in fp32 {}: give other samples, or a metric", caveat);
  }
  for (const auto& [caveat, count] : samples_by_caveat) {
    warnings_.push_back(fmt::format("in fp32, {} for {} of {} samples", caveat, count, samples_.size()));
  }
}

std::vector<SampleError> Judge::errors(const PrecisionByLayer& lowered, size_t sample) {
  const std::vector<Tensor>& references = references_[sample];
  const std::vector<Tensor> values = lowered.empty() ? references : results(lowered, sample);
  const auto usable = [](double error) {
    return std::isnan(error) ? std::numeric_limits<double>::infinity() : std::max(error, 0.0);
  };
  if (metric_) return {{usable(metric_(values, references))}};
  if (values.empty() || values.size() != references.size())
    return {{usable(measure_accuracy(values, references).error.value_or(0))}};
  std::vector<SampleError> errors(values.size());
  std::ranges::transform(values, references, errors.begin(), [&](const Tensor& value, const Tensor& reference) {
    const Accuracy accuracy = measure_accuracy(value, reference, "");
    return SampleError{usable(accuracy.error.value_or(0)), accuracy.row_error, accuracy.rows};
  });
  return errors;
}

double Judge::worst_error(const Session& other) {
  const LayerPrecisions& precisions = other.policy().precisions(false);
  trial_ = other.trial(precisions, metric_ ? Results::Outputs : Results::JudgedValues);
  lowered_ = precisions.by_layer;
  double worst = 0;
  for (size_t sample = 0; sample < samples_.size(); ++sample) {
    for (const SampleError& error : errors(precisions.by_layer, sample)) worst = std::max(worst, error.whole);
  }
  trial_.reset();
  return worst;
}

}  // namespace fusewright
