#pragma once

#include "primitives/builder.h"

namespace fusewright::prim {

/// Whether the value has no elements; the builder has guarded that already.
bool is_empty(Value value);

/// A simpler value that equals this instruction, which is not empty. If there is none it gives null, and leaves the
/// instruction spelt in the one way that the builder stores.
Value canonicalize(Builder& builder, Instruction& instruction);

}  // namespace fusewright::prim
