#include "ops/activation.h"
#include "ops/formulas.h"
#include "ops/quantization.h"
#include "ops/table.h"

namespace fusewright::ops {
namespace {

/// A matrix of weights, with the scale and zero point of its columns at these indices.
Value real_weights(Call& call, Value b, size_t scale, size_t zero_point) {
  return real_value(b, spread_over_matrix(call.input(scale), b, -1),
                    spread_over_matrix(call.optional_input(zero_point), b, -1));
}

Value with_bias(Value y, Value bias) { return bias ? y + per_position(widen(bias), y, y.rank() - 1, "the bias") : y; }

Outputs lower_dynamic_quantize_matmul(Call& call) {
  const auto [codes, scale, zero_point] = quantize_dynamically(call.input(0));
  return with_bias(matmul(real_value(codes, scale, zero_point), real_weights(call, call.input(1), 2, 3)),
                   call.optional_input(4));
}

Outputs lower_matmul_integer_to_float(Call& call) {
  const Value a = call.input(0);
  const Value rows =
      real_value(a, spread_over_matrix(call.input(2), a, -1), spread_over_matrix(call.optional_input(4), a, -1));
  return cast(with_bias(matmul(rows, real_weights(call, call.input(1), 3, 5)), call.optional_input(6)),
              call.input(2).type());
}

Outputs lower_qgemm(Call& call) {
  const auto matrix = [&](size_t index, std::string_view transposes) {
    const Value x = call.input(index);
    require_rank(x, 2, index == 0 ? "A" : "B");
    return call.flag(transposes) ? transpose(x, {1, 0}) : x;
  };
  const Value a = real_value(matrix(0, "transA"), call.scalar(1), call.optional_scalar(2));
  Value y = matmul(a, real_weights(call, matrix(3, "transB"), 4, 5));
  if (const Value c = call.optional_input(6)) {
    y = y + broadcast_to(cast(c, y.type()) * (call.scalar(1) * spread(call.input(4), y, 1)), y.shape());
  }
  y = y * call.real("alpha", 1);
  if (call.optional_input(7)) return quantized_output(call, y, 7, call.input(0).type());
  return y;
}

int code_bits(Call& call) {
  const int64_t bits = call.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) fail("'bits' must be 2, 4 or 8, not {}", bits);
  return static_cast<int>(bits);
}

/// Zero points for scales of this shape: packed like the codes, given as numbers, or else the middle code.
Value block_zero_points(Value given, Value bytes, Dims shape, int bits) {
  if (!given) return like(bytes, 1 << (bits - 1));
  if (given.type() != DType::UInt8) return reshape(given, shape);
  const Dim blocks = shape.back();
  shape.back() = ceil_div(blocks * bits, Dim(8));
  return slice(unpacked(reshape(given, shape), bits), static_cast<int>(shape.size()) - 1, 0, blocks);
}

Outputs lower_matmul_nbits(Call& call) {
  const int64_t depth = call.count("K");
  const int64_t columns = call.count("N");
  const prim::Dequantize form{1, call.count("block_size"), code_bits(call), call.integer("accuracy_level", 0) == 4};
  if (call.flag("weight_prepacked")) fail_unsupported("weights that are packed for a GPU are not supported");
  const Value bytes = call.input(1);
  if (bytes.type() != DType::UInt8 || form.block * form.bits % 8 != 0)
    fail("B must be whole bytes of uint8, not {}", describe(bytes));
  const Dims blocks{columns, ceil_div(depth, form.block)};
  const Value weights =
      real_blocks(reshape(bytes, {columns, blocks[1] * (form.block * form.bits / 8)}), reshape(call.input(2), blocks),
                  block_zero_points(call.optional_input(3), bytes, blocks, form.bits), form);
  const Value y = matmul(widen(call.input(0)), transpose(slice(weights, 1, 0, depth), {1, 0}));
  return cast(with_bias(y, call.optional_input(5)), call.input(0).type());
}

/// Only the rows that are asked for are decoded. An index out of range gives zeros.
Outputs lower_gather_block_quantized(Call& call) {
  const Value data = call.input(0);
  const Value scales = call.input(2);
  const int gathered = checked_axis(call.integer("gather_axis", 0), data.rank());
  const int blocked = checked_axis(call.integer("quantize_axis", 1), data.rank());
  if (gathered == blocked) fail("'gather_axis' and 'quantize_axis' must differ");
  require_rank(scales, data.rank(), "the scales");
  const int bits = code_bits(call);
  const bool in_bytes = data.type() == DType::UInt8;
  if (in_bytes && blocked != data.rank() - 1) fail("uint8 data must be quantised along its last axis");

  const Value given = cast(call.input(1), DType::Int64);
  const Dim rows = data.dim(gathered);
  const Value from_start = select(is_negative(given), given + size_like(given, rows), given);
  const auto pick = [&](Value x) { return x ? take(x, clamped_index(from_start, rows), gathered) : x; };
  const Value codes = pick(data);
  const Value picked_scales = pick(scales);
  const Value zero_points = pick(call.optional_input(3));
  const prim::Dequantize form{blocked < gathered ? blocked : blocked + given.rank() - 1,
                              checked_count(call.integer("block_size", 128), "block_size"), in_bytes ? bits : 8};
  const Value values =
      real_blocks(codes, picked_scales,
                  in_bytes ? block_zero_points(zero_points, data, picked_scales.shape(), bits) : zero_points, form);
  const Value inside = reshape(is_inside(from_start, rows), joined(given.shape(), Dims(data.rank() - gathered - 1, 1)));
  return cast(select(inside, values, like(values, 0)), scales.type());
}

template <ScalarOp kOp>
Outputs lower_qlinear_binary(Call& call) {
  const Value a = real_input(call, 0);
  return quantized_output(call, map(kOp, {a, real_input(call, 3)}), 6, call.input(0).type());
}

template <Value (*kFunction)(Call&, Value)>
Outputs lower_qlinear_unary(Call& call) {
  return quantized_output(call, kFunction(call, real_input(call, 0)), 3, call.input(0).type());
}

Value sigmoid(Call& /*call*/, Value x) { return map(ScalarOp::Sigmoid, {x}); }

Value global_average(Call& call, Value x) {
  require_min_rank(x, 3, "the input");
  return mean(x, call.flag("channels_last") ? axis_range(1, x.rank() - 1) : axis_range(2, x.rank()));
}

/// Before opset 13, it runs over all axes from `axis` on.
Value softmax_of_opset(Call& call, Value x) {
  const int axis = call.axis(-1, x.rank());
  if (call.count("opset") >= 13) return softmax(x, axis);
  return reshape(softmax(reshape_axes(x, axis, x.rank(), {product(sizes_of(x, axis, x.rank()))}), axis), x.shape());
}

Outputs lower_qlinear_concat(Call& call) {
  std::vector<Value> parts;
  for (size_t index = 2; call.optional_input(index); index += 3) {
    parts.push_back(quantized_output(call, real_input(call, index), 0, call.input(index).type()));
  }
  const int axis = checked_axis(call.required<int64_t>("axis"), call.input(2).rank());
  return concat(std::move(parts), axis);
}

Outputs lower_qlinear_where(Call& call) {
  const Value if_true = real_input(call, 1);
  return quantized_output(call, select(call.input(0), if_true, real_input(call, 4)), 7, call.input(1).type());
}

constexpr auto kOps = std::to_array<Op>({
    microsoft("DynamicQuantizeMatMul", lower_dynamic_quantize_matmul),
    microsoft("GatherBlockQuantized", lower_gather_block_quantized),
    microsoft("MatMulIntegerToFloat", lower_matmul_integer_to_float),
    microsoft("MatMulNBits", lower_matmul_nbits),
    microsoft("QGemm", lower_qgemm),
    microsoft("QLinearAdd", lower_qlinear_binary<ScalarOp::Add>),
    microsoft("QLinearConcat", lower_qlinear_concat),
    microsoft("QLinearGlobalAveragePool", lower_qlinear_unary<global_average>),
    microsoft("QLinearLeakyRelu", lower_qlinear_unary<leaky_relu>),
    microsoft("QLinearMul", lower_qlinear_binary<ScalarOp::Mul>),
    microsoft("QLinearSigmoid", lower_qlinear_unary<sigmoid>),
    microsoft("QLinearSoftmax", lower_qlinear_unary<softmax_of_opset>),
    microsoft("QLinearWhere", lower_qlinear_where),
});

}  // namespace

std::span<const Op> microsoft_quantization_ops() { return kOps; }

}  // namespace fusewright::ops
