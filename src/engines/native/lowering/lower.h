#pragma once

#include "engines/native/lowering/stage_builder.h"

namespace fusewright::native {

/// Gives every value a place and an axis order, and turns each primitive that computes into stages. A value follows
/// its operands' order, so the channels-last order of a convolution's result spreads through what comes after it.
StageGraph lower(const prim::Program& program, Compilation& compilation);

}  // namespace fusewright::native
