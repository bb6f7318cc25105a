#include "base/numbers.h"
#include "ops/activation.h"
#include "ops/formulas.h"
#include "ops/table.h"
#include "ops/window.h"

namespace fusewright::ops {
namespace {

Value add_bias(Call& call, Value y) {
  const Value bias = call.optional_input(2);
  return cast(bias ? y + per_position(widen(bias), y, 1, "the bias") : y, call.input(0).type());
}

Outputs lower_conv(Call& call) { return add_bias(call, convolve(call, widen(call.input(0)), widen(call.input(1)))); }

Outputs lower_fused_conv(Call& call) {
  Value y = widen(lower_conv(call).values.front());
  if (const Value residual = call.optional_input(3)) y = y + broadcast_to(widen(residual), y.shape());
  const auto* const parameters = call.find<std::vector<float>>("activation_params");
  return cast(fused_activation(call, y, parameters != nullptr ? *parameters : std::vector<float>()),
              call.input(0).type());
}

Outputs lower_nhwc_conv(Call& call) {
  const auto channels_first = [&](size_t index) { return move_axis(widen(call.input(index)), -1, 1); };
  return move_axis(add_bias(call, convolve(call, channels_first(0), channels_first(1))), 1, -1);
}

Outputs lower_causal_conv_with_state(Call& call) {
  const Value x = call.input(0);
  const Value weights = call.input(1);
  require_rank(x, 3, "the input");
  require_rank(weights, 3, "'weight'");
  require_shape(weights, {x.dim(1), 1, weights.dim(2)}, "'weight'");
  const int64_t dilation = checked_count(call.integer("dilation", 1), "dilation");
  const Dims state{x.dim(0), x.dim(1), (checked_count(pin(weights.dim(2)), "the kernel's size") - 1) * dilation};
  const Value past = call.optional_input(3) ? call.input(3) : broadcast_to(like(x, 0), state);
  require_shape(past, state, "'past_state'");
  const Value samples = prim::concat({past, x}, 2);

  Value y = widen(x);
  if (!guard_equal(product(x.shape()), 0))
    y = conv(widen(samples), widen(weights), {pin(x.dim(1)), {1}, {dilation}, {0}, {0}});
  if (const Value bias = call.optional_input(2)) y = y + per_position(widen(bias), y, 1, "the bias");
  if (call.choice<bool>("activation", {{"none", false}, {"silu", true}, {"swish", true}})) y = swish(y);
  return {cast(y, x.type()), slice(samples, 2, x.dim(2), state[2])};
}

/// The part of a transposed convolution's full result that the node asks for, on one axis.
struct Crop {
  Dim start;
  Dim size;
};

std::vector<Crop> transposed_crops(Call& call, Value x, const Window& window) {
  const Shape extra = call.integers("output_padding", Shape(window.axes.size(), 0));
  Shape wanted = call.integers("output_shape", {});
  if (std::ssize(wanted) == x.rank()) wanted.erase(wanted.begin(), wanted.begin() + 2);
  if (extra.size() != window.axes.size() || (!wanted.empty() && wanted.size() != window.axes.size())) {
    fail("'output_padding' and 'output_shape' must have {} elements", window.axes.size());
  }
  std::vector<Crop> crops;
  for (const WindowAxis& axis : window.axes) {
    const size_t i = crops.size();
    const Dim full = (x.dim(axis.axis) - 1) * axis.stride + axis.span() + extra[i];
    Crop crop{axis.before, full - axis.before - axis.after};
    if (!wanted.empty() || window.auto_pad != AutoPad::None) {
      crop.size = wanted.empty() ? x.dim(axis.axis) * axis.stride : wanted[i];
      const Dim excess = max(full - crop.size, 0);
      crop.start = window.auto_pad == AutoPad::SameUpper ? floor_div(excess, 2) : excess - floor_div(excess, 2);
    }
    if (guard_less(crop.size, 1)) fail("the output would have size {} on axis {}", crop.size, axis.axis);
    crops.push_back(crop);
  }
  return crops;
}

/// From [C, M / groups, kernel..] to [groups * strides.. * M / groups, C / groups, taps..].
Value phase_weights(Value weights, int64_t groups, const Window& window) {
  const int spatial = weights.rank() - 2;
  const Dim group_inputs = divide_evenly(weights.dim(0), groups, "the number of channels");
  weights = move_axis(reshape_axes(weights, 0, 1, {groups, group_inputs}), 2, 1);
  for (int i = 0; i < spatial; ++i) {
    const int axis = 3 + 2 * i;
    weights = move_axis(reverse(window.axes[i].split_phases(weights, axis), axis), axis + 1, 1 + i);
  }
  return reshape_axes(weights, 0, spatial + 2, {product(sizes_of(weights, 0, spatial + 2))});
}

/// Whether the zeros that fill up the shorter phases would cost more than a convolution for each phase does.
/// Few results fill a vector only with all phases together.
bool has_uneven_phases(const Window& window, int64_t groups, Dim results) {
  constexpr int64_t kLeastResults = 8;
  constexpr double kMostPhases = 8;
  constexpr double kLeastWaste = 1.3;
  double phases = 1;
  double waste = 1;
  for (const WindowAxis& axis : window.axes) {
    if (axis.dilation > 1 || axis.size < axis.stride) return false;
    phases *= static_cast<double>(axis.stride);
    waste *= static_cast<double>(round_up(axis.size, axis.stride)) / static_cast<double>(axis.size);
  }
  return groups == 1 && results.hint() >= kLeastResults && phases <= kMostPhases && waste >= kLeastWaste;
}

/// The results of each phase of these axes, by its own taps alone. `padded` suits the longest phase.
void convolve_phases(Value padded, Value weights, std::span<const WindowAxis> axes, std::vector<Value>& results) {
  if (axes.empty()) {
    const size_t spatial = weights.rank() - 2;
    const Shape ones(spatial, 1);
    results.push_back(conv(padded, move_axis(weights, 0, 1), {1, ones, ones, Dims(spatial), Dims(spatial)}));
    return;
  }
  const auto& [axis, size, stride, dilation, before, after] = axes.front();
  for (int64_t phase = 0; phase < stride; ++phase) {
    const int64_t taps = ceil_div(size - phase, stride);
    const int64_t skipped = ceil_div(size, stride) - taps;
    convolve_phases(slice(padded, axis, skipped, padded.dim(axis) - skipped),
                    slice(weights, axis, phase + (taps - 1) * stride, taps, -stride), axes.subspan(1), results);
  }
}

/// Stride-1 convolutions compute every phase of the output as a channel, so no product with an inserted zero is made;
/// the phases are then interleaved.
Outputs lower_conv_transpose(Call& call) {
  const Value x = widen(call.input(0));
  const Value weights = widen(call.input(1));
  const Window window = read_convolution_window(call, x, weights);
  if (!guard_equal(x.dim(1), weights.dim(0))) {
    fail("input {} and weights {} differ in their channels", describe(x), describe(weights));
  }
  const std::vector<Crop> crops = transposed_crops(call, x, window);
  const int spatial = x.rank() - 2;
  prim::Conv parameters{checked_count(call.integer("group", 1), "group"), Shape(spatial, 1)};

  Dims channels{parameters.groups};
  for (int i = 0; i < spatial; ++i) {
    const int64_t stride = window.axes[i].stride;
    parameters.dilations.push_back(window.axes[i].phase_dilation());
    parameters.before.push_back(ceil_div(window.axes[i].span(), stride) - 1 - floor_div(crops[i].start, stride));
    parameters.after.push_back(ceil_div(crops[i].start + crops[i].size, Dim(stride)) - x.dim(i + 2));
    channels.emplace_back(stride);
  }
  channels.push_back(weights.dim(1));
  std::vector<Value> phases;
  if (has_uneven_phases(window, parameters.groups, weights.dim(1))) {
    const Value padded = pad(x, joined({0, 0}, parameters.before), joined({0, 0}, parameters.after), like(x, 0));
    convolve_phases(padded, weights, window.axes, phases);
  } else {
    phases = {conv(x, phase_weights(weights, parameters.groups, window), parameters)};
  }
  Value y = reshape_axes(prim::concat(phases, 1), 1, 2, channels);

  std::vector<int> order{0, 1, 2 + spatial};
  Dims shape{x.dim(0), parameters.groups * weights.dim(1)};
  for (int i = 0; i < spatial; ++i) {
    order.insert(order.end(), {3 + spatial + i, 2 + i});
    shape.push_back(y.dim(3 + spatial + i) * y.dim(2 + i));
  }
  y = reshape(transpose(y, order), shape);
  for (int i = 0; i < spatial; ++i) {
    const int64_t stride = window.axes[i].stride;
    y = slice(y, i + 2, crops[i].start - floor_div(crops[i].start, stride) * stride, crops[i].size);
  }
  return add_bias(call, y);
}

constexpr auto kOps = std::to_array<Op>({
    {"CausalConvWithState", lower_causal_conv_with_state},
    {"Conv", lower_conv},
    {"ConvTranspose", lower_conv_transpose},
    microsoft("FusedConv", lower_fused_conv),
    microsoft("NhwcConv", lower_nhwc_conv),
});

}  // namespace

std::span<const Op> convolution_ops() { return kOps; }

}  // namespace fusewright::ops
