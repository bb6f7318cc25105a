#pragma once

#include <algorithm>
#include <cmath>

#include "base/check.h"
#include "fusewright/tensor.h"

namespace fusewright::ops {

/// The length of a Range over floats of that type. Throws `Error` if it is absurd.
inline int64_t real_range_length(DType type, double span, double step) {
  constexpr double kTooLong = 0x1p40;
  // Rounded as the inputs' own type would, so that 0.3f / 0.1f is three steps and not a little more.
  const double length = std::ceil(
      type == DType::Float64 ? span / step : static_cast<double>(static_cast<float>(span) / static_cast<float>(step)));
  if (std::isnan(length) || length > kTooLong) fail("a span of {} in steps of {} has no usable length", span, step);
  return static_cast<int64_t>(std::max(length, 0.0));
}

}  // namespace fusewright::ops
