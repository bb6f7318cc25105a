#pragma once

#include "engines/native/lowering/stage_builder.h"

namespace fusewright::native {

/// Each chooses an algorithm and the result's layout, and adds the stages.
Strided lower_matmul(StageBuilder& builder, Strided a, Strided b);
Strided lower_conv(StageBuilder& builder, const prim::Conv& conv, Strided x, Strided weights, const Dims& shape);

}  // namespace fusewright::native
