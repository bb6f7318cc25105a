#pragma once

#include "engines/native/codegen/maths_formats.h"
#include "primitives/program.h"

/// The scalar ops on generated values.
namespace fusewright::native::ir {

Value load_element(Address address, DType type, int lanes, Value mask);
void store_element(Address address, DType type, Value value, Value mask);

/// `type` is the result's. Transcendentals are our own code, within seven units in the last place,
/// except that sigmoid may give zero for a subnormal result.
Value apply(prim::ScalarOp op, DType type, std::span<const Value> operands);
/// `ScalarOp::Bitcast`, which unlike the ops of `apply` has to know the type of its operand.
Value bitcast(Value x, DType from, DType to);
/// What a reduction by `op` starts from.
Value identity(prim::ScalarOp op, DType type);

}  // namespace fusewright::native::ir
