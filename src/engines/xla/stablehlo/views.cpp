#include "engines/xla/stablehlo/views.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/numbers.h"
#include "engines/xla/stablehlo/elementwise.h"
#include "primitives/views.h"

namespace fusewright::xla {
namespace {

/// For each axis of the source, those of the view that walk along it.
std::vector<Axes> walkers_of(const Viewed& x) {
  std::vector<Axes> walkers(x.source.rank());
  for (const int64_t axis : x.varying_axes()) walkers[x.view.axes[axis].source].push_back(axis);
  return walkers;
}

/// Cuts each axis that has at most one walker down to what is read of it, in the order of reading.
Value sliced(const Viewed& x, const std::vector<Axes>& walkers) {
  Shape starts = hints(x.view.starts);
  Shape counts(starts.size(), 1);
  Shape steps(starts.size(), 1);
  Axes backwards;
  for (int64_t axis = 0; axis < x.source.rank(); ++axis) {
    if (walkers[axis].size() > 1) {
      starts[axis] = 0;
      counts[axis] = x.source.shape[axis];
    } else if (!walkers[axis].empty()) {
      const int64_t step = x.view.axes[walkers[axis].front()].step;
      counts[axis] = x.shape[walkers[axis].front()];
      steps[axis] = std::abs(step);
      if (step > 0) continue;
      starts[axis] += (counts[axis] - 1) * step;
      backwards.push_back(axis);
    }
  }
  Value part = slice(x.source, starts, counts, steps);
  if (backwards.empty()) return part;
  return part.function->add("reverse", {part}, part.type, part.shape, "dimensions = " + array_of(backwards));
}

/// The positions that several walkers reach together on one axis, in a row.
Value positions_of(const Viewed& x, int64_t axis, const Axes& walkers) {
  Function& function = *x.source.function;
  const Shape shape = select_axes(x.shape, walkers);
  Value positions = integer_like({&function, -1, DType::Int64, shape}, x.view.starts[axis].hint());
  for (int64_t index = 0; const int64_t walker : walkers) {
    positions =
        positions + iota(function, DType::Int64, shape, index++) * integer_like(positions, x.view.axes[walker].step);
  }
  return reshape(positions, {count_elements(shape)});
}

struct Windows {
  explicit Windows(int64_t rank) : sizes(rank, 1), strides(rank, 1), dilations(rank, 1), before(rank, 0) {}
  Shape sizes;
  Shape strides;
  Shape dilations;
  Shape before;
};

Value reduce_window(prim::ScalarOp op, const Value& x, const Windows& windows) {
  Shape shape;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const int64_t span = (windows.sizes[axis] - 1) * windows.dilations[axis] + 1;
    shape.push_back((windows.before[axis] + x.shape[axis] - span) / windows.strides[axis] + 1);
  }
  Function& function = *x.function;
  return function.add("reduce_window", {x, identity_of(function, op, x.type)}, x.type, shape,
                      fmt::format("window_dimensions = {}, window_strides = {}, window_dilations = {}, padding = {}",
                                  array_of(windows.sizes), array_of(windows.strides), array_of(windows.dilations),
                                  padding_of(windows.before, Shape(x.rank(), 0))),
                      combiner(function, op, x.type));
}

/// Folds each of the axes that is a window sliding forwards, leaving it with size one.
void fold_windows(prim::ScalarOp op, const std::vector<int>& axes, Viewed& x) {
  const auto is_folded = [&](int64_t axis) { return std::ranges::binary_search(axes, axis); };
  const std::vector<Axes> walkers = walkers_of(x);
  Windows windows(x.source.rank());
  Shape starts(x.source.rank(), 0);
  Shape counts = x.source.shape;
  for (int64_t axis = 0; axis < x.source.rank(); ++axis) {
    if (walkers[axis].size() != 2) continue;
    int64_t position = walkers[axis][0];
    int64_t window = walkers[axis][1];
    if (is_folded(position)) std::swap(position, window);
    if (is_folded(position) || !is_folded(window) || x.view.axes[position].step < 0 || x.view.axes[window].step < 0)
      continue;
    windows.sizes[axis] = std::exchange(x.shape[window], 1);
    windows.strides[axis] = std::exchange(x.view.axes[position].step, 1);
    windows.dilations[axis] = x.view.axes[window].step;
    starts[axis] = std::exchange(x.view.starts[axis], 0).hint();
    counts[axis] -= starts[axis];
  }
  if (count_elements(windows.sizes) > 1)
    x.source = reduce_window(op, slice(x.source, starts, counts, Shape(counts.size(), 1)), windows);
}

}  // namespace

Viewed Viewed::whole(const Value& value) {
  return {value, prim::identity_view(static_cast<int>(value.rank())), value.shape};
}

Axes Viewed::varying_axes() const {
  Axes axes = axis_range<int64_t>(0, rank());
  std::erase_if(axes, [this](int64_t axis) { return !varies_along(axis); });
  return axes;
}

Value Viewed::only(const Axes& axes) const {
  const std::vector<Axes> walkers = walkers_of(*this);
  Value x = sliced(*this, walkers);
  Axes walked;
  for (int64_t axis = 0; axis < source.rank(); ++axis) {
    if (walkers[axis].size() > 1) x = take(x, positions_of(*this, axis, walkers[axis]), axis);
    walked = joined(walked, walkers[axis]);
  }
  Axes places;
  for (const int64_t axis : walked) places.push_back(std::ranges::find(axes, axis) - axes.begin());
  return arrange(reshape(x, select_axes(shape, walked)), places, select_axes(shape, axes));
}

Viewed with_static_starts(Viewed x, const std::function<Value(Dim)>& value_of) {
  Values operands{x.source};
  Shape counts;
  for (int64_t axis = 0; const Axes& walkers : walkers_of(x)) {
    int64_t behind = 0;
    int64_t ahead = 0;
    for (const int64_t walker : walkers) {
      const int64_t step = x.view.axes[walker].step;
      (step < 0 ? behind : ahead) += (x.shape[walker] - 1) * std::abs(step);
    }
    operands.push_back(value_of(std::exchange(x.view.starts[axis++], behind) - behind));
    counts.push_back(behind + 1 + ahead);
  }
  x.source =
      x.source.function->add("dynamic_slice", operands, x.source.type, counts, "slice_sizes = " + array_of(counts));
  return x;
}

Value reduce(const prim::Reduce& form, Viewed x) {
  fold_windows(form.op, form.axes, x);
  Value value = x.value();
  Axes folded;
  Shape remaining;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (x.shape[axis] > 1 && std::ranges::binary_search(form.axes, axis)) {
      folded.push_back(axis);
      x.shape[axis] = 1;
    } else {
      remaining.push_back(x.shape[axis]);
    }
  }
  if (folded.empty()) return value;
  Function& function = *value.function;
  return reshape(function.add("reduce", {value, identity_of(function, form.op, value.type)}, value.type, remaining,
                              "dimensions = " + array_of(folded), combiner(function, form.op, value.type)),
                 x.shape);
}

Value scan(const prim::Scan& form, const Value& x) {
  // XLA knows this form, and does not sum each window anew.
  Windows windows(x.rank());
  windows.sizes[form.axis] = x.shape[form.axis];
  windows.before[form.axis] = x.shape[form.axis] - 1;
  return reduce_window(form.op, x, windows);
}

}  // namespace fusewright::xla
