#include "ops/formulas.h"

#include <algorithm>
#include <numeric>

#include "base/number_formats.h"
#include "primitives/elements.h"

namespace fusewright::ops {

Value modulo(Value a, Value b) {
  const Value rest = remainder(a, b);
  if (!is_float(a.type())) {
    // Testing the operands' signs, and not the remainder's, keeps divisibility out of the guards on sizes.
    return select(equal(is_negative(a), is_negative(b)), rest, remainder(rest + b, b));
  }
  const Value sign = select(is_negative(b), like(b, -1), like(b, 1));
  // A zero takes the divisor's sign too.
  return abs(select(is_negative(rest * sign), rest + b, rest)) * sign;
}

Value widen(Value x) { return is_float(x.type()) && size_of(x.type()) <= 2 ? cast(x, DType::Float32) : x; }

Value round_to(Value x, DType type) { return cast(is_float(type) ? x : round_to_even(x), type); }

Value saturating_cast(Value x, DType type) {
  const auto code = static_cast<uint8_t>(format_of(type).last_finite());
  const Value wide = x.type() == DType::Float64 ? x : cast(x, DType::Float32);
  const Value largest = like(wide, prim::load_number(type, &code));
  return cast(clamp(wide, -largest, largest), type);
}

Value lowest(Value x) { return cast(x.builder().scalar(DType::Float32, -kInfinity), x.type()); }

Value size_like(Value x, Dim size) { return cast(x.builder().sizes({size}, {}), x.type()); }

Value is_inside(Value x, Dim size) { return both(less_equal(like(x, 0), x), less_equal(x, size_like(x, size - 1))); }

Value clamped_index(Value x, Dim size) {
  const Value index = cast(x, DType::Int64);
  return clamp(index, like(index, 0), size_like(index, size - 1));
}

Dims sizes_of(Value x, int first, int end) { return {x.shape().begin() + first, x.shape().begin() + end}; }

Shape pin_all(const Dims& dims) {
  Shape values(dims.size());
  std::ranges::transform(dims, values.begin(), pin);
  return values;
}

Value along_axis(Value vector, int axis, int rank) {
  Dims shape(rank, 1);
  shape[axis] = product(vector.shape());
  return reshape(vector, shape);
}

Value per_position(Value vector, Value x, int axis, std::string_view role) {
  require_shape(vector, {x.dim(axis)}, role);
  return along_axis(vector, axis, x.rank());
}

Value plus_bias(Value x, Value bias) {
  return bias ? x + per_position(cast(bias, x.type()), x, checked_axis(-1, x.rank()), "the bias") : x;
}

Value positions(Value x, int axis) { return along_axis(x.builder().iota(x.dim(axis)), axis, x.rank()); }

Value reshape_axes(Value x, int first, int end, const Dims& sizes) {
  return reshape(x, joined(joined(sizes_of(x, 0, first), sizes), sizes_of(x, end, x.rank())));
}

Value element_at(Value x, int axis, Dim position) { return squeeze(slice(x, axis, position, 1), {axis}); }

Value reverse(Value x, int axis) {
  return guard_equal(x.dim(axis), 0) ? x : slice(x, axis, x.dim(axis) - 1, x.dim(axis), -1);
}

Value repeat_each(Value x, int axis, Dim times) {
  const Value column = unsqueeze(x, {axis + 1});
  Dims shape = column.shape();
  shape[axis + 1] = times;
  return reshape_axes(broadcast_to(column, shape), axis, axis + 2, {x.dim(axis) * times});
}

Value interleave(Value a, Value b) {
  const int rank = a.rank();
  const Value pairs = prim::concat({unsqueeze(a, {rank}), unsqueeze(b, {rank})}, rank);
  return reshape_axes(pairs, rank - 1, rank + 1, {a.dim(-1) * 2});
}

Value fit_axis(Value x, int axis, Dim size, Value fill) { return pad_axis(x, axis, 0, size - x.dim(axis), fill); }

Value pad_axis(Value x, int axis, Dim before, Dim after, Value fill) {
  Dims all_before(x.rank(), 0);
  Dims all_after(x.rank(), 0);
  all_before[axis] = before;
  all_after[axis] = after;
  return pad(x, all_before, all_after, fill);
}

Value take_along_axis(Value x, Value indices, int axis) {
  return gather(unsqueeze(move_axis(x, axis, x.rank() - 1), {axis}), {indices});
}

Value mean(Value x, const std::vector<int>& axes) {
  Dim count = 1;
  for (const int axis : axes) count = count * x.dim(axis);
  // A true division gives equal elements back exactly, which leaves them no variance.
  return sum(x, axes) / size_like(x, count);
}

Value lp_norm(Value x, int64_t p, const std::function<Value(Value)>& total) {
  if (checked_count(p, "p") == 1) return total(abs(x));
  if (p == 2) return sqrt(total(x * x));
  const auto exponent = static_cast<double>(p);
  return pow(total(pow(abs(x), exponent)), 1 / exponent);
}

Value position_of_extreme(ScalarOp op, Value x, int axis, bool last) {
  Value found = equal(x, reduce(op, x, {axis}));
  if (is_float(x.type())) found = either(found, is_nan(x));
  const Value position = positions(x, axis);
  const Value otherwise = size_like(position, last ? 0 : x.dim(axis) - 1);
  return reduce(last ? ScalarOp::Max : ScalarOp::Min, select(found, position, otherwise), {axis});
}

// Subtracting the maximum keeps exp finite.
Value softmax(Value x, int axis) {
  const Value e = exp(x - reduce(ScalarOp::Max, x, {axis}));
  return e * (1 / sum(e, {axis}));
}

Value log_softmax(Value x, int axis) {
  const Value shifted = x - reduce(ScalarOp::Max, x, {axis});
  return shifted - log(sum(exp(shifted), {axis}));
}

Value cubic_weight(Value distance, double a) {
  const Value d = abs(distance);
  const Value inner = (d * (a + 2) - (a + 3)) * d * d + 1;
  const Value outer = (((d - 5) * d + 8) * d - 4) * a;
  return select(less_equal(d, like(d, 1)), inner, select(less(d, like(d, 2)), outer, like(d, 0)));
}

}  // namespace fusewright::ops
