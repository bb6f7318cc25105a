#include "precision/accuracy.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "primitives/elements.h"

namespace fusewright {
namespace {

constexpr double kWrong = std::numeric_limits<double>::infinity();
constexpr int64_t kPiece = 256;

struct ItemComparison {
  std::optional<double> error;
  double row_error = 0;
  bool all_finite = true;
  bool all_zero = true;
};

ItemComparison compare_item(const Tensor& result, const Tensor& reference, Range elements) {
  ItemComparison item;
  bool mismatch = false;
  // Wide enough that no square of a double overflows or vanishes.
  long double squared_gap = 0;
  long double squared_norm = 0;
  long double before_row = 0;
  long double worst_row = 0;
  const int64_t row_length = reference.shape().empty() ? 1 : reference.shape().back();
  int64_t left_in_row = row_length;
  std::array<double, kPiece> results;
  std::array<double, kPiece> references;
  for (int64_t start = elements.begin; start < elements.end; start += kPiece) {
    const size_t count = std::min(kPiece, elements.end - start);
    prim::load_elements(result.type(), prim::element_address(result, start), 1, std::span(results).first(count));
    prim::load_elements(result.type(), prim::element_address(reference, start), 1, std::span(references).first(count));
    for (size_t i = 0; i < count; ++i) {
      const double given = results[i];
      const double expected = references[i];
      item.all_finite &= std::isfinite(expected);
      item.all_zero &= expected == 0;
      if (std::isfinite(given) && std::isfinite(expected)) {
        const long double wide = expected;
        squared_gap += (given - wide) * (given - wide);
        squared_norm += wide * wide;
      } else {
        mismatch |= std::isnan(expected) ? !std::isnan(given) : given != expected;
      }
      if (--left_in_row > 0) continue;
      worst_row = std::max(worst_row, squared_gap - std::exchange(before_row, squared_gap));
      left_in_row = row_length;
    }
  }
  if (mismatch || (squared_norm == 0 && squared_gap > 0)) {
    item.error = kWrong;
  } else if (squared_norm > 0) {
    item.error = static_cast<double>(std::sqrt(squared_gap / squared_norm));
    if (row_length < elements.size()) item.row_error = static_cast<double>(std::sqrt(worst_row / squared_norm));
  }
  return item;
}

/// Complex numbers as floats, with the same items.
Tensor as_rows_of_parts(const Tensor& tensor) {
  Shape shape = tensor.shape().empty() ? Shape{1} : tensor.shape();
  shape.back() *= 2;
  return {prim::as_real_parts(tensor).type(), std::move(shape), tensor.data()};
}

}  // namespace

Accuracy measure_accuracy(const Tensor& result, const Tensor& reference, std::string_view subject) {
  if (result.type() != reference.type() || result.shape() != reference.shape()) return {kWrong};
  if (is_complex(result.type()))
    return measure_accuracy(as_rows_of_parts(result), as_rows_of_parts(reference), subject);
  Accuracy accuracy;
  const auto caveat = [&](std::string_view what) { accuracy.caveats.push_back(fmt::format("{} {}", subject, what)); };
  if (reference.elements() == 0) {
    caveat("is empty");
    return accuracy;
  }
  const int64_t items = reference.shape().size() >= 2 ? reference.shape().front() : 1;
  const int64_t item_size = reference.elements() / items;
  int64_t zero_items = 0;
  bool all_finite = true;
  for (int64_t start = 0; start < reference.elements(); start += item_size) {
    const ItemComparison item = compare_item(result, reference, {start, start + item_size});
    accuracy.error = std::max(accuracy.error, item.error);
    accuracy.row_error = std::max(accuracy.row_error, item.row_error);
    zero_items += item.all_zero ? 1 : 0;
    all_finite &= item.all_finite;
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
