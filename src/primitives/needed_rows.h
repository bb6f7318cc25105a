#pragma once

#include "primitives/program.h"
#include "primitives/trace.h"

namespace fusewright::prim {

/// Where one position of an axis is all that is used, as the first token is by a classifier, the row-wise instructions
/// before compute only that. Their values lose their names. Nothing changes unless a matmul by weights is among them.
/// Attention's products stay whole, since those of one row could not take the precision that a plan pins.
Program keep_needed_rows(Program program, Trace& trace);

}  // namespace fusewright::prim
