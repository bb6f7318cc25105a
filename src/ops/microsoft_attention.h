#pragma once

#include "ops/table.h"

namespace fusewright::ops {

/// What ONNX Runtime's Attention does once its input is projected to [batch, sequence, query + key + value], bias
/// included. The other operands may be omitted. Gives the output, as `type`, and the present state.
Outputs attend_to_projection(Call& call, Value projected, Value mask, Value past, Value bias, DType type);

}  // namespace fusewright::ops
