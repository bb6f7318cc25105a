#pragma once

#include "primitives/builder.h"

namespace fusewright::prim {

/// A literal of at most this many bytes is compared by content, and its views fold; a larger one is a weight.
constexpr size_t kSmallLiteralBytes = size_t{16} << 10;

/// Whether its shape and attributes hold no symbolic size.
bool is_static(const Instruction& instruction);

/// The `Literal` or `Sizes` that the value is, or that it shows through static views and reshapes; else null.
Value static_source(Value value);

/// The instruction's result as a literal, or a broadcast of one. Null unless its operands are constants and the result
/// is worth storing.
Value fold_constants(Builder& builder, const Instruction& instruction);

}  // namespace fusewright::prim
