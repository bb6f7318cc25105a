#pragma once

#include "engines/native/lowering/stage_builder.h"

namespace fusewright::native {

/// The result of a `prim::Dequantize`, or a view of it, as its operands. A contraction may never need it otherwise.
struct Coded {
  /// Packed codes are walked as if each had an element of its own.
  Strided codes;
  Strided zero_points;
  std::optional<Strided> scales;
  prim::Dequantize form;

  /// Whether each line along the axis has one zero point and one scale.
  bool is_uniform_along(size_t axis) const { return !zero_points.moves(axis) && !(scales && scales->moves(axis)); }
  bool is_element_wise() const { return form.block == 1 && form.bits == 8; }
};

Coded make_coded(StageBuilder& builder, const prim::Dequantize& form, std::span<const Strided> operands,
                 const Dims& shape);
bool is_constant(const StageBuilder& builder, const Coded& x);
/// Nothing if the blocks would be cut up, or a scale or zero point would have to move.
std::optional<Coded> viewed(const Coded& x, const prim::View& view, const Dims& shape);
std::optional<Coded> reshaped(StageBuilder& builder, const Coded& x, const Dims& shape);
/// The values, for what `make_coded` gave.
Strided decode(StageBuilder& builder, const Coded& x);

}  // namespace fusewright::native
