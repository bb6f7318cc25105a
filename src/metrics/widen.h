#pragma once

#include "metrics/view.h"

/// Compiles a function for each vector width. The loader picks the widest that the CPU has.
/// Clang 22 fails to emit an implicit constructor or destructor that only such a function uses.
#ifdef __x86_64__
#define FUSEWRIGHT_EVERY_WIDTH __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define FUSEWRIGHT_EVERY_WIDTH
#endif

namespace fusewright {

/// The most elements that `widen` takes at once. Two such pieces stay in the first-level cache.
constexpr int64_t kWidenedPiece = 512;

/// Reads some elements as numbers. With `parts` 2, each gives its real and its imaginary part, as a complex one must.
void widen(const View& view, Range elements, int parts, double* numbers);
/// The same, and exact for every 64-bit integer.
void widen(const View& view, Range elements, int parts, long double* numbers);

}  // namespace fusewright
