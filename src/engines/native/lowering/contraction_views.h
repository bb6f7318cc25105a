#pragma once

#include <array>

#include "engines/native/lowering/stage_builder.h"

/// Matmuls and convolutions as views of their operands, and as the plain loops that serve any type.
namespace fusewright::native {

/// With fewer channels than this, an image is convolved in whatever layout it has.
constexpr int64_t kChannelsWorthMoving = 8;

/// For the axes (image, channel, spatial..).
AxisOrder channels_last(size_t rank);

/// A batch axis along which B stays the same only adds rows. Gives A's other axes than its depth, and how many lead.
std::pair<AxisOrder, int> batches_and_rows(const Strided& b);

/// The operands over the axes (batch.., row, depth, column).
struct MatMulFactors {
  MatMulFactors(const Strided& a, const Strided& b);
  Strided without_depth(Strided sums) const;

  int depth;
  std::array<Strided, 2> both;
  AxisOrder order;  ///< In which B is read as it lies.
};

/// A product of broadcasts summed in an ordinary loop.
Strided matmul_by_loop(StageBuilder& builder, const Strided& a, const Strided& b);

/// x in `order`, within the convolution's padding and `beyond` more at the end of its last axis. Nothing if
/// there is none.
std::optional<Strided> padded_image(StageBuilder& builder, const prim::Conv& conv, const Strided& x,
                                    const Strided& fill, const AxisOrder& order, int64_t beyond = 0);

struct ConvViews {
  /// `x` starts with the padding, and `shape` is the result's.
  ConvViews(const prim::Conv& conv, const Strided& x, const Strided& weights, const Dims& shape);

  Strided windows;       ///< (image, group, position.., channel, tap..)
  Strided filters;       ///< (group, result, channel, tap..)
  AxisOrder row_axes;    ///< Of the windows.
  AxisOrder depth_axes;  ///< Of the windows, in the order of their memory, so that runs are as long as they can be.
  AxisOrder filter_depth_axes;
};

/// The windows and the filters over the axes (image, group, result, position.., channel, tap..).
struct ConvFactors {
  static constexpr int kGroup = 1;
  static constexpr int kResult = 2;

  ConvFactors(const ConvViews& views, const Dims& shape);
  AxisOrder axes() const { return row_major(both[0].rank()); }

  std::array<Strided, 2> both;
  AxisOrder depth;  ///< The axes that are summed over.
};

Strided conv_by_loop(StageBuilder& builder, const ConvViews& views, const Dims& shape);

}  // namespace fusewright::native
