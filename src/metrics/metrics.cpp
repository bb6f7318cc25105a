#include "metrics/metrics.h"

#include <algorithm>
#include <cmath>

#include "base/check.h"

namespace fusewright {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

double narrow(long double value) { return static_cast<double>(value); }

Metrics::Spread spread_of(const Sums::Side& side, int64_t count) {
  return {narrow(side.total / count), narrow(std::sqrt(std::max(side.deviations, 0.0L) / count))};
}

}  // namespace

std::optional<double> relative_error(const View& mine, const View& golden, Range elements, const Sums& sums,
                                     Team& team) {
  const Sums rest = std::isfinite(sums.gaps) ? sums : sum_up(mine, golden, elements, team, SharedSpecials::CountAsZero);
  if (!std::isfinite(rest.gaps)) return kInfinity;
  if (rest.golden.squares == 0 && rest.gaps == 0) return std::nullopt;
  return narrow(std::sqrt(rest.squared_gaps / rest.golden.squares));
}

Metrics measure_metrics(const View& mine, const View& golden, Team& team, const MetricOptions& options) {
  if (mine.elements() != golden.elements()) {
    fail("cannot compare {} elements with {}", mine.elements(), golden.elements());
  }
  if (mine.elements() == 0) fail("the tensors are empty");
  const Range elements{0, options.limit > 0 ? std::min(options.limit, mine.elements()) : mine.elements()};
  const Sums sums = sum_up(mine, golden, elements, team);
  const long double my_norm = std::sqrt(sums.mine.squares);
  const long double golden_norm = std::sqrt(sums.golden.squares);
  Metrics metrics{.count = sums.count,
                  .both_negligible = my_norm <= kNegligible && golden_norm <= kNegligible,
                  .max_absolute_error = narrow(sums.largest_gap),
                  .mean_absolute_error = narrow(sums.gaps / sums.count),
                  .root_mean_square_error = narrow(std::sqrt(sums.squared_gaps / sums.count)),
                  .relative_distance = narrow(std::sqrt(sums.squared_gaps) / golden_norm),
                  .accumulated_relative_error = narrow(sums.ratios),
                  .max_relative_error = narrow(sums.largest_ratio),
                  .mean_relative_error = narrow(sums.ratios / sums.count),
                  .mine = spread_of(sums.mine, sums.count),
                  .golden = spread_of(sums.golden, sums.count),
                  .error = relative_error(mine, golden, elements, sums, team).value_or(0)};
  if (metrics.both_negligible) {
    metrics.cosine = 1;
    metrics.relative_distance = 0;
  } else if (my_norm != 0 && golden_norm != 0) {
    metrics.cosine = std::clamp(narrow(sums.products / (my_norm * golden_norm)), -1.0, 1.0);
  }
  if (golden_norm <= kNegligible && !metrics.both_negligible) {
    // No element has a relative error of its own, and yet the two do not agree.
    metrics.accumulated_relative_error = metrics.max_relative_error = metrics.mean_relative_error =
        std::isnan(my_norm) ? NAN : kInfinity;
  }
  if (options.divergence) metrics.divergence = divergence(mine, golden, elements, sums, team);
  return metrics;
}

}  // namespace fusewright
