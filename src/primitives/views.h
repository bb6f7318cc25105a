#pragma once

#include "primitives/builder.h"

/// Unchecked ways to make and recognise views, for the builder, the expressions and the rewrites.
namespace fusewright::prim {

View identity_view(int rank);
Value view_of(Value x, View view, Dims shape);
/// x under a shape of the same rank: its axes of size one are broadcast, and the others keep their first elements.
Value resized(Value x, Dims shape);
/// The one element of x, everywhere.
Value splat(Value x, Dims shape);

/// Whether the axis has size one or repeats one element.
bool is_uniform_along(Value x, int axis);
/// Whether it is a `View` that repeats elements along some axis.
bool is_broadcast(const Instruction& instruction);

/// A `Map` computed once along each axis that all its operands repeat, and broadcast after. Null if there is none.
Value map_before_broadcast(Builder& builder, const Instruction& map);

}  // namespace fusewright::prim
