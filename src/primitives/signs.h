#pragma once

#include "primitives/program.h"

namespace fusewright::prim {

/// For each value, whether the way that it is made shows that no element is below zero. It may still be NaN.
std::vector<bool> find_non_negative(const Program& program);

}  // namespace fusewright::prim
