#include "ops/formulas.h"
#include "ops/table.h"
#include "ops/window.h"

namespace fusewright::ops {
namespace {

/// A scale or zero point shaped to broadcast against x: one for the tensor, or one for each position on `axis`.
Value spread(Value parameter, Value x, int axis) {
  if (guard_equal(product(parameter.shape()), 1)) return reshape(parameter, {});
  return per_position(parameter, x, prim::checked_axis(axis, x.rank()), "a scale or zero point");
}

/// The same by the node's attributes, which may also ask for one per block along the axis.
Value spread_by_attributes(Call& call, Value parameter, Value x) {
  call.ignore({"axis", "block_size"});  // A single parameter needs neither.
  if (guard_equal(product(parameter.shape()), 1)) return reshape(parameter, {});
  const int axis = call.axis(1, x.rank());
  const int64_t block = call.integer("block_size", 0);
  if (block == 0) return spread(parameter, x, axis);
  Dims blocks = x.shape();
  blocks[axis] = ceil_div(blocks[axis], Dim(checked_count(block, "block_size")));
  require_shape(parameter, blocks, "a scale or zero point");
  return slice(repeat_each(parameter, axis, block), axis, 0, x.dim(axis));
}

DType arithmetic_type(Value scale) { return is_storage_type(scale.type()) ? DType::Float32 : scale.type(); }

/// `steps` is the real value over the scale. A cast to integers always saturates.
Value quantize(Value steps, Value zero_point, bool saturate = true) {
  const DType type = zero_point.type();
  if (is_float(type) && (!is_storage_type(type) || type == DType::Float8E8M0)) {
    fail("cannot quantize to {}", name_of(type));
  }
  const Value offset = cast(zero_point, steps.type());
  if (!is_float(type)) return cast(round_to_even(steps) + offset, type);
  return saturate ? saturating_cast(steps + offset, type) : cast(steps + offset, type);
}

Outputs lower_quantize_linear(Call& call) {
  const Value x = call.input(0);
  const Value scale = spread_by_attributes(call, call.input(1), x);
  const Value given = call.optional_input(2);
  const DType type = call.type("output_dtype", given ? given.type() : DType::UInt8);
  if (given && given.type() != type) fail("cannot quantize to {} with {}", name_of(type), describe(given));
  const DType precision = call.type("precision", is_float(scale.type()) ? arithmetic_type(scale) : DType::Float64);
  return quantize(widen(cast(x, precision) / cast(scale, precision)),
                  given ? spread_by_attributes(call, given, x) : call.builder().integer(type, 0),
                  call.flag("saturate", true));
}

/// As int32, which holds the difference of any two narrower integers; short floats as float32.
Value centred(Value x, Value zero_point) {
  const DType type = is_float(x.type()) ? DType::Float32 : DType::Int32;
  return cast(x, type) - cast(zero_point, type);
}

Outputs lower_dequantize_linear(Call& call) {
  const Value x = call.input(0);
  const Value scale = spread_by_attributes(call, widen(call.input(1)), x);
  const Value zero_point = call.optional_input(2);
  const Value steps = zero_point ? centred(x, spread_by_attributes(call, zero_point, x)) : x;
  return cast(cast(steps, scale.type()) * scale, call.type("output_dtype", arithmetic_type(call.input(1))));
}

Outputs lower_dynamic_quantize_linear(Call& call) {
  const Value x = call.input(0);
  const auto extreme = [x](ScalarOp op) {
    return map(op, {reshape(reduce(op, x, axis_range(0, x.rank())), {}), like(x, 0)});
  };
  const Value range = extreme(ScalarOp::Max) - extreme(ScalarOp::Min);
  // The cast has every engine quantize by the scale as it is output, not by a more precise one.
  const Value step = cast(cast(range, DType::Float64) * (1.0 / 255), x.type());
  const Value scale = select(is_zero(range), like(x, 1), step);
  const Value zero_point = round_to(-extreme(ScalarOp::Min) / scale, DType::UInt8);
  return {quantize(x / scale, zero_point), scale, zero_point};
}

/// A matrix's parameter: a vector is for its rows (`axis` -2) or columns (-1); any other shape broadcasts as it is.
Value spread_over_matrix(Value parameter, Value x, int axis) {
  return parameter.rank() > 1 ? parameter : spread(parameter, x, axis);
}

Value integer_matmul(Value a, Value a_zero_point, Value b, Value b_zero_point) {
  return matmul(centred(a, a_zero_point ? spread_over_matrix(a_zero_point, a, -2) : like(a, 0)),
                centred(b, b_zero_point ? spread_over_matrix(b_zero_point, b, -1) : like(b, 0)));
}

Outputs lower_matmul_integer(Call& call) {
  return integer_matmul(call.input(0), call.optional_input(2), call.input(1), call.optional_input(3));
}

Outputs lower_qlinear_matmul(Call& call) {
  const Value a = call.input(0);
  const Value b = call.input(3);
  const Value total = integer_matmul(a, call.input(2), b, call.input(5));
  const Value scale = spread_over_matrix(widen(call.input(1)), a, -2) * spread_over_matrix(widen(call.input(4)), b, -1);
  return quantize(cast(total, scale.type()) * (scale / widen(call.scalar(6))), call.scalar(7));
}

Value integer_conv(Call& call, Value x, Value x_zero_point, Value weights, Value weights_zero_point) {
  return convolve(call, centred(x, x_zero_point ? x_zero_point : like(x, 0)),
                  centred(weights, weights_zero_point ? spread(weights_zero_point, weights, 0) : like(weights, 0)));
}

Outputs lower_conv_integer(Call& call) {
  return integer_conv(call, call.input(0), call.optional_scalar(2), call.input(1), call.optional_input(3));
}

Outputs lower_qlinear_conv(Call& call) {
  Value total = integer_conv(call, call.input(0), call.scalar(2), call.input(3), call.input(5));
  if (const Value bias = call.optional_input(8)) total = total + per_position(bias, total, 1, "the bias");
  const Value scale = call.scalar(1) * spread(call.input(4), total, 1) / call.scalar(6);
  return quantize(cast(total, scale.type()) * scale, call.scalar(7));
}

constexpr auto kOps = std::to_array<Op>({
    {"ConvInteger", lower_conv_integer},
    {"DequantizeLinear", lower_dequantize_linear},
    {"DynamicQuantizeLinear", lower_dynamic_quantize_linear},
    {"MatMulInteger", lower_matmul_integer},
    {"QLinearConv", lower_qlinear_conv},
    {"QLinearMatMul", lower_qlinear_matmul},
    {"QuantizeLinear", lower_quantize_linear},
});

}  // namespace

std::span<const Op> quantization_ops() { return kOps; }

}  // namespace fusewright::ops
