#pragma once

#include "primitives/program.h"

namespace fusewright::prim {

bool has_complex128(const Program& program);

/// No engine moves elements of 16 bytes. This makes each complex128 value a float64 one with a last axis of two, which
/// has the same bytes.
Program split_complex128(const Program& program);

}  // namespace fusewright::prim
