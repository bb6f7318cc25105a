#pragma once

#include "engines/xla/stablehlo/operations.h"
#include "primitives/program.h"

namespace fusewright::xla {

/// A `prim::View` that is not yet written out, so that what reads it need not repeat elements.
struct Viewed {
  Value source;
  prim::View view;
  Shape shape;

  static Viewed whole(const Value& value);

  int64_t rank() const { return std::ssize(shape); }
  bool varies_along(int64_t axis) const { return shape[axis] != 1 && view.axes[axis].source != prim::View::kBroadcast; }
  Axes varying_axes() const;
  /// With only these axes, which include all that it varies along.
  Value only(const Axes& axes) const;
  Value value() const { return only(axis_range<int64_t>(0, rank())); }
};

/// The same elements, from just the part of the source that they span. `value_of` gives an int64 scalar.
Viewed with_static_starts(Viewed x, const std::function<Value(Dim)>& value_of);

/// Sliding windows are folded where they lie, by `reduce_window`.
Value reduce(const prim::Reduce& form, Viewed x);
Value scan(const prim::Scan& form, const Value& x);

}  // namespace fusewright::xla
