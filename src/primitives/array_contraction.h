#pragma once

#include "primitives/array.h"
#include "primitives/program.h"

/// The interpreter's contractions, under the same terms as the kernels in array_kernels.h.
namespace fusewright::prim {

void run_matmul(const Array& a, const Array& b, const Array& result, Team& team);
/// `padded` holds the convolution's padding already.
void run_conv(const Conv& conv, const Array& padded, const Array& weights, const Array& result, Team& team);

}  // namespace fusewright::prim
