#pragma once

#include "engines/xla/stablehlo/operations.h"
#include "primitives/program.h"

namespace fusewright::xla {

/// Any `ScalarOp` but the two casts, on operands in their working type.
Value map(prim::ScalarOp op, const Values& operands);
/// `ScalarOp::Cast`, from and to any type.
Value cast(const Value& x, DType type);

/// The region that applies `op` to two scalars.
std::string combiner(Function& function, prim::ScalarOp op, DType type);
/// The scalar from which a fold with `op` starts.
Value identity_of(Function& function, prim::ScalarOp op, DType type);

}  // namespace fusewright::xla
