#include <algorithm>

#include "ops/formulas.h"
#include "ops/quantization.h"
#include "ops/table.h"
#include "ops/window.h"
#include "primitives/byte_codes.h"

namespace fusewright::ops {
namespace {

/// The windows of a pooling node over its input.
class Pool {
 public:
  explicit Pool(Call& call) : x_(call.input(0)), ceil_mode_(call.flag("ceil_mode")) {
    require_min_rank(x_, 3, "the input");
    Window window = read_window(call, call.required<Shape>("kernel_shape"), x_.rank() - 2);
    window.settle_padding(x_.shape());
    axes_ = window.axes;
    for (const WindowAxis& axis : axes_) counts_.push_back(axis.count(x_.dim(axis.axis), ceil_mode_));
  }

  /// A tensor of the input's shape as [N, C, positions.., window..], with `fill` outside it.
  Value windows_of(Value data, Value fill) const {
    data = padded(data, fill);
    for (const WindowAxis& axis : axes_) data = windows_along(data, axis);
    return data;
  }

  /// Folds each window of what `windows_of` gave, keeping the window's axes.
  Value fold_keeping_axes(ScalarOp op, Value windowed) const { return reduce(op, windowed, window_axes()); }
  Value fold(ScalarOp op, Value windowed) const { return squeeze(fold_keeping_axes(op, windowed), window_axes()); }

  /// The same for a tensor of the input's shape. Windows that overlap much are folded one axis at a time.
  Value pool(ScalarOp op, Value data, Value fill) const {
    const auto overlaps = [](const WindowAxis& axis) { return axis.size >= 4 * axis.stride; };
    if (!std::ranges::all_of(axes_, overlaps)) return fold(op, windows_of(data, fill));
    data = padded(data, fill);
    for (const WindowAxis& axis : axes_) data = squeeze(reduce(op, windows_along(data, axis), {-1}), {-1});
    return data;
  }
  Value total(Value data) const { return pool(ScalarOp::Add, data, like(data, 0)); }
  Value peak(Value data) const { return pool(ScalarOp::Max, data, lowest(data)); }

  /// Whether no window lies wholly in the padding.
  bool always_meets_input() const {
    return std::ranges::all_of(axes_, [](const WindowAxis& axis) {
      const auto is_thin = [&](Dim padding) { return padding.is_static() && padding.hint() < axis.size; };
      return axis.dilation == 1 && is_thin(axis.before) && is_thin(axis.after);
    });
  }

  /// The number of elements that each window averages, in `sample`'s type; a constant where it does not vary.
  Value divisor(Value sample, bool count_padding) const {
    Value divisor = like(sample, 1);
    for (const WindowAxis& axis : axes_) {
      const Dim skipped = count_padding ? 0 : axis.before;
      const Dim counted_after = count_padding ? axis.after : 0;
      if (skipped == 0 && (reach(axis) == 0 || reach(axis) == counted_after)) {
        divisor = divisor * size_like(sample, axis.size);
        continue;
      }
      const Value position = axis.padded_positions(x_.builder(), count(axis));
      const Dim counted = axis.before - skipped + x_.dim(axis.axis) + counted_after;
      const Value inside = cast(is_inside(position - size_like(position, skipped), counted), sample.type());
      divisor = divisor * along_axis(sum(inside, {1}), axis.axis, x_.rank());
    }
    return divisor;
  }

 private:
  Value padded(Value data, Value fill) const {
    Dims before(data.rank(), 0);
    Dims after(data.rank(), 0);
    for (const WindowAxis& axis : axes_) {
      before[axis.axis] = axis.before;
      after[axis.axis] = reach(axis);
    }
    return pad(data, before, after, fill);
  }
  Value windows_along(Value data, const WindowAxis& axis) const {
    return windows(data, axis.axis, count(axis), axis.size, axis.stride, axis.dilation);
  }

  Dim count(const WindowAxis& axis) const { return counts_[axis.axis - 2]; }
  std::vector<int> window_axes() const { return axis_range(x_.rank(), 2 * x_.rank() - 2); }

  /// How far windows reach past the input's end; a bound that holds for all sizes, if that depends on them.
  Dim reach(const WindowAxis& axis) const {
    const Dim exact = (count(axis) - 1) * axis.stride + axis.span() - axis.before - x_.dim(axis.axis);
    if (exact.is_static()) return max(exact, 0);
    return axis.after + (ceil_mode_ ? axis.stride - 1 : 0);
  }

  Value x_;
  bool ceil_mode_;
  std::vector<WindowAxis> axes_;
  Dims counts_;
};

/// A tensor of x's shape that holds each element's offset, with the spatial axes in row- or column-major order.
Value element_offsets(Value x, bool column_major) {
  Value offset = positions(x, 0) * size_like(positions(x, 0), x.dim(1)) + positions(x, 1);
  for (int i = 2; i < x.rank(); ++i) {
    const int axis = column_major ? x.rank() + 1 - i : i;
    offset = offset * size_like(offset, x.dim(axis)) + positions(x, axis);
  }
  return offset;
}

/// For each window, the least of the `offsets` at which it has its maximum.
Value first_peaks(const Pool& pool, Value windowed, Value offsets) {
  const Value last = size_like(offsets, product(offsets.shape()) - 1);
  const Value is_peak = either(equal(windowed, pool.fold_keeping_axes(ScalarOp::Max, windowed)), is_nan(windowed));
  return pool.fold(ScalarOp::Min, select(is_peak, pool.windows_of(offsets, last), last));
}

Outputs lower_max_pool(Call& call) {
  const Value x = call.input(0);
  const Pool pool(call);
  const bool column_major = call.flag("storage_order");
  // The greatest code has the greatest value, and the next layer can then take codes too.
  if (const auto coded = prim::byte_codes_of(x); coded && !call.wants_output(1) && pool.always_meets_input()) {
    const Value codes = pool.peak(coded->codes);
    return real_value(codes, like(x, coded->scale), like(codes, coded->zero_point));
  }
  if (!call.wants_output(1)) return pool.peak(x);

  const Value windowed = pool.windows_of(x, lowest(x));
  const Value y = pool.fold(ScalarOp::Max, windowed);

  const Value offsets = element_offsets(x, /*column_major=*/false);
  const Dim elements = product(x.shape());
  const Value first = first_peaks(pool, windowed, offsets);
  return {y, column_major ? take(reshape(element_offsets(x, column_major), {elements}), first, 0) : first};
}

/// MaxPool whose indices count within one channel of one image.
Outputs lower_max_pool_in_plane(Call& call) {
  const Value x = call.input(0);
  const Pool pool(call);
  const Value windowed = pool.windows_of(x, lowest(x));
  const Value offsets = element_offsets(slice(slice(x, 0, 0, 1), 1, 0, 1), /*column_major=*/false);
  return {pool.fold(ScalarOp::Max, windowed),
          cast(first_peaks(pool, windowed, cast(offsets, DType::Int32)), DType::Int64)};
}

Outputs lower_average_pool(Call& call) {
  const Value x = widen(call.input(0));
  const Pool pool(call);
  return cast(pool.total(x) * (1 / pool.divisor(x, call.flag("count_include_pad"))), call.input(0).type());
}

Outputs lower_qlinear_average_pool(Call& call) {
  auto attributes = call.node().attributes;
  attributes.erase("channels_last");
  for (const auto& entry : attributes) call.ignore({entry.first});
  const int channels = call.flag("channels_last") ? -1 : 1;
  const Value y = call.lower_as("AveragePool", {move_axis(real_input(call, 0), channels, 1)}, std::move(attributes));
  return quantized_output(call, move_axis(y, 1, channels), 3, call.input(0).type());
}

Outputs lower_lp_pool(Call& call) {
  const Value x = call.input(0);
  const Pool pool(call);
  return cast(lp_norm(widen(x), call.integer("p", 2), [&pool](Value terms) { return pool.total(terms); }), x.type());
}

std::vector<int> spatial_axes(Value x) {
  require_min_rank(x, 2, "the input");
  return axis_range(2, x.rank());
}

Outputs lower_global_max_pool(Call& call) { return reduce(ScalarOp::Max, call.input(0), spatial_axes(call.input(0))); }

Outputs lower_global_average_pool(Call& call) {
  const Value x = call.input(0);
  return cast(mean(widen(x), spatial_axes(x)), x.type());
}

Outputs lower_global_lp_pool(Call& call) {
  const Value x = call.input(0);
  const auto total = [](Value terms) { return sum(terms, spatial_axes(terms)); };
  return cast(lp_norm(widen(x), call.integer("p", 2), total), x.type());
}

Outputs lower_max_unpool(Call& call) {
  const Value x = call.input(0);
  require_min_rank(x, 3, "the input");
  require_shape(call.input(1), x.shape(), "the indices");
  Dims shape = x.shape();
  for (const WindowAxis& axis : read_window(call, call.required<Shape>("kernel_shape"), x.rank() - 2).axes) {
    shape[axis.axis] = (x.dim(axis.axis) - 1) * axis.stride + axis.span() - axis.before - axis.after;
  }
  if (call.optional_input(2)) shape = call.sizes(2, "output_shape");
  return reshape(scatter(broadcast_to(like(x, 0), {product(shape)}), x, {call.input(1)}, std::nullopt), shape);
}

/// Adds up overlapping windows. The axes `at` and `at + 1` of x, over a window and over the windows, become one.
Value overlap_add(Value x, int at, const WindowAxis& axis, Dim size) {
  const Value zero = like(x, 0);
  x = move_axis(axis.split_phases(x, at), at + 1, at + 2);
  const Dim taps = x.dim(at);
  const Dim length = x.dim(at + 1) + (taps - 1) * axis.phase_dilation();
  if (taps != 1) {
    // Lines that are read back shorter than they were laid out each start later than the one before.
    x = fit_axis(x, at + 1, length + axis.phase_dilation(), zero);
    x = slice(reshape_axes(x, at, at + 2, {taps * x.dim(at + 1)}), at, 0, taps * length);
    x = sum(reshape_axes(x, at, at + 1, {taps, length}), {at});
  }
  x = reshape_axes(x, at, at + 3, {length * axis.stride});
  return slice(fit_axis(x, at, axis.before + size + axis.after, zero), at, axis.before, size);
}

/// The same. Where every tap of a window meets another window, their shifted lines are summed where they lie, so that
/// only the two ends of the axis are padded.
Value overlap_add_in_place(Value x, int at, const WindowAxis& axis, Dim size) {
  constexpr int64_t kMostTaps = 7;
  const int64_t rim = axis.span() - 1;
  const Dim count = x.dim(at + 1);
  if (axis.stride != 1 || axis.size == 1 || axis.size > kMostTaps || !count.is_static() || count.hint() < 4 * rim)
    return overlap_add(x, at, axis, size);
  WindowAxis unpadded = axis;
  unpadded.before = unpadded.after = 0;
  const auto end = [&](Dim first_window, int64_t start) {
    return slice(overlap_add(slice(x, at + 1, first_window, rim), at, unpadded, 2 * rim), at, start, rim);
  };
  const auto line = [&](int64_t tap) {
    return slice(element_at(x, at, tap), at, rim - tap * axis.dilation, count - rim);
  };
  Value middle = line(0);
  for (int64_t tap = 1; tap < axis.size; ++tap) middle = middle + line(tap);
  return slice(prim::concat({end(0, 0), middle, end(count - rim, rim)}, at), at, axis.before, size);
}

Outputs lower_col2im(Call& call) {
  const Value x = call.input(0);
  require_rank(x, 3, "the input");
  const Dims image = call.sizes(1, "image_shape");
  const Shape block = pin_all(call.sizes(2, "block_shape"));
  const auto spatial = static_cast<int>(image.size());
  const Window window = read_window(call, block, spatial);
  if (spatial == 0) fail("'image_shape' is empty");

  Dims shape =
      joined({x.dim(0), divide_evenly(x.dim(1), product(to_dims(block)), "the input's second size")}, to_dims(block));
  for (int i = 0; i < spatial; ++i) shape.push_back(window.axes[i].count(image[i], /*ceil_mode=*/false));
  const bool has_no_sums = !is_float(x.type()) && (x.type() == DType::Bool || is_storage_type(x.type()));
  Value y = reshape(has_no_sums ? cast(x, DType::Int32) : widen(x), shape);
  for (int i = 0; i < spatial; ++i)
    y = overlap_add_in_place(move_axis(y, 2 + spatial, 3 + i), 2 + i, window.axes[i], image[i]);
  return cast(y, x.type());
}

constexpr auto kOps = std::to_array<Op>({
    {"AveragePool", lower_average_pool},
    {"Col2Im", lower_col2im},
    {"GlobalAveragePool", lower_global_average_pool},
    {"GlobalLpPool", lower_global_lp_pool},
    {"GlobalMaxPool", lower_global_max_pool},
    {"LpPool", lower_lp_pool},
    {"MaxPool", lower_max_pool},
    {"MaxUnpool", lower_max_unpool},
    microsoft("QLinearAveragePool", lower_qlinear_average_pool),
    own("MaxPoolInPlane", lower_max_pool_in_plane),
});

}  // namespace

std::span<const Op> pooling_ops() { return kOps; }

}  // namespace fusewright::ops
