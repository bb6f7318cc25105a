#pragma once

#include "engines/native/lowering/stage_builder.h"

/// int16 for a float32 matmul whose operands both vary, as attention's two do. No scale depends on a key that a mask
/// hides: queries and keys are scaled one by one, and so are values, whose scales move into the weights that meet them.
/// NaN and infinity travel in the scales, as NaN.
namespace fusewright::native {

/// Whether the sizes allow it. `a_is_non_negative` tells attention's weights from its queries.
bool suits_int16(const Strided& a, const Strided& b, bool a_is_non_negative);
Strided lower_int16_matmul(StageBuilder& builder, const Strided& a, const Strided& b, bool a_is_non_negative);

}  // namespace fusewright::native
