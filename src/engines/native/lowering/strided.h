#pragma once

#include "base/axes.h"
#include "engines/native/loops/layout.h"
#include "primitives/program.h"

namespace fusewright::native {

/// A permutation of a value's axes, outermost in memory first.
using AxisOrder = std::vector<int>;

/// Fewer elements along an axis leave most lanes idle.
constexpr int64_t kLongAxis = 16;

/// Where a value's elements lie. Views, and most reshapes, only change this.
struct Strided {
  BufferId buffer;
  DType type;
  Dim offset;
  Dims shape;
  Dims strides;

  bool operator==(const Strided&) const = default;
  size_t rank() const { return shape.size(); }
  /// Whether the index on this axis makes a difference.
  bool moves(size_t axis) const { return shape[axis] != 1 && strides[axis] != 0; }
  int moving_axes() const;
  bool is_broadcast() const;
  /// The moving axes sorted by stride; the others keep their places.
  AxisOrder order() const;
  /// Walks the axes in `order`, which may leave some out.
  Access access(const AxisOrder& order) const;
  bool is_dense(const AxisOrder& order) const { return access(order).layout == dense_layout(product(shape)); }
};

Strided dense_in(BufferId buffer, DType type, const Dims& shape, const AxisOrder& order);
Strided viewed(const Strided& x, const prim::View& view, const Dims& shape);
/// `count` indices of one axis, from `start` on.
Strided part_of(Strided x, size_t axis, Dim start, Dim count);
/// x with size one on each axis that it does not move along.
Strided compacted(Strided x);
/// The reverse: x's axes of size one are broadcast.
Strided expanded(Strided x, const Dims& shape);
Strided with_axis(Strided x, size_t axis, Dim extent, Dim stride);
Strided with_axes_swapped(Strided x, size_t a, size_t b);
/// Nothing if the elements would have to move.
std::optional<Strided> reshaped(const Strided& x, const Dims& shape);
/// The order nearest to x's own in which a dense copy of x can be reshaped.
AxisOrder order_for_reshape(const Strided& x, const Dims& shape);
/// The innermost axis in `order` whose size is not one; -1 if there is none.
int innermost_axis(const Dims& shape, const AxisOrder& order);

}  // namespace fusewright::native
