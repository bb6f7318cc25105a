#pragma once

#include "engines/native/lowering/stage_builder.h"

namespace fusewright::native {

using ConvPart = std::function<Strided(const prim::Conv&, const Strided& x, const Strided& weights, const Dims& shape)>;

/// A convolution that would spend much of its time on padding, as the sum of one for each tap of an axis, each over
/// only the positions at which that tap meets the image. Nothing for any other.
std::optional<Strided> sum_taps_apart(StageBuilder& builder, const prim::Conv& conv, const Strided& x,
                                      const Strided& weights, const Dims& shape, const ConvPart& lower_part);

}  // namespace fusewright::native
