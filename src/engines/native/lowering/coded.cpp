#include "engines/native/lowering/coded.h"

#include <algorithm>

#include "base/check.h"
#include "engines/native/lowering/backend.h"
#include "engines/native/lowering/term.h"

namespace fusewright::native {
namespace {

/// The same steps from the zero point, in uint8.
Strided made_unsigned(StageBuilder& builder, const Strided& x) {
  const Term wrapped = Term(builder, x).cast(DType::UInt8);
  return expanded(wrapped.map(prim::ScalarOp::Xor, DType::UInt8, {wrapped.like(128)}).value(), x.shape);
}

}  // namespace

Coded make_coded(StageBuilder& builder, const prim::Dequantize& form, std::span<const Strided> operands,
                 const Dims& shape) {
  Coded x{operands[0], operands[1], operands.size() > 2 ? std::optional(operands[2]) : std::nullopt, form};
  if (form.bits < 8) {
    const Strided bytes = builder.dense(x.codes, row_major(shape.size()));
    x.codes = dense_in(bytes.buffer, bytes.type, shape, row_major(shape.size()));
    x.codes.offset = bytes.offset * (8 / form.bits);
  }
  // The dot product takes activations unsigned. If all that reads them does too, they are stored only once.
  if (x.codes.type == DType::Int8 && builder.static_constant(x.codes) == nullptr &&
      builder.compilation.backend.needs_unsigned_codes()) {
    x.codes = made_unsigned(builder, x.codes);
    x.zero_points = made_unsigned(builder, x.zero_points);
  }
  return x;
}

bool is_constant(const StageBuilder& builder, const Coded& x) {
  return builder.static_constant(x.codes) != nullptr && builder.static_constant(x.zero_points) != nullptr &&
         (!x.scales || builder.static_constant(*x.scales) != nullptr);
}

std::optional<Coded> viewed(const Coded& x, const prim::View& view, const Dims& shape) {
  Coded result{.codes = viewed(x.codes, view, shape), .form = x.form};
  Dims parameters = shape;
  if (x.form.block > 1) {
    const auto is_blocked = [&](const prim::View::Axis& axis) { return axis.source == x.form.axis; };
    if (std::ranges::count_if(view.axes, is_blocked) != 1) return std::nullopt;
    const int axis = static_cast<int>(std::ranges::find_if(view.axes, is_blocked) - view.axes.begin());
    if (view.axes[axis].step != 1 || shape[axis] != x.codes.shape[x.form.axis]) return std::nullopt;
    result.form.axis = axis;
    parameters[axis] = x.zero_points.shape[x.form.axis];
  }
  result.zero_points = viewed(x.zero_points, view, parameters);
  if (x.scales) result.scales = viewed(*x.scales, view, parameters);
  return result;
}

std::optional<Coded> reshaped(StageBuilder& builder, const Coded& x, const Dims& shape) {
  if (!x.is_element_wise()) return std::nullopt;
  const std::optional<Strided> zero_points = reshaped(x.zero_points, shape);
  const std::optional<Strided> scales = x.scales ? reshaped(*x.scales, shape) : std::nullopt;
  if (!zero_points || scales.has_value() != x.scales.has_value()) return std::nullopt;
  return Coded{builder.reshape(x.codes, shape), *zero_points, scales, x.form};
}

Strided decode(StageBuilder& builder, const Coded& x) {
  const Dims& shape = x.codes.shape;
  if (is_constant(builder, x) && !x.codes.is_broadcast()) {
    std::vector operands{x.codes, x.zero_points};
    if (x.scales) operands.push_back(*x.scales);
    if (const int per_byte = 8 / x.form.bits; per_byte > 1) {
      operands[0] = {x.codes.buffer,
                     x.codes.type,
                     floor_div(x.codes.offset, per_byte),
                     {floor_div(product(shape), per_byte)},
                     {1}};
    }
    return fold(builder, x.form, operands, x.scales ? DType::Float32 : DType::Int32, shape);
  }
  if (!x.is_element_wise()) internal_error("codes in blocks are not constant");
  const auto term = [&](const Strided& operand) { return Term(builder, operand); };
  Term value = term(x.codes).cast(DType::Int32);
  if (!term(x.zero_points).is_everywhere(0)) value = value - term(x.zero_points).cast(DType::Int32);
  if (x.scales) value = value.cast(DType::Float32) * term(*x.scales);
  return expanded(value.value(), shape);
}

}  // namespace fusewright::native
