#pragma once

#include <vector>

namespace fusewright::native {

/// The transforms of F(m, 3), which gives m results of a three-tap filter from m + 2 products:
/// y = output * ((weights * g) . (input * d)).
struct WinogradMatrices {
  using Matrix = std::vector<std::vector<double>>;

  /// m is 2 or 4.
  explicit WinogradMatrices(int m);

  Matrix input;    ///< (m + 2) x (m + 2)
  Matrix weights;  ///< (m + 2) x 3
  Matrix output;   ///< m x (m + 2)
};

}  // namespace fusewright::native
