#pragma once

#include "primitives/expressions.h"

/// What the files that implement expressions.h share.
namespace fusewright::prim {

/// Throws `Error` unless the two have one type; `action` is what the message calls the operation.
void require_same_type(std::string_view action, Value a, Value b);
/// Throws `Error` for a bool tensor.
void require_numbers(std::string_view action, Value x);

/// Whether the shapes are equal, guarded.
bool guard_same_shape(const Dims& a, const Dims& b);

/// x's axes, aligned at the end, broadcast to `shape`. Unlike `broadcast_to` it sets no limit on the result's size.
Value broadcast_view(Value x, const Dims& shape);

/// Applies the negative amounts of padding to one axis of x, and leaves in them what is still to be padded.
Value crop(Value x, int axis, Dim& before, Dim& after);

}  // namespace fusewright::prim
