#pragma once

#include "engines/native/lowering/contraction_views.h"

/// Contractions with too few rows or columns for a register tile, as loops. Each of those few gets a stage of its own.
/// The stages walk the large operand alike, so they are merged, as far as their sums fit the registers, and share its
/// loads.
namespace fusewright::native {

/// For a matmul of which one side has a few rows or columns, and is not worth packing. Nothing for any other.
std::optional<Strided> narrow_matmul(StageBuilder& builder, const Strided& a, const Strided& b);

/// For many short rows that give a few results each, as when points are transformed: with the lanes along the rows.
/// Nothing for any other matmul.
std::optional<Strided> shallow_matmul(StageBuilder& builder, const Strided& a, const Strided& b);

/// For a type that has no tiles. Up to six equal parts of the rows take the place of the few, and then
/// the rows that are left over.
Strided matmul_by_shared_loops(StageBuilder& builder, const Strided& a, const Strided& b);

/// With the lanes along the image's lines. It must have its channels first, as the result then has.
Strided conv_along_lines(StageBuilder& builder, const ConvViews& views, const Dims& shape);
/// With the lanes along the channels, each a group of its own. The image and the result have them last.
Strided conv_along_channels(StageBuilder& builder, ConvViews views, const Dims& shape);

}  // namespace fusewright::native
