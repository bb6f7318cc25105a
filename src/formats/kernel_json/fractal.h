#pragma once

#include "formats/draft.h"

namespace fusewright::kernel_json {

using drafting::Value;

/// The side of a tile of FRACTAL_NZ.
constexpr int64_t kTile = 16;
/// Between matrices and the layout FRACTAL_NZ. An axis of size one stays so, to broadcast.
Value to_fractal(const Value& x);
/// The padding stays.
Value from_fractal(const Value& x);

}  // namespace fusewright::kernel_json
