#pragma once

#include "ops/call.h"
#include "primitives/program.h"

/// What the quantised ops are written in. A zero point may be an empty value, for zero.
namespace fusewright::ops {

/// A scale or zero point shaped to broadcast against x: one for the tensor, or one for each position on `axis`.
Value spread(Value parameter, Value x, int axis);
/// A matrix's parameter: a vector is for its rows (`axis` -2) or columns (-1); any other shape broadcasts as it is.
Value spread_over_matrix(Value parameter, Value x, int axis);

/// `(codes - zero_point) * scale`, in float32 unless the scale is wider. Without a scale, the differences as int32.
Value real_value(Value codes, Value scale, Value zero_point);
/// The same with a scale and a zero point for each block, and perhaps several codes in a byte, as `form` says.
Value real_blocks(Value codes, Value scales, Value zero_points, const prim::Dequantize& form);
/// The codes of `bits` each that bytes hold along their last axis, from the low bits up.
Value unpacked(Value bytes, int bits);
/// x over the scale, rounded and moved by the zero point, as `type`.
Value quantized(Value x, Value scale, Value zero_point, DType type, bool saturate = true);

/// The real value of the input at `index`, whose one scale and one zero point follow it.
Value real_input(Call& call, size_t index);
/// x quantised by the scale at `index` and the zero point after it, whose type it takes; else `type`.
Value quantized_output(Call& call, Value x, size_t index, DType type);

/// uint8 codes that span x and zero.
struct DynamicCodes {
  Value codes;
  Value scale;
  Value zero_point;
};
DynamicCodes quantize_dynamically(Value x);

}  // namespace fusewright::ops
