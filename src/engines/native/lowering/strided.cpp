#include "engines/native/lowering/strided.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "engines/native/codegen/lanes.h"

namespace fusewright::native {

int Strided::moving_axes() const {
  return static_cast<int>(std::ranges::count_if(row_major(rank()), [this](int axis) { return moves(axis); }));
}

bool Strided::is_broadcast() const { return moving_axes() + std::ranges::count(shape, Dim(1)) < std::ssize(shape); }

AxisOrder Strided::order() const {
  AxisOrder order = row_major(rank());
  AxisOrder moving;
  std::ranges::copy_if(order, std::back_inserter(moving), [this](int axis) { return moves(axis); });
  std::ranges::stable_sort(moving, std::greater<>(), [this](int axis) { return std::abs(strides[axis].hint()); });
  auto next = moving.begin();
  for (int& axis : order) {
    if (moves(axis)) axis = *next++;
  }
  return order;
}

Access Strided::access(const AxisOrder& order) const {
  Layout runs;
  for (const int axis : order) runs.push_back({shape[axis], strides[axis]});
  return {buffer, offset, coalesce(runs)};
}

Strided dense_in(BufferId buffer, DType type, const Dims& shape, const AxisOrder& order) {
  Strided dense{buffer, type, 0, shape, Dims(shape.size())};
  Dim stride = 1;
  for (const int axis : std::views::reverse(order)) {
    dense.strides[axis] = stride;
    stride = stride * shape[axis];
  }
  return dense;
}

Strided viewed(const Strided& x, const prim::View& view, const Dims& shape) {
  Strided result{x.buffer, x.type, x.offset, shape, {}};
  for (size_t axis = 0; axis < x.rank(); ++axis) result.offset = result.offset + view.starts[axis] * x.strides[axis];
  for (const auto& [source, step] : view.axes) {
    result.strides.push_back(source == prim::View::kBroadcast ? 0 : x.strides[source] * step);
  }
  return result;
}

Strided part_of(Strided x, size_t axis, Dim start, Dim count) {
  x.offset = x.offset + start * x.strides[axis];
  x.shape[axis] = count;
  return x;
}

Strided compacted(Strided x) {
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (!x.moves(axis)) x.shape[axis] = 1;
  }
  return x;
}

Strided expanded(Strided x, const Dims& shape) {
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (x.shape[axis] == 1) x.strides[axis] = 0;
  }
  x.shape = shape;
  return x;
}

Strided with_axis(Strided x, size_t axis, Dim extent, Dim stride) {
  x.shape.insert(x.shape.begin() + static_cast<int>(axis), extent);
  x.strides.insert(x.strides.begin() + static_cast<int>(axis), stride);
  return x;
}

Strided with_axes_swapped(Strided x, size_t a, size_t b) {
  std::swap(x.shape[a], x.shape[b]);
  std::swap(x.strides[a], x.strides[b]);
  return x;
}

std::optional<Strided> reshaped(const Strided& x, const Dims& shape) {
  Strided result{x.buffer, x.type, x.offset, shape, Dims(shape.size())};
  Layout rest = x.access(row_major(x.rank())).layout;
  Dim taken = 1;
  for (size_t axis = shape.size(); axis-- > 0 && !rest.empty();) {
    // The outermost run takes all that is left, since the counts are equal even where their expressions differ.
    const bool outermost = rest.size() == 1;
    result.strides[axis] = rest.back().stride * taken;
    taken = taken * shape[axis];
    if (!outermost && taken == rest.back().extent) {
      rest.pop_back();
      taken = 1;
    }
  }
  return rest.size() <= 1 ? std::optional(result) : std::nullopt;
}

AxisOrder order_for_reshape(const Strided& x, const Dims& shape) {
  // Runs of axes that map onto whole axes of the new shape may lie in any order among themselves.
  struct Group {
    AxisOrder axes;
    int64_t finest = INT64_MAX;
    bool is_short = true;  // Whether each of its axes is.
  };
  Dims ends;
  std::partial_sum(shape.begin(), shape.end(), std::back_inserter(ends), std::multiplies<>());
  std::vector<Group> groups(1);
  Dim count = 1;
  for (int axis = 0; axis < std::ssize(x.shape); ++axis) {
    groups.back().axes.push_back(axis);
    if (x.moves(axis)) groups.back().finest = std::min(groups.back().finest, std::abs(x.strides[axis].hint()));
    groups.back().is_short &= x.shape[axis].is_static() && x.shape[axis].hint() <= ir::kMostNearStride;
    count = count * x.shape[axis];
    if (std::ranges::find(ends, count) != ends.end()) groups.emplace_back();
  }
  // Lanes gain more from a long axis with small gaps than from very short ones without.
  std::ranges::stable_sort(groups, std::greater<>(), [](const Group& group) {
    return group.is_short ? std::max(group.finest, ir::kMostNearStride + 1) : group.finest;
  });
  AxisOrder order;
  for (const Group& group : groups) order.insert(order.end(), group.axes.begin(), group.axes.end());
  return reshaped(dense_in(x.buffer, x.type, x.shape, order), shape) ? order : row_major(x.rank());
}

int innermost_axis(const Dims& shape, const AxisOrder& order) {
  const auto found = std::ranges::find_if(order.rbegin(), order.rend(), [&](int axis) { return shape[axis] != 1; });
  return found == order.rend() ? -1 : *found;
}

}  // namespace fusewright::native
