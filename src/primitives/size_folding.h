#pragma once

#include "primitives/builder.h"

namespace fusewright::prim {

/// The elements of a small integer or bool tensor that is a `Literal`, `Sizes`, or a static view of either.
std::optional<Dims> symbolic_elements(Value value);

/// The instruction's result as `Sizes` or a literal. Null unless it is small integer arithmetic on sizes.
Value fold_sizes(Builder& builder, const Instruction& instruction);

}  // namespace fusewright::prim
