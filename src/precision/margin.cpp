#include "precision/margin.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace fusewright {
namespace {

constexpr double kLeastMargin = 1.1;
constexpr double kMostMargin = 10;
constexpr double kMostTippingMargin = 50;

/// The fits aim to be exceeded by one input in this many.
constexpr double kRarity = 300;

/// The errors of so many rows average out.
constexpr int64_t kManyRows = 16;

/// Samples may lie close together by chance, so some tail is assumed whatever they show. That of a single row, as of a
/// classifier or a decoding step, is far heavier than that of the average over many.
double least_margin(std::span<const SampleError> errors) {
  const auto has_many_rows = [](const SampleError& error) { return error.rows >= kManyRows; };
  const double power = 2 * std::ranges::count_if(errors, has_many_rows) > std::ssize(errors) ? 0.12 : 0.4;
  return std::max(std::pow(kRarity / static_cast<double>(errors.size()), power), kLeastMargin);
}

/// A fit may overshoot without limit. The heaviest tails that it follows, as of BERT's tokens, have about this power,
/// which says how far the worst of some samples can lie below the rare input.
double most_margin(size_t samples) {
  constexpr double kHeaviestTail = 0.7;
  return std::clamp(std::pow(kRarity / static_cast<double>(samples), kHeaviestTail), 3.0, kMostMargin);
}

double mean_of(std::span<const double> values) {
  return std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
}

double deviation_of(std::span<const double> values) {
  const double mean = mean_of(values);
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return std::sqrt(squares / static_cast<double>(values.size() - 1));
}

/// Takes the logarithms as normal. The count of deviations approximates Student's t.
double fit_body(std::span<const double> logs) {
  return mean_of(logs) + (2.7 + 10 / static_cast<double>(logs.size())) * deviation_of(logs);
}

/// Takes the worst `tail` as a power law, by Hill's estimator: some models amplify rounding on a few inputs far more
/// than the spread of the rest would suggest.
double fit_tail(std::span<const double> descending_logs, size_t tail) {
  const double start = descending_logs[tail];
  const double share = static_cast<double>(tail) / static_cast<double>(descending_logs.size());
  return start + (mean_of(descending_logs.first(tail)) - start) * std::log(share * kRarity);
}

std::vector<double> descending_logs(std::span<const SampleError> errors, double SampleError::* part) {
  std::vector<double> logs;
  for (const SampleError& error : errors) {
    if (error.*part > 0) logs.push_back(std::log(error.*part));
  }
  std::ranges::sort(logs, std::greater());
  return logs;
}

/// The usual error, with a rare row on top. Where a model amplifies rounding in single rows, such as tokens, the other
/// rows hide that in all but the rarest inputs; but the worst row of every sample shows it.
double with_rare_row(std::span<const SampleError> errors) {
  const std::vector<double> logs = descending_logs(errors, &SampleError::worst_row);
  if (logs.size() < 2) return 0;
  std::vector<double> others;
  for (const auto& [whole, row, rows] : errors) others.push_back(std::sqrt(std::max(whole * whole - row * row, 0.0)));
  return std::hypot(mean_of(others), std::exp(fit_tail(logs, logs.size() / 2)));
}

/// Whether one row of many usually holds much of the error, by an amount that varies. Such rows lie near a point at
/// which the model changes its mind, as a detector's idle queries do, and amplify rounding by one over their distance
/// from it. No fit to a few samples shows that tail.
bool has_tipping_rows(std::span<const SampleError> errors, std::span<const double> logs) {
  constexpr double kLeastShare = 0.55;
  constexpr double kLeastDeviation = 0.15;
  const auto tips = [](const SampleError& error) {
    return error.rows >= kManyRows && error.worst_row > kLeastShare * error.whole;
  };
  return 2 * std::ranges::count_if(errors, tips) > std::ssize(errors) && deviation_of(logs) > kLeastDeviation;
}

}  // namespace

double unseen_error_bound(std::span<const SampleError> errors) {
  const double worst = std::ranges::max(errors, {}, &SampleError::whole).whole;
  const std::vector<double> logs = descending_logs(errors, &SampleError::whole);
  if (logs.size() < 2 || std::isinf(worst)) return kMostMargin * worst;
  if (has_tipping_rows(errors, logs))
    return std::clamp(kRarity / static_cast<double>(logs.size()), 3.0, kMostTippingMargin) * worst;
  const double of_samples = std::exp(std::max(fit_body(logs), fit_tail(logs, (logs.size() + 3) / 4)));
  return std::clamp(std::max(of_samples, with_rare_row(errors)), least_margin(errors) * worst,
                    most_margin(logs.size()) * worst);
}

}  // namespace fusewright
