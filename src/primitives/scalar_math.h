#pragma once

#include <cstdint>

#include "primitives/program.h"

/// What each `ScalarOp` of one or two operands means, on the wide types of elements.h. An op of one operand ignores
/// `b`, comparisons give 0 or 1, and `Not` is bitwise. Storing an integer result wraps it to a narrower type.
namespace fusewright::prim {

double compute(ScalarOp op, double a, double b);
int64_t compute(ScalarOp op, int64_t a, int64_t b);
uint64_t compute(ScalarOp op, uint64_t a, uint64_t b);

}  // namespace fusewright::prim
