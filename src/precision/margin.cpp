#include "precision/margin.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace fusewright {
namespace {

constexpr double kLeastMargin = 1.1;
constexpr double kMostMargin = 5;

/// Both fits aim to be exceeded by one input in this many.
constexpr double kRarity = 300;

double mean_of(std::span<const double> values) {
  return std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
}

/// Takes the logarithms as normal. The count of deviations approximates Student's t.
double fit_body(std::span<const double> logs) {
  const auto count = static_cast<double>(logs.size());
  const double mean = mean_of(logs);
  double squares = 0;
  for (const double log : logs) squares += (log - mean) * (log - mean);
  return mean + (2.7 + 10 / count) * std::sqrt(squares / (count - 1));
}

/// Takes the worst quarter as a power law, by Hill's estimator: some models amplify rounding on a few inputs far more
/// than the spread of the rest would suggest.
double fit_tail(std::span<const double> descending_logs) {
  const size_t tail = (descending_logs.size() + 3) / 4;
  const double start = descending_logs[tail];
  const double share = static_cast<double>(tail) / static_cast<double>(descending_logs.size());
  return start + (mean_of(descending_logs.first(tail)) - start) * std::log(share * kRarity);
}

}  // namespace

double unseen_error_bound(std::span<const double> errors) {
  const double worst = std::ranges::max(errors);
  std::vector<double> logs;
  for (const double error : errors) {
    if (error > 0) logs.push_back(std::log(error));
  }
  if (logs.size() < 2 || std::isinf(worst)) return kMostMargin * worst;
  std::ranges::sort(logs, std::greater());
  // A few samples may lie close together by chance.
  const double least_margin = kLeastMargin + 1 / static_cast<double>(logs.size());
  return std::clamp(std::exp(std::max(fit_body(logs), fit_tail(logs))), least_margin * worst, kMostMargin * worst);
}

}  // namespace fusewright
