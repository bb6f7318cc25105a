#pragma once

#include "engines/engine.h"

namespace fusewright {

/// The oracle: interprets the primitives, unrewritten, in float64 and exact integers.
std::unique_ptr<Engine> make_reference_engine(int threads);

}  // namespace fusewright
