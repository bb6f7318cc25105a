#pragma once

#include "ops/call.h"

namespace fusewright::ops {

/// Complex numbers as two tensors. Without an imaginary part they are real.
struct Complex {
  Value real;
  Value imaginary;
};

Complex conjugate(const Complex& z);
/// The first `bins` of the discrete Fourier transform along the last axis, whose size is pinned. It takes O(n log n)
/// for every length, in matmuls by the transforms of short ones.
Complex fourier_transform(const Complex& z, int64_t bins);

}  // namespace fusewright::ops
