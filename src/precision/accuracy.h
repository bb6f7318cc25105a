#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fusewright/tensor.h"

namespace fusewright {

struct Accuracy {
  /// Infinite for a wrong shape or type. Absent if the reference has no finite, nonzero element to measure against.
  std::optional<double> error;
  /// Where the reference is a poor yardstick, such as "output 2 is all zero". Callers must show these.
  std::vector<std::string> caveats;
  /// The greatest error that one row of the last axis gives its item. Zero if an item is one row.
  double row_error = 0;
  int64_t rows = 1;  ///< In a batch item.
};

/// The relative L2 error, worst over outputs and batch items (the first axis, from rank two). Where the reference is
/// NaN, infinite or all zero, the result must be the same, or else the error is infinite.
Accuracy measure_accuracy(std::span<const Tensor> results, std::span<const Tensor> references);
/// The same for one output, which caveats call `subject`.
Accuracy measure_accuracy(const Tensor& result, const Tensor& reference, std::string_view subject);

/// Rounding may move a few indices and comparisons any distance, so those are counted. The two have one type and shape.
double share_unequal(const Tensor& result, const Tensor& reference);

}  // namespace fusewright
