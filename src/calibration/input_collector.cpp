#include "calibration/input_collector.h"

#include <algorithm>
#include <cmath>
#include <mutex>

#include "primitives/elements.h"

namespace fusewright {
namespace {

/// The mean of fewer rows fits the samples better than it would other inputs.
constexpr int64_t kLeastRows = 32;

}  // namespace

void InputCollector::observe(const std::string& layer, std::span<const float> rows, int64_t channels) {
  std::vector<double> sums(channels);
  std::vector<double> squares(channels);
  std::vector<float> lows(channels);
  std::vector<float> highs(channels);
  for (size_t first = 0; first < rows.size(); first += channels) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      const float value = std::isfinite(rows[first + channel]) ? rows[first + channel] : 0;
      sums[channel] += value;
      squares[channel] += static_cast<double>(value) * value;
      lows[channel] = std::min(lows[channel], value);
      highs[channel] = std::max(highs[channel], value);
    }
  }

  const std::scoped_lock lock(mutex_);
  Layer& seen = layers_[layer];
  seen.low = std::min(seen.low, std::ranges::min(lows));
  seen.high = std::max(seen.high, std::ranges::max(highs));
  if (keeps_histograms_) seen.histogram.add(rows, std::max(-seen.low, seen.high));
  seen.is_mixed |= seen.rows > 0 && std::ssize(seen.sums) != channels;
  seen.rows += std::ssize(rows) / channels;
  seen.sums.resize(channels);
  seen.squares.resize(channels);
  std::ranges::transform(seen.sums, sums, seen.sums.begin(), std::plus());
  std::ranges::transform(seen.squares, squares, seen.squares.begin(), std::plus());
}

StatisticsByLayer InputCollector::statistics() const {
  const auto shortened = [](double number) {
    constexpr double kLargest = 0x1p127;
    return static_cast<float>(prim::round_to(DType::BFloat16, std::clamp(number, -kLargest, kLargest)));
  };
  const std::scoped_lock lock(mutex_);
  StatisticsByLayer statistics;
  for (const auto& [label, seen] : layers_) {
    InputStatistics& input = statistics[label] = {seen.low, seen.high};
    if (seen.is_mixed || seen.rows < kLeastRows) continue;
    const auto rows = static_cast<double>(seen.rows);
    for (size_t channel = 0; channel < seen.sums.size(); ++channel) {
      const double mean = seen.sums[channel] / rows;
      input.mean.push_back(shortened(mean));
      input.deviation.push_back(shortened(std::sqrt(std::max(0.0, seen.squares[channel] / rows - mean * mean))));
    }
  }
  return statistics;
}

std::map<std::string, float> InputCollector::limits(CalibrationMethod method) const {
  std::map<std::string, Histogram> histograms;
  {
    const std::scoped_lock lock(mutex_);
    for (const auto& [label, seen] : layers_) histograms.emplace(label, seen.histogram);
  }
  std::map<std::string, float> limits;
  for (const auto& [label, histogram] : histograms) limits.emplace(label, histogram.limit(method));
  return limits;
}

}  // namespace fusewright
