#include "ops/quantization.h"

#include <cmath>

#include "ops/formulas.h"
#include "ops/table.h"
#include "ops/window.h"
#include "primitives/byte_codes.h"
#include "primitives/constant_folding.h"
#include "primitives/dequantize.h"
#include "primitives/patterns.h"
#include "primitives/views.h"

namespace fusewright::ops {
namespace {

/// Whether the value is a constant that repeats none of its elements.
bool is_stored_constant(Value x) {
  const Value source = prim::static_source(x);
  if (!source || source.instruction().as<prim::Literal>() == nullptr) return false;
  for (; x.id() != source.id(); x = x.operand(0)) {
    if (prim::is_broadcast(x.instruction())) return false;
  }
  return true;
}

/// Whether x comes from sums or products, whose last bit already depends on the engine.
bool is_rounded(Value x, int steps = 0) {
  const prim::Instruction& source = x.instruction();
  const auto* const map = source.as<prim::Map>();
  if (source.only_rearranges() || (map != nullptr && (map->op == ScalarOp::Max || map->op == ScalarOp::Min))) {
    constexpr int kMostSteps = 4;
    return steps < kMostSteps && is_rounded(x.operand(0), steps + 1);
  }
  return source.as<prim::MatMul>() != nullptr || source.as<prim::Conv>() != nullptr ||
         (map != nullptr && (map->op == ScalarOp::Add || map->op == ScalarOp::Mul));
}

/// A product with the reciprocal is several times quicker, and as good where x is itself rounded.
bool may_multiply(Value x, Value scale) {
  return x.type() == DType::Float32 && is_rounded(x) && scale.rank() == 0 && is_stored_constant(scale) &&
         std::isnormal(static_cast<float>(1 / x.builder().known_numbers(scale).value().front()));
}

/// x without the bounds that saturating to bytes repeats.
Value without_idle_bounds(Value x, double scale, double zero_point, DType type) {
  const double lowest = (type == DType::Int8 ? INT8_MIN : 0) - zero_point;
  const std::optional<double> low = prim::right_scalar(x, ScalarOp::Max);
  const std::optional<double> high = prim::right_scalar(x, ScalarOp::Min);
  const bool is_idle = (low && *low / scale < lowest + 0.25) || (high && *high / scale > lowest + UINT8_MAX - 0.25);
  return is_idle ? without_idle_bounds(x.operand(0), scale, zero_point, type) : x;
}

/// Reads "axis" and "block_size". A block of zero stands for parameters that are not in blocks.
prim::Dequantize blocking(Call& call, Value scale, Value x) {
  call.ignore({"axis", "block_size"});  // A single parameter needs neither.
  if (guard_equal(product(scale.shape()), 1)) return {.block = 0};
  const int64_t block = call.integer("block_size", 0);
  return {call.axis(1, x.rank()), block == 0 ? 0 : checked_count(block, "block_size")};
}

void require_blocks(Value parameter, Dims shape, const prim::Dequantize& form) {
  shape[form.axis] = ceil_div(shape[form.axis], Dim(form.block));
  require_shape(parameter, shape, "a scale or zero point");
}

Value for_each_code(Value parameter, Value x, const prim::Dequantize& form) {
  if (!parameter || form.block == 0) return spread(parameter, x, form.axis);
  require_blocks(parameter, x.shape(), form);
  return slice(repeat_each(parameter, form.axis, form.block), form.axis, 0, x.dim(form.axis));
}

DType arithmetic_type(Value scale) { return is_storage_type(scale.type()) ? DType::Float32 : scale.type(); }

Outputs lower_quantize_linear(Call& call) {
  const Value x = call.input(0);
  const Value scale = call.input(1);
  const Value zero_point = call.optional_input(2);
  const prim::Dequantize form = blocking(call, scale, x);
  const DType type = call.type("output_dtype", zero_point ? zero_point.type() : DType::UInt8);
  if (zero_point && zero_point.type() != type)
    fail("cannot quantize to {} with {}", name_of(type), describe(zero_point));
  const DType precision = call.type("precision", is_float(scale.type()) ? arithmetic_type(scale) : DType::Float64);
  return quantized(cast(x, precision), cast(for_each_code(scale, x, form), precision),
                   for_each_code(zero_point, x, form), type, call.flag("saturate", true));
}

Outputs lower_dequantize_linear(Call& call) {
  const Value x = call.input(0);
  const Value scale = call.input(1);
  const Value zero_point = call.optional_input(2);
  const prim::Dequantize form = blocking(call, scale, x);
  const Value real = form.block > 0 ? real_blocks(x, scale, zero_point, form)
                                    : real_value(x, spread(scale, x, form.axis), spread(zero_point, x, form.axis));
  return cast(real, call.type("output_dtype", arithmetic_type(scale)));
}

Outputs lower_dynamic_quantize_linear(Call& call) {
  const auto [codes, scale, zero_point] = quantize_dynamically(call.input(0));
  return {codes, scale, zero_point};
}

Outputs lower_matmul_integer(Call& call) {
  const Value a = call.input(0);
  const Value b = call.input(1);
  return matmul(real_value(a, {}, spread_over_matrix(call.optional_input(2), a, -2)),
                real_value(b, {}, spread_over_matrix(call.optional_input(3), b, -1)));
}

Outputs lower_qlinear_matmul(Call& call) {
  const auto matrix = [&](size_t index, int axis) {
    const Value x = call.input(index);
    return real_value(x, spread_over_matrix(call.input(index + 1), x, axis),
                      spread_over_matrix(call.input(index + 2), x, axis));
  };
  const Value a = matrix(0, -2);
  return quantized_output(call, matmul(a, matrix(3, -1)), 6, call.input(7).type());
}

Outputs lower_conv_integer(Call& call) {
  const Value weights = call.input(1);
  return convolve(call, real_value(call.input(0), {}, call.optional_scalar(2)),
                  real_value(weights, {}, spread(call.optional_input(3), weights, 0)));
}

Outputs lower_qlinear_conv(Call& call) {
  const Value x = real_input(call, 0);
  const Value weights = call.input(3);
  Value y =
      convolve(call, x, real_value(weights, spread(call.input(4), weights, 0), spread(call.input(5), weights, 0)));
  if (const Value bias = call.optional_input(8)) {
    require_rank(bias, 1, "the bias");
    y = y + per_position(cast(bias, y.type()) * (call.scalar(1) * spread(call.input(4), bias, 0)), y, 1, "the bias");
  }
  return quantized_output(call, y, 6, call.input(7).type());
}

constexpr auto kOps = std::to_array<Op>({
    {"ConvInteger", lower_conv_integer},
    {"DequantizeLinear", lower_dequantize_linear},
    {"DynamicQuantizeLinear", lower_dynamic_quantize_linear},
    {"MatMulInteger", lower_matmul_integer},
    {"QLinearConv", lower_qlinear_conv},
    {"QLinearMatMul", lower_qlinear_matmul},
    {"QuantizeLinear", lower_quantize_linear},
    microsoft("DequantizeLinear", lower_dequantize_linear),
    microsoft("QuantizeLinear", lower_quantize_linear),
});

}  // namespace

Value spread(Value parameter, Value x, int axis) {
  if (!parameter) return {};
  if (guard_equal(product(parameter.shape()), 1)) return reshape(parameter, {});
  return per_position(parameter, x, checked_axis(axis, x.rank()), "a scale or zero point");
}

Value spread_over_matrix(Value parameter, Value x, int axis) {
  return parameter && parameter.rank() > 1 ? parameter : spread(parameter, x, axis);
}

Value real_value(Value codes, Value scale, Value zero_point) {
  if (scale) scale = widen(scale);
  if (zero_point && zero_point.type() != codes.type())
    fail("the zero point {} does not fit {}", describe(zero_point), describe(codes));
  if (!zero_point) zero_point = like(codes, 0);
  const bool is_short_integer = !is_float(codes.type()) && codes.type() != DType::Bool && size_of(codes.type()) == 1;
  if (is_short_integer && (!scale || scale.type() == DType::Float32)) return dequantize(codes, zero_point, scale);
  const DType type = is_float(codes.type()) ? DType::Float32 : DType::Int32;
  const Value steps = cast(codes, type) - cast(zero_point, type);
  return scale ? cast(steps, scale.type()) * scale : steps;
}

Value unpacked(Value bytes, int bits) {
  if (bits == 8) return bytes;
  const int last = bytes.rank() - 1;
  const Value shifts = cast(bytes.builder().iota(8 / bits) * bits, DType::UInt8);
  const Value codes =
      both(map(ScalarOp::ShiftRight, {unsqueeze(bytes, {last + 1}), shifts}), like(bytes, (1 << bits) - 1));
  return reshape_axes(codes, last, last + 2, {bytes.dim(last) * (8 / bits)});
}

Value real_blocks(Value codes, Value scales, Value zero_points, const prim::Dequantize& form) {
  Dims shape = codes.shape();
  shape.back() = shape.back() * (8 / form.bits);
  scales = widen(scales);
  require_blocks(scales, shape, form);
  if (!zero_points) zero_points = like(codes, 0);
  const bool has_constant_zero_points = is_stored_constant(zero_points);
  if (zero_points.rank() == 0) zero_points = broadcast_to(zero_points, scales.shape());
  require_blocks(zero_points, shape, form);

  if (is_stored_constant(codes) && is_stored_constant(scales) && has_constant_zero_points &&
      zero_points.type() == codes.type() && !is_float(codes.type()) && size_of(codes.type()) == 1 &&
      scales.type() == DType::Float32 && shape[form.axis].hint() % form.block == 0) {
    return codes.builder().add(form, std::vector{codes, zero_points, scales}, DType::Float32, shape);
  }
  codes = unpacked(codes, form.bits);
  const Value steps = cast(codes, scales.type()) - for_each_code(cast(zero_points, scales.type()), codes, form);
  return steps * for_each_code(scales, codes, form);
}

Value quantized(Value x, Value scale, Value zero_point, DType type, bool saturate) {
  if (is_float(type) && (!is_storage_type(type) || type == DType::Float8E8M0))
    fail("cannot quantize to {}", name_of(type));
  const bool to_bytes = type == DType::UInt8 || type == DType::Int8;
  const std::optional<double> step = prim::scalar_of(scale);
  const std::optional<double> zero = zero_point ? prim::scalar_of(zero_point) : 0;
  if (to_bytes && x.type() == DType::Float32 && step > 0 && zero) {
    x = without_idle_bounds(x, *step, *zero, type);
    const std::optional<prim::ByteCodes> coded = prim::byte_codes_of(x);
    if (coded && coded->codes.type() == type && coded->scale == step && coded->zero_point == zero) return coded->codes;
  }
  const bool multiplies = may_multiply(x, scale);
  Value steps = widen(multiplies ? x * (1 / scale) : x / scale);
  const bool is_byte = steps.type() == DType::Float32 && to_bytes;
  // A quotient's ties are those of its own type, which only this rounding shows to every engine.
  if (!is_float(type) && !(is_byte && multiplies)) steps = round_to_even(steps);
  if (is_byte) return prim::rounded_to_bytes(steps, zero_point ? zero_point : x.builder().integer(type, 0));
  steps = steps + (zero_point ? cast(zero_point, steps.type()) : like(steps, 0));
  // A cast to integers always saturates.
  return is_float(type) && saturate ? saturating_cast(steps, type) : cast(steps, type);
}

Value real_input(Call& call, size_t index) {
  return real_value(call.input(index), call.scalar(index + 1), call.optional_scalar(index + 2));
}

Value quantized_output(Call& call, Value x, size_t index, DType type) {
  const Value zero_point = call.optional_scalar(index + 1);
  return quantized(x, cast(call.scalar(index), x.type()), zero_point, zero_point ? zero_point.type() : type);
}

DynamicCodes quantize_dynamically(Value x) {
  // Rows first, which many threads can do as they make them.
  const auto extreme = [x](ScalarOp op) {
    const Value by_row = x.rank() > 1 ? reduce(op, x, {x.rank() - 1}) : x;
    return map(op, {reshape(reduce(op, by_row, axis_range(0, x.rank())), {}), like(x, 0)});
  };
  const Value range = extreme(ScalarOp::Max) - extreme(ScalarOp::Min);
  // The cast has every engine quantize by the scale as it is output, not by a more precise one.
  const Value step = cast(cast(range, DType::Float64) * (1.0 / 255), x.type());
  const Value scale = select(is_zero(range), like(x, 1), step);
  const Value zero_point = round_to(-extreme(ScalarOp::Min) / scale, DType::UInt8);
  return {quantized(x, scale, zero_point, DType::UInt8), scale, zero_point};
}

std::span<const Op> quantization_ops() { return kOps; }

}  // namespace fusewright::ops
