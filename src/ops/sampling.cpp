#include "ops/formulas.h"
#include "ops/table.h"
#include "ops/window.h"

namespace fusewright::ops {
namespace {

enum class Interpolation : uint8_t { Linear, Nearest, Cubic };
enum class Outside : uint8_t { Zeros, Border, Reflection };

/// One of the input positions, along one axis, that each output mixes.
struct Tap {
  Value index;
  Value weight;
  Value inside;
};

/// Where grid coordinates in [-1, 1] fall on one axis of the input.
class GridAxis {
 public:
  GridAxis(Dim size, bool align_corners, Outside outside)
      : size_(size), align_corners_(align_corners), outside_(outside) {}

  std::vector<Tap> taps(Value grid, Interpolation interpolation) const {
    const Value position = (grid + 1) * extent(grid) * 0.5 + low();
    if (interpolation == Interpolation::Nearest) return {tap(round_to_even(fold_back(position)), like(grid, 1))};
    if (interpolation == Interpolation::Linear) return linear_taps(fold_back(position));
    std::vector<Tap> taps;
    for (int offset = -1; offset <= 2; ++offset) {
      const Value source = floor(position) + offset;
      taps.push_back(tap(fold_back(source), cubic_weight(position - source, -0.75)));
    }
    return taps;
  }

  std::vector<Tap> linear_taps(Value position) const {
    const Value left = floor(position);
    return {tap(left, 1 - (position - left)), tap(left + 1, position - left)};
  }

 private:
  /// The grid's range, in positions, is `extent` long and starts at `low`.
  double low() const { return align_corners_ ? 0 : -0.5; }
  Value extent(Value sample) const { return size_like(sample, align_corners_ ? size_ - 1 : size_); }

  Value fold_back(Value position) const {
    if (outside_ == Outside::Zeros) return position;
    if (outside_ == Outside::Reflection) {
      const Value period = maximum(extent(position) * 2, like(position, 1));
      const Value phase = remainder(abs(position - low()), period);
      position = minimum(phase, period - phase) + low();
    }
    return clamp(position, like(position, 0), size_like(position, size_ - 1));
  }

  Tap tap(Value source, Value weight) const { return {clamped_index(source, size_), weight, is_inside(source, size_)}; }

  Dim size_;
  bool align_corners_;
  Outside outside_;
};

/// Mixes over every combination of one tap from each of `axes`, after those already `chosen`.
Value mix(Value data, std::span<const std::vector<Tap>> axes, const std::vector<Value>& chosen) {
  if (axes.empty()) return gather(data, chosen);
  Value total;
  for (const Tap& tap : axes.front()) {
    std::vector<Value> indices = chosen;
    indices.push_back(tap.index);
    const Value term = select(tap.inside, mix(data, axes.subspan(1), indices) * tap.weight, like(data, 0));
    total = total ? total + term : term;
  }
  return total;
}

int spatial_rank(Value x) {
  constexpr int kMaxSpatial = 4;  // The taps multiply with each axis.
  require_min_rank(x, 3, "X");
  if (x.rank() - 2 > kMaxSpatial) fail_unsupported("more than {} spatial axes are not supported", kMaxSpatial);
  return x.rank() - 2;
}

/// What DeformConv's kernel meets, as [batch, offset groups, their channels, kernel.., positions..].
Value deformed_samples(Call& call, Value x, const Window& window, const Dims& counts) {
  const int spatial = spatial_rank(x);
  const int64_t groups = checked_count(call.integer("offset_group", 1), "offset_group");
  const Dims kernel = sizes_of(call.input(1), 2, x.rank());
  // Splits the second axis of an input that has `parts` numbers for each element of each group's kernel.
  const auto by_element = [&](size_t index, int64_t parts, std::string_view role) {
    require_shape(call.input(index), joined({x.dim(0), product(kernel) * groups * parts}, counts), role);
    return reshape_axes(widen(call.input(index)), 1, 2, joined(joined({groups, 1}, kernel), {parts}));
  };
  std::vector<std::vector<Tap>> taps;
  for (int i = 0; const WindowAxis& axis : window.axes) {
    const Value offset = element_at(by_element(2, spatial, "'offset'"), 3 + spatial, i);
    const Value regular = positions(offset, 3 + i) * static_cast<double>(axis.dilation) +
                          positions(offset, 3 + spatial + i) * static_cast<double>(axis.stride);
    const Value position = cast(regular - size_like(regular, axis.before), offset.type()) + offset;
    taps.push_back(GridAxis(x.dim(axis.axis), /*align_corners=*/true, Outside::Zeros).linear_taps(position));
    ++i;
  }
  const Value grouped = reshape_axes(x, 1, 2, {groups, divide_evenly(x.dim(1), groups, "the number of channels")});
  const Value samples = mix(unsqueeze(grouped, axis_range(3, 3 + 2 * spatial)), taps, {});
  return call.optional_input(4) ? samples * element_at(by_element(4, 1, "'mask'"), 3 + spatial, 0) : samples;
}

Outputs lower_deform_conv(Call& call) {
  const Value x = widen(call.input(0));
  const Value weights = widen(call.input(1));
  Window window = read_convolution_window(call, x, weights);
  window.settle_padding(x.shape());
  Dims counts;
  for (const WindowAxis& axis : window.axes) counts.push_back(axis.count(x.dim(axis.axis), /*ceil_mode=*/false));
  const int64_t groups = checked_count(call.integer("group", 1), "group");
  if (!guard_equal(x.dim(1), weights.dim(1) * groups))
    fail("{} does not fit weights {} in {} groups", describe(x), describe(weights), groups);
  const Dim depth = product(sizes_of(weights, 1, weights.rank()));
  const Value columns = reshape(deformed_samples(call, x, window, counts), {x.dim(0), groups, depth, product(counts)});
  const Value rows = reshape(weights, {groups, divide_evenly(weights.dim(0), groups, "the output channels"), depth});
  Value y = reshape(matmul(rows, columns), joined({x.dim(0), weights.dim(0)}, counts));
  if (const Value bias = call.optional_input(3)) y = y + per_position(widen(bias), y, 1, "the bias");
  return cast(y, call.input(0).type());
}

Outputs lower_grid_sample(Call& call) {
  const Value x = call.input(0);
  const int spatial = spatial_rank(x);
  const Value grid = widen(call.input(1));
  require_rank(grid, x.rank(), "the grid");
  require_shape(grid, joined(joined({x.dim(0)}, sizes_of(grid, 1, spatial + 1)), {spatial}), "the grid");
  const auto interpolation = call.choice<Interpolation>("mode", {{"linear", Interpolation::Linear},
                                                                 {"bilinear", Interpolation::Linear},
                                                                 {"nearest", Interpolation::Nearest},
                                                                 {"cubic", Interpolation::Cubic},
                                                                 {"bicubic", Interpolation::Cubic}});
  const auto outside = call.choice<Outside>(
      "padding_mode", {{"zeros", Outside::Zeros}, {"border", Outside::Border}, {"reflection", Outside::Reflection}});

  const Value data = is_float(x.type()) ? widen(x) : cast(x, DType::Float64);
  std::vector<std::vector<Tap>> axes;
  for (int i = 0; i < spatial; ++i) {
    // The grid lists coordinates from the innermost axis outwards.
    const Value coordinate = unsqueeze(element_at(grid, spatial + 1, spatial - 1 - i), {1});
    axes.push_back(GridAxis(x.dim(i + 2), call.flag("align_corners"), outside).taps(coordinate, interpolation));
    for (Tap& tap : axes.back()) tap.weight = cast(tap.weight, data.type());
  }
  return cast(mix(unsqueeze(data, axis_range(2, x.rank())), axes, {}), x.type());
}

Outputs lower_affine_grid(Call& call) {
  const Value theta = widen(call.input(0));
  const Dims size = call.sizes(1, "size");
  const int spatial = static_cast<int>(size.size()) - 2;
  if (spatial != 2 && spatial != 3) fail("'size' must have 4 or 5 elements, not {}", size.size());
  require_shape(theta, {size[0], spatial, spatial + 1}, "'theta'");
  const auto column = [&](int index) { return unsqueeze(element_at(theta, 2, index), axis_range(1, spatial + 1)); };

  const bool align_corners = call.flag("align_corners");
  Value grid = column(spatial);
  for (int i = 0; i < spatial; ++i) {
    const Dim count = size[i + 2];
    const Value step = along_axis(cast(call.builder().iota(count), theta.type()), i + 1, spatial + 2);
    const Value doubled = align_corners ? step * 2 : step * 2 + 1;
    const Value coordinate = doubled / size_like(step, align_corners ? max(count - 1, 1) : count) - 1;
    grid = grid + coordinate * column(spatial - 1 - i);
  }
  return cast(grid, call.input(0).type());
}

constexpr auto kOps = std::to_array<Op>({
    {"AffineGrid", lower_affine_grid},
    {"DeformConv", lower_deform_conv},
    {"GridSample", lower_grid_sample},
});

}  // namespace

std::span<const Op> sampling_ops() { return kOps; }

}  // namespace fusewright::ops
