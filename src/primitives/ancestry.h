#pragma once

#include <functional>

#include "primitives/builder.h"

namespace fusewright::prim {

/// The roots and all that they are computed from, in order. It does not look behind values that `stops` holds for.
std::vector<ValueId> values_behind(const Program& program, std::vector<ValueId> roots,
                                   const std::function<bool(ValueId)>& stops);
/// The same in a program that is being built.
std::vector<Value> values_behind(const std::vector<Value>& roots, const std::function<bool(Value)>& stops);

}  // namespace fusewright::prim
