#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <vector>

namespace fusewright {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// The least sample that `share` of the samples do not exceed. There must be samples, and `share` must be in (0, 1].
inline double quantile(std::vector<double> samples, double share) {
  const auto rank = static_cast<std::ptrdiff_t>(std::ceil(share * static_cast<double>(samples.size())));
  const auto chosen = samples.begin() + rank - 1;
  std::ranges::nth_element(samples, chosen);
  return *chosen;
}

inline double median(std::vector<double> samples) { return quantile(std::move(samples), 0.5); }

}  // namespace fusewright
