#include "calibration/histogram.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/numbers.h"

namespace fusewright {
namespace {

constexpr int kBinBits = 12;
constexpr int64_t kBins = 1 << kBinBits;
/// The magnitudes that int8 has.
constexpr int64_t kLevels = 128;
constexpr double kCoveredShare = 0.9999;
/// The search for the least divergence tries every so many bins.
constexpr int64_t kBinsPerTry = 8;
/// A distribution with spikes can favour any range at all, so entropy never leaves out more than this share.
constexpr double kMostClippedShare = 0.01;

}  // namespace

void Histogram::add(std::span<const float> values, float largest) {
  if (largest > largest_) {
    largest_ = largest;
    const double width = std::ldexp(1.0, std::ilogb(largest) + 1 - kBinBits);
    std::vector<int64_t> merged(kBins);
    for (int64_t bin = 0; bin < std::ssize(counts_); ++bin)
      merged[static_cast<size_t>(static_cast<double>(bin) * width_ / width)] += counts_[bin];
    counts_ = std::move(merged);
    width_ = width;
  }
  const double bins_per_unit = 1 / width_;
  for (const float value : values) {
    if (value == 0) {
      ++zeros_;
    } else if (std::isfinite(value)) {
      ++counts_[static_cast<size_t>(std::abs(value) * bins_per_unit)];
    }
  }
}

float Histogram::limit(CalibrationMethod method) const {
  if (method == CalibrationMethod::MinMax || largest_ == 0) return largest_;
  const int64_t bins = method == CalibrationMethod::Entropy ? entropy_bins() : bins_covering(kCoveredShare);
  return static_cast<float>(std::min<double>(largest_, static_cast<double>(bins) * width_));
}

int64_t Histogram::bins_covering(double share) const {
  const auto total = static_cast<double>(std::reduce(counts_.begin(), counts_.end(), zeros_));
  int64_t bins = 1;
  for (int64_t covered = zeros_ + counts_[0]; static_cast<double>(covered) < share * total;) covered += counts_[bins++];
  return bins;
}

int64_t Histogram::entropy_bins() const {
  int64_t best = bins_covering(1);
  double least = divergence(best);
  const int64_t fewest = std::max(kLevels, bins_covering(1 - kMostClippedShare));
  for (int64_t bins = best - kBinsPerTry; bins >= fewest; bins -= kBinsPerTry) {
    if (const double tried = divergence(bins); tried < least) {
      least = tried;
      best = bins;
    }
  }
  return best;
}

/// Of the values clipped to these bins, from those inside them once each level is spread over its occupied bins. Zeros
/// are exact at any range, and do not count.
double Histogram::divergence(int64_t bins) const {
  const auto inside = static_cast<double>(std::reduce(counts_.begin(), counts_.begin() + bins));
  const auto total = static_cast<double>(std::reduce(counts_.begin(), counts_.end()));
  double sum = 0;
  for (int64_t level = 0; level < kLevels; ++level) {
    const Range part = Range{0, bins}.part(level, kLevels);
    const std::span counts = std::span(counts_).subspan(part.begin, part.size());
    const auto mass = static_cast<double>(std::reduce(counts.begin(), counts.end()));
    const auto occupied = static_cast<double>(part.size() - std::ranges::count(counts, 0));
    for (int64_t bin = part.begin; bin < part.end; ++bin) {
      const double clipped = (static_cast<double>(counts_[bin]) + (bin == bins - 1 ? total - inside : 0)) / total;
      // An empty last level still takes what is clipped, as if it had a little.
      const double spread = (mass > 0 ? mass / occupied : 0.5) / inside;
      if (clipped > 0) sum += clipped * std::log(clipped / spread);
    }
  }
  return sum;
}

}  // namespace fusewright
