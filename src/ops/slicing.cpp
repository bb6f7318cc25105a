#include <algorithm>
#include <numeric>

#include "ops/formulas.h"
#include "ops/table.h"

namespace fusewright::ops {
namespace {

Outputs lower_concat(Call& call) {
  return concat(call.inputs(), checked_axis(call.required<int64_t>("axis"), call.input(0).rank()));
}

Dims split_sizes(Call& call, Dim total) {
  const auto parts = static_cast<int64_t>(call.output_count());
  if (parts == 0 || call.integer("num_outputs", parts) != parts) fail("the node has the wrong number of outputs");
  if (const std::optional<Dims> given = call.sizes_or_attribute(1, "split")) {
    const bool negative = std::ranges::any_of(*given, [](Dim size) { return guard_less(size, 0); });
    if (negative || std::ssize(*given) != parts || !guard_equal(std::reduce(given->begin(), given->end()), total)) {
      fail("[{}] does not split a size of {} into {} outputs", fmt::join(*given, ","), total, parts);
    }
    return *given;
  }
  const Dim part = call.opset() >= 18 ? ceil_div(total, Dim(parts)) : divide_evenly(total, parts, "the axis's size");
  Dims sizes(parts, part);
  sizes.back() = total - part * (parts - 1);
  if (guard_less(sizes.back(), 0)) fail("a size of {} cannot be split into {} outputs", total, parts);
  return sizes;
}

Outputs lower_split(Call& call) {
  const Value x = call.input(0);
  const int axis = call.axis(0, x.rank());
  std::vector<Value> parts;
  Dim start = 0;
  for (const Dim size : split_sizes(call, x.dim(axis))) {
    parts.push_back(slice(x, axis, start, size));
    start = start + size;
  }
  return parts;
}

/// Counts a negative index from the end and clamps it. Guards, unlike min and max, leave a plain polynomial.
Dim resolve_index(Dim index, Dim size, Dim low, Dim high) {
  if (guard_less(index, 0)) return guard_less(index, low - size) ? low : index + size;
  return guard_less(high, index) ? high : index;
}

Value slice_between(Value x, int axis, Dim start, Dim end, int64_t step) {
  if (step == 0) fail("a step is zero");
  const Dim size = x.dim(axis);
  if (guard_equal(size, 0)) return x;
  const bool forward = step > 0;
  const Dim high = forward ? size : size - 1;
  const Dim first = resolve_index(start, size, 0, high);
  const Dim last = resolve_index(end, size, forward ? 0 : -1, high);
  const Dim span = forward ? last - first : first - last;
  if (guard_less(span, 1)) return slice(x, axis, 0, 0);
  const bool is_huge = step > Call::kMaxCount || step < -Call::kMaxCount;
  if (is_huge && (forward ? guard_less_equal(span, step) : guard_less_equal(step, -span)))
    return slice(x, axis, first, 1);
  return slice(x, axis, first, ceil_div(span, Dim(std::abs(step))), step);
}

Outputs lower_slice(Call& call) {
  Value x = call.input(0);
  const std::optional<Dims> starts = call.sizes_or_attribute(1, "starts");
  const std::optional<Dims> ends = call.sizes_or_attribute(2, "ends");
  if (!starts || !ends) fail("'starts' or 'ends' is missing");
  const size_t count = starts->size();
  const std::vector<int> axes =
      call.axes(3, x.rank()).value_or(axis_range(0, std::min(x.rank(), static_cast<int>(count))));
  const Shape steps = call.optional_input(4) ? pin_all(call.sizes(4, "steps")) : Shape(count, 1);
  if (ends->size() != count || axes.size() != count || steps.size() != count) {
    fail("there are {} starts, {} ends, {} axes and {} steps", count, ends->size(), axes.size(), steps.size());
  }
  for (size_t i = 0; i < count; ++i) x = slice_between(x, axes[i], (*starts)[i], (*ends)[i], steps[i]);
  return x;
}

enum class PadMode : uint8_t { Constant, Edge, Reflect, Wrap };

/// For padding that is wider than the data, and so passes over it more than once.
Value pad_by_index(Value x, int axis, Dim before, Dim after, PadMode mode) {
  const Dim size = x.dim(axis);
  const Value padded = x.builder().iota(before + size + after);
  const Value period = size_like(padded, mode == PadMode::Wrap ? size : 2 * size - 2);
  const Value phase = modulo(padded - size_like(padded, before), period);
  return take(x, mode == PadMode::Wrap ? phase : minimum(phase, period - phase), axis);
}

struct AxisPadding {
  int axis;
  Dim before;
  Dim after;
};

/// Pads with the data's own elements, by amounts that are not negative. Each margin is padded on its own along the
/// later axes, so that every element is copied once.
Value pad_from_data(Value x, std::span<const AxisPadding> paddings, PadMode mode) {
  constexpr size_t kMostAxesAtOnce = 2;  // The pieces triple with each.
  if (paddings.empty()) return x;
  if (paddings.size() > kMostAxesAtOnce)
    return pad_from_data(pad_from_data(x, paddings.first(1), mode), paddings.subspan(1), mode);
  const auto [axis, before, after] = paddings.front();
  const auto along_the_rest = [&](Value part) { return pad_from_data(part, paddings.subspan(1), mode); };
  const Dim size = x.dim(axis);
  if (guard_equal(size, 0)) fail("axis {} is empty, so it has no elements to pad with", axis);
  const bool repeats = mode == PadMode::Edge || guard_equal(size, 1);
  if (!repeats && (!guard_less(before, size) || !guard_less(after, size)))
    return along_the_rest(pad_by_index(x, axis, before, after, mode));
  const auto margin = [&](Dim count, bool is_first) {
    if (repeats) return repeat_each(slice(x, axis, is_first ? 0 : size - 1, 1), axis, count);
    if (mode == PadMode::Wrap) return slice(x, axis, is_first ? size - count : 0, count);
    return slice(x, axis, is_first ? count : size - 2, count, -1);
  };
  const Value middle = along_the_rest(x);
  return prim::concat({along_the_rest(margin(before, true)), middle, along_the_rest(margin(after, false))}, axis);
}

Outputs lower_pad(Call& call) {
  Value x = call.input(0);
  const auto mode = call.choice<PadMode>("mode", {{"constant", PadMode::Constant},
                                                  {"edge", PadMode::Edge},
                                                  {"reflect", PadMode::Reflect},
                                                  {"wrap", PadMode::Wrap}});
  const std::vector<int> axes = call.axes(3, x.rank()).value_or(axis_range(0, x.rank()));
  const Dims amounts = call.sizes_or_attribute(1, "pads").value_or(Dims());
  if (amounts.size() != 2 * axes.size()) fail("'pads' has {} elements for {} axes", amounts.size(), axes.size());
  Dims before(x.rank(), 0);
  Dims after(x.rank(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    before[axes[i]] = amounts[i];
    after[axes[i]] = amounts[axes.size() + i];
  }

  const Value given = call.optional_input(2);
  const Value fill = given && product(given.shape()) != 0 ? call.scalar(2) : like(x, call.real("value", 0));
  if (mode == PadMode::Constant) return pad(x, before, after, fill);
  const auto crop = [](Dim amount) { return guard_less(amount, 0) ? amount : 0; };
  std::vector<AxisPadding> paddings;
  for (const int axis : axes) {
    x = pad_axis(x, axis, crop(before[axis]), crop(after[axis]), fill);
    const AxisPadding padding{axis, before[axis] - crop(before[axis]), after[axis] - crop(after[axis])};
    if (padding.before != 0 || padding.after != 0) paddings.push_back(padding);
  }
  return pad_from_data(x, paddings, mode);
}

Outputs lower_center_crop_pad(Call& call) {
  Value x = call.input(0);
  const auto* const given = call.find<Shape>("axes");
  const std::vector<int> axes = given != nullptr ? checked_axes(*given, x.rank()) : axis_range(0, x.rank());
  require_shape(call.input(1), {std::ssize(axes)}, "'shape'");
  const Dims shape = call.sizes(1, "shape");
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim growth = shape[i] - x.dim(axes[i]);
    const Dim before = guard_less(growth, 0) ? -floor_div(-growth, 2) : floor_div(growth, 2);
    x = pad_axis(x, axes[i], before, growth - before, like(x, 0));
  }
  return x;
}

constexpr auto kOps = std::to_array<Op>({
    {"CenterCropPad", lower_center_crop_pad},
    {"Concat", lower_concat},
    {"Pad", lower_pad},
    {"Slice", lower_slice},
    {"Split", lower_split},
});

}  // namespace

std::span<const Op> slicing_ops() { return kOps; }

}  // namespace fusewright::ops
