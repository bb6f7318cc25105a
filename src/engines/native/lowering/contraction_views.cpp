#include "engines/native/lowering/contraction_views.h"

#include <algorithm>

namespace fusewright::native {

AxisOrder channels_last(size_t rank) {
  AxisOrder order = row_major(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

std::pair<AxisOrder, int> batches_and_rows(const Strided& b) {
  const int m = static_cast<int>(b.rank()) - 2;
  AxisOrder order = row_major(m + 1);
  const auto rows = std::ranges::stable_partition(order, [&](int axis) { return axis < m && b.moves(axis); });
  const auto batches = static_cast<int>(rows.begin() - order.begin());
  return {std::move(order), batches};
}

MatMulFactors::MatMulFactors(const Strided& a, const Strided& b)
    : depth(static_cast<int>(a.rank()) - 1),
      both{with_axis(a, depth + 1, b.shape.back(), 0), with_axis(b, depth - 1, a.shape[depth - 1], 0)},
      order(row_major(depth + 2)) {
  if (b.shape.back() != 1 && b.strides[depth - 1] == 1 && b.strides.back() != 1)
    std::swap(order[depth], order[depth + 1]);
}

Strided MatMulFactors::without_depth(Strided sums) const {
  sums.shape.erase(sums.shape.begin() + depth);
  sums.strides.erase(sums.strides.begin() + depth);
  return sums;
}

Strided matmul_by_loop(StageBuilder& builder, const Strided& a, const Strided& b) {
  const MatMulFactors factors(a, b);
  return factors.without_depth(builder.reduce(prim::ScalarOp::Add, factors.both, {{factors.depth}}, factors.order));
}

std::optional<Strided> padded_image(StageBuilder& builder, const prim::Conv& conv, const Strided& x,
                                    const Strided& fill, const AxisOrder& order, int64_t beyond) {
  Dims before{0, 0};
  Dims after{0, 0};
  before.insert(before.end(), conv.before.begin(), conv.before.end());
  after.insert(after.end(), conv.after.begin(), conv.after.end());
  after.back() = after.back() + beyond;
  if (before == Dims(x.rank()) && after == Dims(x.rank())) return std::nullopt;
  return builder.padded(x, before, after, fill, order);
}

ConvViews::ConvViews(const prim::Conv& conv, const Strided& x, const Strided& weights, const Dims& shape) {
  const int spatial_rank = static_cast<int>(x.rank()) - 2;
  const Dim channels = weights.shape[1];
  windows = {x.buffer, x.type, x.offset, {x.shape[0], conv.groups}, {x.strides[0], x.strides[1] * channels}};
  row_axes = {0};
  for (int axis = 0; axis < spatial_rank; ++axis) {
    windows = with_axis(windows, windows.rank(), shape[axis + 2], x.strides[axis + 2] * conv.strides[axis]);
    row_axes.push_back(axis + 2);
  }
  windows = with_axis(windows, windows.rank(), channels, x.strides[1]);
  for (int axis = 0; axis < spatial_rank; ++axis) {
    windows = with_axis(windows, windows.rank(), weights.shape[axis + 2], x.strides[axis + 2] * conv.dilations[axis]);
  }
  const int64_t per_group = weights.shape[0].hint() / conv.groups;
  filters = with_axis(part_of(weights, 0, 0, per_group), 0, conv.groups, weights.strides[0] * per_group);

  depth_axes = windows.order();
  std::erase_if(depth_axes, [&](int axis) { return axis < 2 + spatial_rank; });
  for (const int axis : depth_axes) filter_depth_axes.push_back(axis - spatial_rank);
}

ConvFactors::ConvFactors(const ConvViews& views, const Dims& shape)
    : both{with_axis(views.windows, kResult, views.filters.shape[1], 0), with_axis(views.filters, 0, shape[0], 0)} {
  for (size_t axis = 2; axis < shape.size(); ++axis) both[1] = with_axis(both[1], axis + 1, shape[axis], 0);
  depth = axes();
  depth.erase(depth.begin(), depth.begin() + std::ssize(shape) + 1);
}

Strided conv_by_loop(StageBuilder& builder, const ConvViews& views, const Dims& shape) {
  const ConvFactors factors(views, shape);
  return builder.reshape(builder.reduce(prim::ScalarOp::Add, factors.both, factors.depth, factors.axes()), shape);
}

}  // namespace fusewright::native
