#include "precision/margin.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace fusewright {
namespace {

constexpr double kLeastMargin = 1.1;
constexpr double kMostMargin = 2;

}  // namespace

double unseen_error_bound(std::span<const double> errors) {
  const double worst = std::ranges::max(errors);
  std::vector<double> logs;
  for (const double error : errors) {
    if (error > 0) logs.push_back(std::log(error));
  }
  if (logs.size() < 2 || std::isinf(worst)) return kMostMargin * worst;

  // Errors are taken as log-normal. The deviations follow Student's t for about one input in three hundred.
  const auto count = static_cast<double>(logs.size());
  const double mean = std::reduce(logs.begin(), logs.end()) / count;
  double squares = 0;
  for (const double log : logs) squares += (log - mean) * (log - mean);
  const double deviations = 2.7 + 10 / count;
  const double predicted = std::exp(mean + deviations * std::sqrt(squares / (count - 1)));
  // A few samples may lie close together by chance.
  return std::clamp(predicted, (kLeastMargin + 1 / count) * worst, kMostMargin * worst);
}

}  // namespace fusewright
