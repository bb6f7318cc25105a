#pragma once

#include "primitives/program.h"

namespace fusewright::xla {

/// The program for the present shapes alone, which it pins, with all that they decide folded. Sizes that shape nothing,
/// such as a loop's counter, stay symbolic in `Sizes` and in the starts of views.
prim::Program with_static_shapes(const prim::Program& program);

}  // namespace fusewright::xla
