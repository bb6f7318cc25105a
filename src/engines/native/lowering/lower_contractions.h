#pragma once

#include "engines/native/lowering/coded.h"

/// Each of these chooses an algorithm and the result's layout, and adds the stages.
namespace fusewright::native {

Strided lower_matmul(StageBuilder& builder, const Strided& a, const Strided& b);
Strided lower_conv(StageBuilder& builder, const prim::Conv& conv, Strided x, Strided weights, const Dims& shape);

/// Whether a matmul with these operands is worth tiles, so that it can have another arithmetic than its type's.
bool is_tiled(const StageBuilder& builder, const Strided& a, const Strided& b);
/// The same for a convolution with these weights: whether it is anything but depthwise.
bool is_tiled(const prim::Conv& conv, const Strided& weights);

/// The int32 sums of products of codes, which are uint8 and int8, or both int16. `padding` is a scalar like x.
Strided lower_code_matmul(StageBuilder& builder, Strided a, const Strided& b);
Strided lower_code_conv(StageBuilder& builder, const prim::Conv& conv, Strided x, const Strided& padding,
                        Strided weights, const Dims& shape);

/// A float32 matmul with weights that `can_group`.
Strided lower_grouped_matmul(StageBuilder& builder, const Strided& a, const Coded& b);

}  // namespace fusewright::native
