#include <cmath>
#include <numbers>

#include "ops/formulas.h"
#include "ops/fourier.h"
#include "ops/table.h"

namespace fusewright::ops {
namespace {

/// From a tensor whose last axis has the real part, and perhaps the imaginary one.
Complex split_parts(Value x) {
  const int last = x.rank() - 1;
  if (guard_equal(x.dim(last), 1)) return {squeeze(x, {last})};
  if (!guard_equal(x.dim(last), 2)) fail("the last axis of {} must have size 1 or 2", describe(x));
  return {element_at(x, last, 0), element_at(x, last, 1)};
}

Value join_parts(const Complex& z) {
  const int rank = z.real.rank();
  return prim::concat({unsqueeze(z.real, {rank}), unsqueeze(z.imaginary, {rank})}, rank);
}

/// The whole spectrum of a real signal, from its first half along the last axis but one.
Value mirrored(Value half, int64_t length) {
  const int axis = half.rank() - 2;
  half = fit_axis(half, axis, length / 2 + 1, like(half, 0));
  const Value rest = reverse(slice(half, axis, 1, (length - 1) / 2), axis);
  return prim::concat({half, join_parts(conjugate(split_parts(rest)))}, axis);
}

Outputs lower_dft(Call& call) {
  const Value input = call.input(0);
  require_min_rank(input, 2, "the input");
  const int last = input.rank() - 2;
  const int64_t newer_axis = call.optional_input(2) ? pin(call.size(2, "axis")) : -2;
  const int axis = checked_axis(call.opset() >= 20 ? newer_axis : call.integer("axis", 1), input.rank());
  if (axis > last) fail("'axis' cannot be the last one, which holds the real and imaginary parts");
  const bool inverse = call.flag("inverse");
  const bool onesided = call.flag("onesided");
  if (onesided && !guard_equal(input.dim(-1), inverse ? 2 : 1)) {
    fail("a one-sided transform takes a real signal or a complex spectrum, not {}", describe(input));
  }
  const bool to_real = inverse && onesided;
  const Dim natural = to_real ? (input.dim(axis) - 1) * 2 : input.dim(axis);
  const int64_t length =
      checked_count(pin(call.optional_input(1) ? call.size(1, "dft_length") : natural), "dft_length");

  const Value x = move_axis(widen(input), axis, last);
  const Complex z = split_parts(to_real ? mirrored(x, length) : fit_axis(x, last, length, like(x, 0)));
  Value y;
  if (inverse) {
    const Complex signal = conjugate(fourier_transform(conjugate(z), length));
    y = (to_real ? unsqueeze(signal.real, {last + 1}) : join_parts(signal)) * (1 / static_cast<double>(length));
  } else {
    y = join_parts(fourier_transform(z, onesided ? length / 2 + 1 : length));
  }
  return cast(move_axis(y, last, axis), input.type());
}

Outputs lower_stft(Call& call) {
  Value signal = widen(call.input(0));
  if (signal.rank() == 2) signal = unsqueeze(signal, {2});  // As PyTorch exports a real signal.
  require_rank(signal, 3, "'signal'");
  const Value window = call.optional_input(2);
  const int64_t step = checked_count(pin(call.size(1, "frame_step")), "frame_step");
  const Dim natural = window ? product(window.shape()) : signal.dim(1);
  const int64_t length =
      checked_count(pin(call.optional_input(3) ? call.size(3, "frame_length") : natural), "frame_length");
  if (guard_less(signal.dim(1), length)) fail("{} is shorter than a frame of {}", describe(signal), length);

  Value frames = move_axis(windows(signal, 1, floor_div(signal.dim(1) - length, step) + 1, length, step, 1), 3, 2);
  if (window) frames = frames * per_position(widen(window), frames, 2, "'window'");
  const int64_t bins = call.flag("onesided", true) ? length / 2 + 1 : length;
  return cast(join_parts(fourier_transform(split_parts(frames), bins)), call.input(0).type());
}

/// The sum of each coefficient times the cosine of that multiple of the phase.
Value cosine_window(Call& call, std::initializer_list<double> coefficients) {
  const Dim size = call.size(0, "size");
  const Value steps = cast(call.builder().iota(size), DType::Float64);
  const Value phase = steps * (2 * std::numbers::pi) / size_like(steps, call.flag("periodic", true) ? size : size - 1);
  Value window = like(phase, 0);
  for (int multiple = 0; const double coefficient : coefficients) {
    window = window + map(ScalarOp::Cos, {phase * multiple++}) * coefficient;
  }
  return cast(window, call.type("output_datatype", DType::Float32));
}

Outputs lower_hann_window(Call& call) { return cosine_window(call, {0.5, -0.5}); }
Outputs lower_blackman_window(Call& call) { return cosine_window(call, {0.42, -0.5, 0.08}); }
Outputs lower_hamming_window(Call& call) {
  if (call.opset() < 29) return cosine_window(call, {25.0 / 46, -21.0 / 46});
  return cosine_window(call, {call.real("alpha", 0.54F), -call.real("beta", 0.46F)});
}

Outputs lower_mel_weight_matrix(Call& call) {
  const Dim bands = call.size(0, "num_mel_bins");
  const Dim length = call.size(1, "dft_length");
  const auto numbers = [&](Dim count) { return cast(call.builder().iota(count), DType::Float64); };
  const auto scalar = [&](size_t index) { return cast(call.scalar(index), DType::Float64); };
  // The mel scale, but for a factor that cancels.
  constexpr double kKnee = 700;
  const auto mel = [&](size_t index) { return map(ScalarOp::Log1p, {scalar(index) * (1 / kKnee)}); };
  const Value steps = numbers(bands + 2);
  const Value hertz =
      map(ScalarOp::Expm1, {steps * ((mel(4) - mel(3)) / size_like(steps, bands + 2)) + mel(3)}) * kKnee;
  const Value edges = floor(hertz * size_like(steps, length + 1) / scalar(2));

  const Value bin = unsqueeze(numbers(floor_div(length, 2) + 1), {1});
  const Value low = slice(edges, 0, 0, bands);
  const Value peak = slice(edges, 0, 1, bands);
  const Value high = slice(edges, 0, 2, bands);
  const Value slope = select(less(bin, peak), (bin - low) / (peak - low), (high - bin) / (high - peak));
  const Value weights = select(equal(bin, peak), like(bin, 1), maximum(slope, like(bin, 0)));
  return cast(weights, call.type("output_datatype", DType::Float32));
}

constexpr auto kOps = std::to_array<Op>({
    {"BlackmanWindow", lower_blackman_window},
    {"DFT", lower_dft},
    {"HammingWindow", lower_hamming_window},
    {"HannWindow", lower_hann_window},
    {"MelWeightMatrix", lower_mel_weight_matrix},
    {"STFT", lower_stft},
});

}  // namespace

std::span<const Op> signal_ops() { return kOps; }

}  // namespace fusewright::ops
