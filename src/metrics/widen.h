#pragma once

#include "metrics/view.h"

namespace fusewright {

/// The most elements that `widen` takes at once. Two such pieces stay in the first-level cache.
constexpr int64_t kWidenedPiece = 512;

/// Reads some elements as numbers. With `parts` 2, each gives its real and its imaginary part, as a complex one must.
void widen(const View& view, Range elements, int parts, double* numbers);
/// The same, and exact for every 64-bit integer.
void widen(const View& view, Range elements, int parts, long double* numbers);

}  // namespace fusewright
