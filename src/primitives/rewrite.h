#pragma once

#include "primitives/program.h"
#include "primitives/trace.h"

namespace fusewright::prim {

/// Applies the algebraic rules, in time linear in the program.
Program rewrite(const Program& program, Trace& trace);

}  // namespace fusewright::prim
