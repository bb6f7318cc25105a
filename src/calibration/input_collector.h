#pragma once

#include <map>
#include <string>

#include "base/fork.h"
#include "calibration/histogram.h"
#include "engines/layer_precisions.h"

namespace fusewright {

/// Running statistics of the inputs of a model's layers. Values that are not finite are left out. Thread-safe.
class InputCollector final : public InputObserver {
 public:
  /// Only histograms give `limits`.
  explicit InputCollector(bool keeps_histograms) : keeps_histograms_(keeps_histograms) {}

  void observe(const std::string& layer, std::span<const float> rows, int64_t channels) override;

  /// The ranges cover all that was seen. Means and deviations are rounded to bfloat16, as a plan stores them, and are
  /// left out where there were too few rows to say anything of other inputs.
  StatisticsByLayer statistics() const;
  /// The magnitude that int8's range should reach, by layer.
  std::map<std::string, float> limits(CalibrationMethod method) const;

 private:
  struct Layer {
    float low = 0;
    float high = 0;
    int64_t rows = 0;
    /// Whether its node has several contractions, of different depths.
    bool is_mixed = false;
    std::vector<double> sums;
    std::vector<double> squares;
    Histogram histogram;
  };

  bool keeps_histograms_;
  mutable ForkSafeMutex mutex_;
  std::map<std::string, Layer> layers_;
};

}  // namespace fusewright
