#include "model/accuracy.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "primitives/elements.h"

namespace fusewright {
namespace {

constexpr double kWrong = std::numeric_limits<double>::infinity();

struct ItemComparison {
  std::optional<double> error;
  bool all_finite = true;
  bool all_zero = true;
};

ItemComparison compare_item(const Tensor& result, const Tensor& reference, Range elements) {
  ItemComparison item;
  bool mismatch = false;
  // Wide enough that no square of a double overflows or vanishes.
  long double squared_gap = 0;
  long double squared_norm = 0;
  for (int64_t i = elements.begin; i < elements.end; ++i) {
    const long double given = prim::load_element<double>(result, i);
    const long double expected = prim::load_element<double>(reference, i);
    item.all_finite &= std::isfinite(expected);
    item.all_zero &= expected == 0;
    if (std::isfinite(given) && std::isfinite(expected)) {
      squared_gap += (given - expected) * (given - expected);
      squared_norm += expected * expected;
    } else {
      mismatch |= std::isnan(expected) ? !std::isnan(given) : given != expected;
    }
  }
  if (mismatch || (squared_norm == 0 && squared_gap > 0)) {
    item.error = kWrong;
  } else if (squared_norm > 0) {
    item.error = static_cast<double>(std::sqrt(squared_gap / squared_norm));
  }
  return item;
}

void compare_output(const Tensor& result, const Tensor& reference, size_t index, Accuracy& accuracy) {
  const auto caveat = [&](std::string_view what) {
    accuracy.caveats.push_back(fmt::format("output {} {}", index, what));
  };
  if (result.type() != reference.type() || result.shape() != reference.shape()) {
    accuracy.error = kWrong;
    return;
  }
  if (reference.elements() == 0) {
    caveat("is empty");
    return;
  }
  const int64_t items = reference.shape().size() >= 2 ? reference.shape().front() : 1;
  const int64_t item_size = reference.elements() / items;
  int64_t zero_items = 0;
  bool all_finite = true;
  for (int64_t start = 0; start < reference.elements(); start += item_size) {
    const ItemComparison item = compare_item(result, reference, {start, start + item_size});
    accuracy.error = std::max(accuracy.error, item.error);
    zero_items += item.all_zero ? 1 : 0;
    all_finite &= item.all_finite;
  }
  if (zero_items > 0) caveat(zero_items == items ? "is all zero" : "has batch items that are all zero");
  if (!all_finite) caveat("holds NaN or infinity");
}

}  // namespace

Accuracy measure_accuracy(std::span<const Tensor> results, std::span<const Tensor> references) {
  if (results.size() != references.size()) return {kWrong};
  Accuracy accuracy;
  for (size_t i = 0; i < references.size(); ++i) compare_output(results[i], references[i], i, accuracy);
  return accuracy;
}

}  // namespace fusewright
