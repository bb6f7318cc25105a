#include <algorithm>
#include <cmath>
#include <utility>

#include "ops/formulas.h"
#include "ops/table.h"

namespace fusewright::ops {
namespace {

enum class Mode : uint8_t { Nearest, Linear, Cubic };
enum class Rounding : uint8_t { HalfDown, HalfUp, Down, Up, TowardsLargerSide };
enum class Coordinates : uint8_t { HalfPixel, Symmetric, PyTorch, AlignCorners, Asymmetric, PixelCentre, Crop };
enum class Aspect : uint8_t { Stretch, NotLarger, NotSmaller };

/// The attributes. Their defaults are how Upsample and opset 10's Resize behave.
struct Method {
  Mode mode;
  Coordinates coordinates = Coordinates::Asymmetric;
  Rounding rounding = Rounding::TowardsLargerSide;
  bool antialias = false;
  bool exclude_outside = false;
  double cubic_coefficient = 0;
  double extrapolation = 0;
};

/// Scales are exact fractions, so that sizes stay symbolic and ties round as the specification says.
struct Fraction {
  Dim numerator;
  Dim denominator;
};

struct ResizedAxis {
  int axis;
  Dim size;
  Fraction scale;
  /// The region to crop, as float64 scalars in which the whole axis runs from 0 to 1.
  Value region_start;
  Value region_end;
};

/// The simplest fraction that rounds to the float32 `scale`, such as 7/10 for 0.7f.
Fraction simplest_fraction(double scale) {
  const auto limit = static_cast<double>(Call::kMaxCount);
  if (std::isnan(scale) || scale < 1 / limit || scale > limit) fail("a scale of {} is out of range", scale);
  // Successive convergents of the continued fraction.
  std::pair<int64_t, int64_t> previous{0, 1};
  std::pair<int64_t, int64_t> current{1, 0};
  for (double rest = scale;; rest = 1 / (rest - std::floor(rest))) {
    const auto term = static_cast<int64_t>(rest);
    previous = std::exchange(current, {term * current.first + previous.first, term * current.second + previous.second});
    const double value = static_cast<double>(current.first) / static_cast<double>(current.second);
    if (static_cast<float>(value) == static_cast<float>(scale)) return {current.first, current.second};
  }
}

Value real(Value x, Dim size) { return cast(x.builder().sizes({size}, {}), DType::Float64); }

/// Where each output falls on the input's axis. One float64 division of exact integers keeps whole and half positions
/// exact.
Value source_positions(Value x, const ResizedAxis& resized, Coordinates coordinates) {
  const Value index = cast(x.builder().iota(resized.size), DType::Float64);
  const auto line = [&](Dim slope, Dim offset, Dim divisor) {
    return (index * real(x, slope) + real(x, offset)) / real(x, divisor);
  };
  const Dim from = x.dim(resized.axis);
  const Dim to = resized.size;
  const auto [p, q] = resized.scale;
  switch (coordinates) {
    case Coordinates::HalfPixel:
      return line(2 * q, q - p, 2 * p);
    case Coordinates::PyTorch:
      return guard_equal(to, 1) ? index : line(2 * q, q - p, 2 * p);
    case Coordinates::Symmetric:
      return line(2 * q, q - p + from * p - to * q, 2 * p);
    case Coordinates::PixelCentre:
      return line(2 * q, q, 2 * p);
    case Coordinates::Asymmetric:
      return line(q, 0, p);
    case Coordinates::AlignCorners:
      return line(from - 1, 0, max(to - 1, 1));
    case Coordinates::Crop: {
      const Value progress = guard_equal(to, 1) ? line(0, from - 1, 2) : line(from - 1, 0, to - 1);
      return resized.region_start * real(x, from - 1) + progress * (resized.region_end - resized.region_start);
    }
  }
  internal_error("unknown coordinate transformation");
}

Value nearest(Value position, Rounding rounding, Fraction scale) {
  if (rounding == Rounding::TowardsLargerSide) {
    rounding = guard_less(scale.numerator, scale.denominator) ? Rounding::Up : Rounding::Down;
  }
  if (rounding == Rounding::HalfDown) return ceil(position - 0.5);
  if (rounding == Rounding::HalfUp) return floor(position + 0.5);
  return rounding == Rounding::Down ? floor(position) : ceil(position);
}

/// Whether enlarging by a whole factor just repeats each element.
bool repeats_elements(const Method& method) {
  if (method.mode != Mode::Nearest || method.rounding == Rounding::Up) return false;
  if (method.rounding == Rounding::Down || method.rounding == Rounding::TowardsLargerSide) {
    return method.coordinates == Coordinates::Asymmetric || method.coordinates == Coordinates::PixelCentre;
  }
  return method.coordinates == Coordinates::HalfPixel || method.coordinates == Coordinates::Symmetric ||
         method.coordinates == Coordinates::PyTorch;
}

/// Mixes the neighbours of each position by a linear or cubic filter.
Value filter(Value x, const ResizedAxis& resized, Value position, const Method& method) {
  constexpr int64_t kMaxUnrolledTaps = 4;
  const int axis = resized.axis;
  const bool stretched = method.antialias && guard_less(resized.scale.numerator, resized.scale.denominator);
  const Fraction scale = stretched ? resized.scale : Fraction{1, 1};
  const int64_t radius = pin(ceil_div((method.mode == Mode::Linear ? 1 : 2) * scale.denominator, scale.numerator));

  // These are all [outputs, taps].
  const Value centre = unsqueeze(position, {1});
  const Value source = floor(centre) + cast(x.builder().iota(2 * radius), DType::Float64) - real(x, radius - 1);
  const Value distance = abs(source - centre) * (real(x, scale.numerator) / real(x, scale.denominator));
  Value weight = method.mode == Mode::Linear ? maximum(1 - distance, like(distance, 0))
                                             : cubic_weight(distance, method.cubic_coefficient);
  if (method.exclude_outside) weight = select(is_inside(source, x.dim(axis)), weight, like(weight, 0));
  if (method.exclude_outside || stretched) weight = weight / sum(weight, {1});
  weight = cast(weight, x.type());
  const Value index = clamped_index(source, x.dim(axis));

  if (2 * radius > kMaxUnrolledTaps) {
    const Value terms = take(x, index, axis) * unsqueeze(weight, axis_range(2, x.rank() - axis + 1));
    return squeeze(sum(terms, {axis + 1}), {axis + 1});
  }
  const auto term = [&](int64_t tap) {
    return take(x, element_at(index, 1, tap), axis) * along_axis(element_at(weight, 1, tap), axis, x.rank());
  };
  Value total = term(0);
  for (int64_t tap = 1; tap < 2 * radius; ++tap) total = total + term(tap);
  return total;
}

Value resize(Value input, const std::vector<ResizedAxis>& axes, const Method& method) {
  const bool mixes = method.mode != Mode::Nearest;
  const bool crops = method.coordinates == Coordinates::Crop;
  const DType for_integers = size_of(input.type()) == 1 ? DType::Float32 : DType::Float64;
  Value x = !mixes ? input : widen(is_float(input.type()) ? input : cast(input, for_integers));
  Value inside;
  for (const ResizedAxis& resized : axes) {
    const int axis = resized.axis;
    const Dim from = x.dim(axis);
    const std::optional<Dim> factor = exact_div(resized.scale.numerator, resized.scale.denominator);
    if (guard_equal(resized.size, 0)) {
      x = slice(x, axis, 0, 0);
    } else if (factor && !crops && (*factor == 1 || repeats_elements(method)) && resized.size == from * *factor) {
      x = repeat_each(x, axis, *factor);
    } else {
      if (guard_equal(from, 0)) fail("axis {} of {} is empty, and cannot be enlarged", axis, describe(input));
      const Value position = source_positions(x, resized, method.coordinates);
      x = mixes ? filter(x, resized, position, method)
                : take(x, clamped_index(nearest(position, method.rounding, resized.scale), from), axis);
      if (!crops) continue;
      const Value here = along_axis(is_inside(position, from), axis, x.rank());
      inside = inside ? both(inside, here) : here;
    }
  }
  if (inside) x = select(inside, x, like(x, method.extrapolation));
  return mixes ? round_to(x, input.type()) : x;
}

std::vector<ResizedAxis> by_scales(Value x, const std::vector<int>& axes, const std::vector<double>& scales) {
  if (scales.size() != axes.size()) fail("there are {} scales for {} axes", scales.size(), axes.size());
  std::vector<ResizedAxis> resized;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Fraction scale = simplest_fraction(scales[i]);
    resized.push_back({axes[i], floor_div(x.dim(axes[i]) * scale.numerator, scale.denominator), scale});
  }
  return resized;
}

std::vector<ResizedAxis> by_sizes(Value x, const std::vector<int>& axes, const Dims& sizes, Aspect aspect) {
  if (sizes.size() != axes.size()) fail("there are {} sizes for {} axes", sizes.size(), axes.size());
  std::vector<ResizedAxis> resized;
  for (size_t i = 0; i < axes.size(); ++i) {
    if (guard_less(sizes[i], 0)) fail("'sizes' [{}] has a negative element", fmt::join(sizes, ","));
    resized.push_back({axes[i], sizes[i], {sizes[i], x.dim(axes[i])}});
  }
  if (aspect == Aspect::Stretch) return resized;

  const auto is_smaller = [](Fraction a, Fraction b) {
    return guard_less(a.numerator * b.denominator, b.numerator * a.denominator);
  };
  const auto [smallest, largest] = std::ranges::minmax_element(resized, is_smaller, &ResizedAxis::scale);
  const Fraction scale = (aspect == Aspect::NotLarger ? smallest : largest)->scale;
  for (ResizedAxis& each : resized) {
    each.size = floor_div(2 * x.dim(each.axis) * scale.numerator + scale.denominator, 2 * scale.denominator);
    each.scale = scale;
  }
  return resized;
}

Mode read_mode(Call& call) {
  return call.choice<Mode>(
      "mode",
      {{"nearest", Mode::Nearest}, {"linear", Mode::Linear}, {"bilinear", Mode::Linear}, {"cubic", Mode::Cubic}});
}

Method read_method(Call& call) {
  return {
      read_mode(call),
      call.choice<Coordinates>("coordinate_transformation_mode", {{"half_pixel", Coordinates::HalfPixel},
                                                                  {"half_pixel_symmetric", Coordinates::Symmetric},
                                                                  {"pytorch_half_pixel", Coordinates::PyTorch},
                                                                  {"align_corners", Coordinates::AlignCorners},
                                                                  {"asymmetric", Coordinates::Asymmetric},
                                                                  {"tf_half_pixel_for_nn", Coordinates::PixelCentre},
                                                                  {"tf_crop_and_resize", Coordinates::Crop}}),
      call.choice<Rounding>("nearest_mode", {{"round_prefer_floor", Rounding::HalfDown},
                                             {"round_prefer_ceil", Rounding::HalfUp},
                                             {"floor", Rounding::Down},
                                             {"ceil", Rounding::Up}}),
      call.flag("antialias"),
      call.flag("exclude_outside"),
      call.real("cubic_coeff_a", -0.75F),
      call.real("extrapolation_value", 0)};
}

Outputs lower_upsample(Call& call) {
  const Value x = call.input(0);
  const auto* const attribute = call.find<std::vector<float>>("scales");
  const std::vector<double> scales =
      attribute != nullptr ? std::vector<double>(attribute->begin(), attribute->end()) : call.numbers(1, "scales");
  return resize(x, by_scales(x, axis_range(0, x.rank()), scales), {read_mode(call)});
}

Outputs lower_resize(Call& call) {
  if (call.opset() < 11) return lower_upsample(call);
  const Value x = call.input(0);
  const Method method = read_method(call);
  std::vector<int> axes = checked_axes(call.integers("axes", {}), x.rank());
  if (axes.empty()) axes = axis_range(0, x.rank());
  const auto aspect = call.choice<Aspect>(
      "keep_aspect_ratio_policy",
      {{"stretch", Aspect::Stretch}, {"not_larger", Aspect::NotLarger}, {"not_smaller", Aspect::NotSmaller}});

  // Opset 11 marks an omitted input by an empty one.
  const auto is_given = [&call](size_t index) {
    return call.optional_input(index) && !guard_equal(product(call.input(index).shape()), 0);
  };
  const bool has_region = is_given(1);
  if (is_given(2) == is_given(3)) fail("exactly one of 'scales' and 'sizes' must be given");
  std::vector<ResizedAxis> resized =
      is_given(2) ? by_scales(x, axes, call.numbers(2, "scales")) : by_sizes(x, axes, call.sizes(3, "sizes"), aspect);

  if (method.coordinates == Coordinates::Crop) {
    if (!has_region) fail("tf_crop_and_resize needs 'roi'");
    const Value region = cast(call.input(1), DType::Float64);
    const int64_t count = std::ssize(axes);
    require_shape(region, {2 * count}, "'roi'");
    for (int64_t i = 0; i < count; ++i) {
      resized[i].region_start = element_at(region, 0, i);
      resized[i].region_end = element_at(region, 0, count + i);
    }
  }
  return resize(x, resized, method);
}

constexpr auto kOps = std::to_array<Op>({
    {"Resize", lower_resize},
    {"Upsample", lower_upsample, 7},
});

}  // namespace

std::span<const Op> resize_ops() { return kOps; }

}  // namespace fusewright::ops
