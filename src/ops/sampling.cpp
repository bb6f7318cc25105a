#include "ops/formulas.h"
#include "ops/table.h"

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
    if (interpolation == Interpolation::Linear) {
      const Value inside = fold_back(position);
      const Value left = floor(inside);
      return {tap(left, 1 - (inside - left)), tap(left + 1, inside - left)};
    }
    std::vector<Tap> taps;
    for (int offset = -1; offset <= 2; ++offset) {
      const Value source = floor(position) + offset;
      taps.push_back(tap(fold_back(source), cubic_weight(position - source, -0.75)));
    }
    return taps;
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

Outputs lower_grid_sample(Call& call) {
  constexpr int kMaxSpatial = 4;  // The taps multiply with each axis.
  const Value x = call.input(0);
  require_min_rank(x, 3, "X");
  const int spatial = x.rank() - 2;
  if (spatial > kMaxSpatial) fail("more than {} spatial axes are not supported", kMaxSpatial);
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
    {"GridSample", lower_grid_sample},
});

}  // namespace

std::span<const Op> sampling_ops() { return kOps; }

}  // namespace fusewright::ops
