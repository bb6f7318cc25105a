#pragma once

#include <cstdint>
#include <span>

namespace fusewright {

/// The error of one result of one sample.
struct SampleError {
  double whole;
  double worst_row = 0;  ///< What would be left if all other rows were exact. Zero for a result without rows.
  int64_t rows = 1;
};

/// The error that unseen inputs of the same kind should stay under, given those of some samples: between 1.1 and 50
/// times the worst, and the more so the fewer and the more widely spread they are.
double unseen_error_bound(std::span<const SampleError> errors);

}  // namespace fusewright
