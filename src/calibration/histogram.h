#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "fusewright/calibration.h"

namespace fusewright {

/// Counts magnitudes in a fixed number of bins, whose width is a power of two that doubles as larger ones come. So the
/// counts do not depend on their order.
class Histogram {
 public:
  /// `largest` is their greatest finite magnitude. Those that are not finite are left out.
  void add(std::span<const float> values, float largest);
  /// The magnitude that int8's range should reach. Zero if nothing else was seen.
  float limit(CalibrationMethod method) const;

 private:
  int64_t bins_covering(double share) const;
  int64_t entropy_bins() const;
  double divergence(int64_t bins) const;

  std::vector<int64_t> counts_;
  int64_t zeros_ = 0;
  double width_ = 0;
  float largest_ = 0;
};

}  // namespace fusewright
