#include "precision/accuracy.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "metrics/metrics.h"
#include "primitives/elements.h"

namespace fusewright {
namespace {

constexpr double kWrong = std::numeric_limits<double>::infinity();

/// The part of an item's relative error that its worst row holds.
double worst_row_error(const View& mine, const View& golden, Range item, int64_t row_length, Team& team) {
  long double worst = 0;
  long double squared_norm = 0;
  for (int64_t start = item.begin; start < item.end; start += row_length) {
    const Sums row = sum_up(mine, golden, {start, start + row_length}, team, SharedSpecials::CountAsZero);
    worst = std::max(worst, row.squared_gaps);
    squared_norm += row.golden.squares;
  }
  return static_cast<double>(std::sqrt(worst / squared_norm));
}

}  // namespace

double share_unequal(const Tensor& result, const Tensor& reference) {
  const size_t size = size_of(result.type());
  int64_t unequal = 0;
  for (int64_t index = 0; index < result.elements(); ++index) {
    unequal += std::memcmp(prim::element_address(result, index), prim::element_address(reference, index), size) ? 1 : 0;
  }
  return static_cast<double>(unequal) / static_cast<double>(result.elements());
}

Accuracy measure_accuracy(const Tensor& result, const Tensor& reference, std::string_view subject) {
  if (result.type() != reference.type() || result.shape() != reference.shape()) return {kWrong};
  Accuracy accuracy;
  const auto caveat = [&](std::string_view what) { accuracy.caveats.push_back(fmt::format("{} {}", subject, what)); };
  if (reference.elements() == 0) {
    caveat("is empty");
    return accuracy;
  }
  const int64_t items = reference.shape().size() >= 2 ? reference.shape().front() : 1;
  const int64_t item_size = reference.elements() / items;
  const int64_t row_length = reference.shape().empty() ? 1 : reference.shape().back();
  accuracy.rows = std::max<int64_t>(item_size / row_length, 1);
  int64_t zero_items = 0;
  bool all_finite = true;
  const View mine(result);
  const View golden(reference);
  Team alone(1);
  for (int64_t start = 0; start < reference.elements(); start += item_size) {
    const Range item{start, start + item_size};
    const Sums sums = sum_up(mine, golden, item, alone);
    const std::optional<double> error = relative_error(mine, golden, item, sums, alone);
    accuracy.error = std::max(accuracy.error, error);
    if (error > 0 && error < kWrong && row_length < item_size) {
      accuracy.row_error = std::max(accuracy.row_error, worst_row_error(mine, golden, item, row_length, alone));
    }
    zero_items += sums.golden.squares == 0 ? 1 : 0;
    all_finite &= std::isfinite(sums.golden.squares);
  }
  if (zero_items > 0) caveat(zero_items == items ? "is all zero" : "has batch items that are all zero");
  if (!all_finite) caveat("holds NaN or infinity");
  return accuracy;
}

Accuracy measure_accuracy(std::span<const Tensor> results, std::span<const Tensor> references) {
  if (results.size() != references.size()) return {kWrong};
  Accuracy accuracy;
  for (size_t i = 0; i < references.size(); ++i) {
    const Accuracy one = measure_accuracy(results[i], references[i], fmt::format("output {}", i));
    accuracy.error = std::max(accuracy.error, one.error);
    accuracy.caveats.insert(accuracy.caveats.end(), one.caveats.begin(), one.caveats.end());
  }
  return accuracy;
}

}  // namespace fusewright
