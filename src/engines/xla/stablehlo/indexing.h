#pragma once

#include <span>

#include "engines/xla/stablehlo/views.h"

namespace fusewright::xla {

/// XLA lets no index fail, so a run gives a *witness* for each tensor of them: the greatest index plus `size`, without
/// a sign. It is under twice the size only if all are in range.
Value witness_of(const Value& indices, int64_t size);
/// Throws `Error` with an index that is out of range, if there was one.
void check_witness(uint64_t witness, int64_t size);
/// With those that count from the end counted from the start.
Value from_start(const Value& indices, int64_t size);

// The primitives of these names, for indices that count from the start.
Value gather(const Viewed& data, std::span<const Viewed> indices);
Value scatter(const prim::Scatter& form, const Value& data, const Value& updates, const Values& indices);
Value sort(const prim::Sort& form, const Value& x, const Shape& shape);

Value dequantize(const prim::Dequantize& form, const Values& operands, const Shape& shape);

}  // namespace fusewright::xla
