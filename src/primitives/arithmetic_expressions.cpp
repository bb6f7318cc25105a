#include <algorithm>

#include "base/check.h"
#include "base/number_formats.h"
#include "base/numbers.h"
#include "primitives/operand_checks.h"
#include "primitives/views.h"

// The expressions that compute: maps, reductions, scans, sorts and contractions.
namespace fusewright::prim {
namespace {

size_t arity_of(ScalarOp op) {
  if (op == ScalarOp::Select) return 3;
  return op >= ScalarOp::Add ? 2 : 1;
}

bool is_defined_for(ScalarOp op, DType type) {
  if (is_storage_type(type)) return op == ScalarOp::Select || (is_comparison(op) && !is_complex(type));
  if ((op >= ScalarOp::Floor && op <= ScalarOp::Atanh) || op == ScalarOp::Pow) return is_float(type);
  if (op == ScalarOp::Not || (op >= ScalarOp::And && op <= ScalarOp::Xor)) return !is_float(type);
  if (op == ScalarOp::ShiftLeft || op == ScalarOp::ShiftRight) {
    return !is_float(type) && !is_signed_integer(type) && type != DType::Bool;
  }
  return type != DType::Bool || is_comparison(op) || op == ScalarOp::Select;
}

/// An engine may hold a type without arithmetic as its bits, which have another order.
Value comparable(Value x) { return is_storage_type(x.type()) ? cast(x, DType::Float32) : x; }

Dims batch_shape(Value matrices) { return {matrices.shape().begin(), matrices.shape().end() - 2}; }

Dims matrix_shape(Dims batch, Dim rows, Dim columns) {
  batch.insert(batch.end(), {rows, columns});
  return batch;
}

void check_conv(Value x, Value weights, const Conv& parameters) {
  const auto require = [&](bool holds, std::string_view cause) {
    if (!holds)
      fail("cannot convolve {} with {} in {} groups: {}", describe(x), describe(weights), parameters.groups, cause);
  };
  constexpr int64_t kLargestStep = int64_t{1} << 31;
  const auto is_step = [](int64_t step) { return step > 0 && step < kLargestStep; };
  require(x.rank() > 2 && x.rank() == weights.rank(), "the ranks must be equal and at least 3");
  const size_t spatial = x.shape().size() - 2;
  require(parameters.strides.size() == spatial && parameters.dilations.size() == spatial &&
              parameters.before.size() == spatial && parameters.after.size() == spatial,
          "strides, dilations and pads must be given for each spatial axis");
  require(std::ranges::all_of(parameters.strides, is_step) && std::ranges::all_of(parameters.dilations, is_step),
          "strides and dilations must be positive and below 2^31");
  require(std::all_of(weights.shape().begin() + 2, weights.shape().end(), [&](Dim dim) { return is_step(dim.hint()); }),
          "the window's sizes must be positive and below 2^31");
  require(is_step(parameters.groups) && weights.dim(0).hint() % parameters.groups == 0,
          "the groups must divide the output channels");
  require(guard_equal(x.dim(1), weights.dim(1) * parameters.groups), "the input channels differ");
}

}  // namespace

Value map(ScalarOp op, std::vector<Value> operands) {
  if (op <= ScalarOp::Bitcast || operands.size() != arity_of(op))
    internal_error(fmt::format("misuse of {}", name_of(op)));
  const Value last = operands.back();
  if (op == ScalarOp::Select && operands[0].type() != DType::Bool) {
    fail("the condition must be bool, not {}", describe(operands[0]));
  }
  require_same_type(name_of(op), operands[op == ScalarOp::Select ? 1 : 0], last);
  if (last.type() == DType::Bool && op == ScalarOp::Min) op = ScalarOp::And;
  if (last.type() == DType::Bool && op == ScalarOp::Max) op = ScalarOp::Or;
  if (!is_defined_for(op, last.type())) fail("{} is not defined for {}", name_of(op), describe(last));
  if (is_comparison(op)) std::ranges::transform(operands, operands.begin(), comparable);

  Dims shape;
  for (const Value operand : operands) shape = broadcast_shapes(shape, operand.shape());
  for (Value& operand : operands) operand = broadcast_to(operand, shape);
  return last.builder().add(Map{op}, operands, is_comparison(op) ? DType::Bool : last.type(), std::move(shape));
}

Value cast(Value x, DType type) {
  if (x.type() != type && (is_complex(x.type()) || is_complex(type))) {
    fail_unsupported("cannot cast {} to {}", describe(x), name_of(type));
  }
  return x.builder().add(Map{ScalarOp::Cast}, {&x, 1}, type, x.shape());
}

Value bitcast(Value x, DType type) {
  if (bits_of(x.type()) != bits_of(type)) fail("{} and {} differ in width", describe(x), name_of(type));
  if (x.type() == type) return x;
  if (x.type() == DType::Bool) return bitcast(cast(x, DType::UInt8), type);
  if (type == DType::Bool) return cast(bitcast(x, DType::UInt8), type);
  return x.builder().add(Map{ScalarOp::Bitcast}, {&x, 1}, type, x.shape());
}

Value select(Value condition, Value if_true, Value if_false) {
  return map(ScalarOp::Select, {condition, if_true, if_false});
}

Value like(Value x, double value) { return x.builder().scalar(x.type(), value); }

Value operator-(Value x) { return map(ScalarOp::Neg, {x}); }
Value operator+(Value a, Value b) { return map(ScalarOp::Add, {a, b}); }
Value operator-(Value a, Value b) { return map(ScalarOp::Sub, {a, b}); }
Value operator*(Value a, Value b) { return map(ScalarOp::Mul, {a, b}); }
Value operator/(Value a, Value b) { return map(ScalarOp::Div, {a, b}); }

Value reduce(ScalarOp op, Value x, std::vector<int> axes) {
  if (x.type() == DType::Bool && (op == ScalarOp::Min || op == ScalarOp::Max)) {
    return cast(reduce(op, cast(x, DType::UInt8), std::move(axes)), DType::Bool);
  }
  require_numbers(name_of(op), x);
  Dims shape = x.shape();
  for (int& axis : axes) {
    axis = checked_axis(axis, x.rank());
    shape[axis] = 1;
  }
  std::ranges::sort(axes);
  axes.erase(std::ranges::unique(axes).begin(), axes.end());
  return x.builder().add(Reduce{op, std::move(axes)}, {&x, 1}, x.type(), std::move(shape));
}

Value scan(ScalarOp op, Value x, int axis) {
  require_numbers(name_of(op), x);
  // A few elements side by side are not worth a step each, so their axis is made the last.
  constexpr int64_t kLeastAbreast = 16;
  axis = checked_axis(axis, x.rank());
  const int along =
      product({x.shape().begin() + axis + 1, x.shape().end()}).hint() < kLeastAbreast ? x.rank() - 1 : axis;
  const Value moved = move_axis(x, axis, along);
  return move_axis(x.builder().add(Scan{op, along}, {&moved, 1}, x.type(), moved.shape()), along, axis);
}

Value sort_positions(Value x, int axis, Dim count, bool descending) {
  if (is_complex(x.type())) fail("cannot sort {}", describe(x));
  const Value rows = move_axis(comparable(x), axis, -1);
  if (guard_less(count, 0) || guard_less(rows.dim(-1), count)) {
    fail("cannot take {} elements along axis {} of {}", count, axis, describe(x));
  }
  Dims shape = rows.shape();
  shape.back() = count;
  return move_axis(x.builder().add(Sort{descending}, {&rows, 1}, DType::Int64, std::move(shape)), -1, axis);
}

Value matmul(Value a, Value b) {
  require_same_type("matmul", a, b);
  require_numbers("matmul", a);
  const auto context = [&] { return fmt::format("cannot multiply {} by {}", describe(a), describe(b)); };
  if (a.rank() == 0 || b.rank() == 0) fail("{}: a scalar is not a matrix", context());
  const Dim depth = b.dim(b.rank() == 1 ? 0 : -2);
  if (!guard_equal(a.dim(-1), depth)) fail("{}: inner sizes {} and {} differ", context(), a.dim(-1), depth);
  if (b.rank() == 1) return squeeze(matmul(a, unsqueeze(b, {1})), {-1});
  if (a.rank() == 1) return squeeze(matmul(unsqueeze(a, {0}), b), {-2});

  const DType type = working_type(a.type());
  const Dims batch = in_context(context, [&] { return broadcast_shapes(batch_shape(a), batch_shape(b)); });
  const Dim inner = a.dim(-1).is_static() ? a.dim(-1) : depth;
  const std::vector operands = {broadcast_view(cast(a, type), matrix_shape(batch, a.dim(-2), inner)),
                                broadcast_view(cast(b, type), matrix_shape(batch, inner, b.dim(-1)))};
  return cast(a.builder().add(MatMul{}, operands, type, matrix_shape(batch, a.dim(-2), b.dim(-1))), a.type());
}

Value conv(Value x, Value weights, Conv parameters) {
  require_same_type("convolution", x, weights);
  require_numbers("convolution", x);
  check_conv(x, weights, parameters);
  Dims weight_shape = weights.shape();
  for (Dim& dim : weight_shape) dim = pin(dim);

  Dims input_shape = x.shape();
  input_shape[1] = weight_shape[1] * parameters.groups;
  Value input = resized(x, std::move(input_shape));
  Dims shape = {x.dim(0), weight_shape[0]};
  for (int axis = 2; axis < x.rank(); ++axis) {
    Dim& before = parameters.before[axis - 2];
    Dim& after = parameters.after[axis - 2];
    input = crop(input, axis, before, after);
    const Dim padded = input.dim(axis) + before + after;
    const Dim span = (weight_shape[axis] - 1) * parameters.dilations[axis - 2] + 1;
    if (guard_less(padded, span)) {
      fail("cannot convolve {} with {}: on axis {} the window spans {} elements, but the padded input has {}",
           describe(x), describe(weights), axis, span, padded);
    }
    shape.push_back(floor_div(padded - span, parameters.strides[axis - 2]) + 1);
  }
  const DType type = working_type(x.type());
  const std::vector operands = {cast(input, type), cast(resized(weights, std::move(weight_shape)), type)};
  return cast(x.builder().add(std::move(parameters), operands, type, std::move(shape)), x.type());
}

}  // namespace fusewright::prim
