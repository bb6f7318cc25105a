#include "ops/window.h"

#include "ops/formulas.h"

namespace fusewright::ops {

Dim WindowAxis::count(Dim input, bool ceil_mode) const {
  const Dim room = before + input + after - span();
  Dim windows = (ceil_mode ? ceil_div(room, Dim(stride)) : floor_div(room, stride)) + 1;
  // Rounding up must not add a window that starts past the input, which only a long stride or wide padding can.
  if (ceil_mode && guard_less(span() - after, stride)) windows = min(windows, ceil_div(before + input, Dim(stride)));
  if (guard_less(windows, 1)) {
    fail("a window that spans {} does not fit axis {}, of padded size {}", span(), axis, before + input + after);
  }
  return windows;
}

Value WindowAxis::padded_positions(prim::Builder& builder, Dim windows) const {
  const auto multiples = [&builder](Dim times, int64_t step) {
    return builder.iota(times) * builder.integer(DType::Int64, step);
  };
  return unsqueeze(multiples(windows, stride), {1}) + multiples(size, dilation);
}

Value WindowAxis::split_phases(Value x, int at) const {
  const Value zero = like(x, 0);
  if (dilation != phase_dilation()) {
    const Value spread = pad_axis(unsqueeze(x, {at + 1}), at + 1, 0, dilation - 1, zero);
    x = slice(reshape_axes(spread, at, at + 2, {size * dilation}), at, 0, span());
  }
  const Dim taps = ceil_div(x.dim(at), Dim(stride));
  return reshape_axes(fit_axis(x, at, taps * stride, zero), at, at + 1, {taps, stride});
}

void Window::settle_padding(const Dims& input) {
  if (auto_pad == AutoPad::None) return;
  for (WindowAxis& axis : axes) {
    const Dim size = input[axis.axis];
    Dim total = (ceil_div(size, Dim(axis.stride)) - 1) * axis.stride + axis.span() - size;
    if (axis.span() < axis.stride) total = axis.span() == 1 ? 0 : max(total, 0);
    const Dim half = floor_div(total, 2);
    axis.before = auto_pad == AutoPad::SameUpper ? half : total - half;
    axis.after = total - axis.before;
  }
}

Window read_window(Call& call, const Shape& kernel, int spatial) {
  const auto list = [&call](std::string_view name, size_t length, int64_t fallback) {
    const Shape values = call.integers(name, {});
    if (!values.empty() && values.size() != length)
      fail("'{}' must have {} elements, not {}", name, length, values.size());
    return values.empty() ? Shape(length, fallback) : values;
  };
  if (std::ssize(kernel) != spatial)
    fail("a kernel of [{}] does not fit {} spatial axes", fmt::join(kernel, ","), spatial);
  const Shape strides = list("strides", spatial, 1);
  const Shape dilations = list("dilations", spatial, 1);
  const Shape pads = list("pads", 2 * kernel.size(), 0);
  for (const int64_t amount : pads) {
    if (amount < 0 || amount > Call::kMaxCount) fail("'pads' must be from 0 to {}, not {}", Call::kMaxCount, amount);
  }

  const auto auto_pad = call.choice<std::optional<AutoPad>>("auto_pad", {{"NOTSET", std::nullopt},
                                                                         {"", std::nullopt},
                                                                         {"VALID", AutoPad::None},
                                                                         {"SAME_UPPER", AutoPad::SameUpper},
                                                                         {"SAME_LOWER", AutoPad::SameLower}});
  if (auto_pad && pads != Shape(pads.size(), 0)) fail("'pads' cannot be combined with 'auto_pad'");
  Window window{{}, auto_pad.value_or(AutoPad::None)};
  for (int i = 0; i < spatial; ++i) {
    window.axes.push_back({i + 2, checked_count(kernel[i], "kernel_shape"), checked_count(strides[i], "strides"),
                           checked_count(dilations[i], "dilations"), pads[i], pads[spatial + i]});
  }
  return window;
}

Window read_convolution_window(Call& call, Value x, Value weights) {
  require_min_rank(x, 3, "the input");
  require_rank(weights, x.rank(), "the weights");
  const Shape kernel = pin_all(sizes_of(weights, 2, weights.rank()));
  if (const Shape stated = call.integers("kernel_shape", kernel); stated != kernel) {
    fail("kernel_shape [{}] disagrees with weights {}", fmt::join(stated, ","), describe(weights));
  }
  return read_window(call, kernel, x.rank() - 2);
}

Value convolve(Call& call, Value x, Value weights) {
  Window window = read_convolution_window(call, x, weights);
  window.settle_padding(x.shape());
  prim::Conv parameters{checked_count(call.integer("group", 1), "group")};
  for (const WindowAxis& axis : window.axes) {
    parameters.strides.push_back(axis.stride);
    parameters.dilations.push_back(axis.dilation);
    parameters.before.push_back(axis.before);
    parameters.after.push_back(axis.after);
  }
  return conv(x, weights, parameters);
}

}  // namespace fusewright::ops
