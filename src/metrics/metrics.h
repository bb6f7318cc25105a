#pragma once

#include <optional>

#include "metrics/sums.h"

namespace fusewright {

/// How a tensor differs from a golden one. docs/compare.md has the formulas.
struct Metrics {
  struct Spread {
    double mean;
    double deviation;
  };

  int64_t count;
  bool both_negligible;
  std::optional<double> cosine;  ///< Absent if one side alone is all zero.
  double max_absolute_error;
  double mean_absolute_error;
  double root_mean_square_error;
  double relative_distance;
  double accumulated_relative_error;
  double max_relative_error;
  double mean_relative_error;
  std::optional<double> divergence;  ///< Absent if it was not asked for.
  Spread mine;
  Spread golden;
  double error;  ///< `relative_error`, or zero where that is absent.
};

struct MetricOptions {
  int64_t limit = 0;       ///< Measure only so many elements from the start; zero for all.
  bool divergence = true;  ///< It takes a second pass.
};

/// Throws `Error` unless both have the same number of elements, and at least one. Their types may differ.
Metrics measure_metrics(const View& mine, const View& golden, Team& team, const MetricOptions& options = {});

/// The relative L2 error that budgets are set in, from the `sums` of these elements. Where the golden is NaN, infinite
/// or all zero, mine must be the same, or else the error is infinite. Absent if nothing else is left to measure.
std::optional<double> relative_error(const View& mine, const View& golden, Range elements, const Sums& sums,
                                     Team& team);

}  // namespace fusewright
