#pragma once

#include "ops/call.h"

namespace fusewright::ops {

/// NumPy's einsum, as matrix products of the operands from left to right.
Value einsum(std::string equation, const std::vector<Value>& operands);

}  // namespace fusewright::ops
