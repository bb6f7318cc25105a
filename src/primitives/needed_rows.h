#pragma once

#include "primitives/program.h"
#include "primitives/trace.h"

namespace fusewright::prim {

/// Where one position of an axis is all that is used, as the first token is by a classifier, the row-wise instructions
/// before compute only that. Their values lose their names. Nothing changes unless a matmul is among them.
Program keep_needed_rows(Program program, Trace& trace);

}  // namespace fusewright::prim
