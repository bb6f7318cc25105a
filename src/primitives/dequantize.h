#pragma once

#include "primitives/array.h"
#include "primitives/builder.h"

namespace fusewright::prim {

/// `Dequantize` of operands that broadcast to the codes' shape. Without scales, the result is int32.
Value dequantize(Value codes, Value zero_points, Value scales = {});

/// The interpreter's kernel, under the same terms as those in array_kernels.h.
void run_dequantize(const Dequantize& form, std::span<const Array> operands, const Array& result, Team& team);

}  // namespace fusewright::prim
