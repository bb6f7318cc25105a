#pragma once

#include "primitives/array.h"
#include "primitives/program.h"

/// The interpreter's kernels. Each computes in a wide type and rounds or wraps once, to the type that `result` is
/// stored in. No sum's order depends on the team.
namespace fusewright::prim {

void run_map(ScalarOp op, std::span<const Array> operands, const Array& result, Team& team);
void run_reduce(const Reduce& reduce, const Array& operand, const Array& result, Team& team);
void run_concat(const Concat& concat, std::span<const Array> parts, const Array& result, Team& team);
void run_pad(const Array& data, const Array& fill, const Shape& before, const Array& result, Team& team);
void run_gather(const Array& data, std::span<const Array> indices, const Array& result, Team& team);

}  // namespace fusewright::prim
