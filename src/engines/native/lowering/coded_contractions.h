#pragma once

#include "engines/native/lowering/coded.h"

/// Contractions of two quantised operands, as exact sums of products of their codes. Zero points and scales are applied
/// to the sums. Each function gives nothing if its operands do not allow that.
namespace fusewright::native {

std::optional<Strided> lower_coded_matmul(StageBuilder& builder, const Coded& a, const Coded& b);
std::optional<Strided> lower_coded_conv(StageBuilder& builder, const prim::Conv& conv, const Coded& x,
                                        const Coded& weights, const Dims& shape);

}  // namespace fusewright::native
