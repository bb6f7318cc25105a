#include "precision/search.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <ranges>
#include <span>

namespace fusewright {
namespace {

constexpr size_t kHoldOutEvery = 4;
/// Once a choice has held, this many tries in all may go into finding a faster one.
constexpr int kMostTries = 6;
/// A choice whose bound reaches this share of the tolerance leaves too little to spend.
constexpr double kCloseEnough = 0.93;

double mean_square(std::span<const double> values) {
  double sum = 0;
  for (const double value : values) sum += value * value;
  return sum / static_cast<double>(values.size());
}

double worst_of(std::span<const SampleError> errors) { return std::ranges::max(errors, {}, &SampleError::whole).whole; }

}  // namespace

// They are spread evenly, in case the samples are sorted.
bool is_held_out(size_t sample) { return sample % kHoldOutEvery == 1; }

Search::Search(SearchProblem problem)
    : problem_(std::move(problem)),
      estimates_(problem_.layers, [this](const PrecisionByLayer& layers) { return squared_error(layers); }) {
  for (size_t sample = 0; sample < problem_.samples; ++sample) {
    (is_held_out(sample) ? held_out_ : searched_).push_back(sample);
  }
  problem_.probes = std::min(problem_.probes, searched_.size());
}

Search::Result Search::verify(PrecisionByLayer layers, double tolerance) {
  layers.insert(problem_.pins.begin(), problem_.pins.end());
  std::vector<double> worst;  // By sample.
  std::vector<std::vector<SampleError>> by_result;
  const auto measure = [&](size_t sample) {
    const std::vector<SampleError> errors = problem_.errors(layers, sample);
    worst.push_back(worst_of(errors));
    by_result.resize(std::max(by_result.size(), errors.size()));
    for (size_t index = 0; index < errors.size(); ++index) by_result[index].push_back(errors[index]);
  };
  // Each result has its own margin, or one whose error is steady would hide one whose error varies.
  const auto result = [&] {
    return Result{layers, std::ranges::max(worst),
                  std::ranges::max(by_result | std::views::transform(unseen_error_bound))};
  };
  for (const size_t sample : searched_) {
    measure(sample);
    if (worst.size() >= problem_.probes && std::ranges::max(worst) > tolerance && ranked_) return result();
  }
  if (!ranked_) rank_samples(worst, result().bound);
  if (result().bound > tolerance) return result();
  for (const size_t sample : held_out_) measure(sample);
  return result();
}

void Search::rank_samples(std::vector<double> errors, double bound) {
  ranked_ = true;
  std::map<size_t, double> error_of;
  for (size_t i = 0; i < errors.size(); ++i) error_of[searched_[i]] = errors[i];
  std::ranges::sort(searched_, std::greater(), [&](size_t sample) { return error_of[sample]; });
  std::ranges::sort(errors, std::greater());
  if (std::isnormal(bound)) probe_share_ = std::sqrt(mean_square(std::span(errors).first(problem_.probes))) / bound;
}

double Search::squared_error(const PrecisionByLayer& layers) const {
  std::vector<double> errors(problem_.probes);
  std::ranges::transform(std::span(searched_).first(problem_.probes), errors.begin(),
                         [&](size_t sample) { return worst_of(problem_.errors(layers, sample)); });
  return mean_square(errors);
}

Search::Result Search::fastest_within(double tolerance) {
  const Result fastest = verify(estimates_.fastest(), tolerance);
  return fastest.bound <= tolerance ? fastest : spend_budget(tolerance, nullptr);
}

Search::Result Search::widen(const Result& result, double tolerance) {
  LayerPrecisions narrowest{result.layers};
  for (auto& [label, precision] : narrowest.by_layer) {
    if (precision == Precision::Int8 && !problem_.pins.contains(label)) precision = Precision::Int8Weights;
  }
  if (result.bound <= tolerance && narrowest.by_layer == result.layers) return result;
  return spend_budget(tolerance, &narrowest);
}

Search::Result Search::spend_budget(double tolerance, const LayerPrecisions* narrowest) {
  double budget = std::pow(probe_share_ * tolerance, 2);
  estimates_.refine(budget, problem_.out_of_time);

  // The estimates only rank the choices. Measured errors steer the budget, between the greatest that has held and the
  // least that has failed.
  std::optional<Result> best;
  double seconds_saved = 0;
  double held = 0;
  double failed = std::numeric_limits<double>::infinity();
  for (int tries = 0; !best || tries < kMostTries; ++tries) {
    const Estimates::Choice choice = estimates_.choose(budget, narrowest);
    if (best && choice.seconds_saved <= seconds_saved) break;
    Result result = verify(choice.layers, tolerance);
    const double bound = result.bound;
    if (bound > tolerance && choice.layers.empty()) return result;

    const double scale = std::clamp(std::pow(tolerance / bound, 2), 1.0 / 16, 16.0);
    if (bound > tolerance) {
      failed = choice.squared_error;
      budget = 0.85 * scale * failed;
    } else {
      best = std::move(result);
      seconds_saved = choice.seconds_saved;
      if (bound >= kCloseEnough * tolerance) break;
      held = choice.squared_error;
      budget *= 0.95 * scale;
    }
    if (budget <= held || budget >= failed) budget = (held + failed) / 2;
  }
  return *best;
}

}  // namespace fusewright
