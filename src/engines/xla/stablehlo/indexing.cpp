#include "engines/xla/stablehlo/indexing.h"

#include <fmt/format.h>

#include <algorithm>

#include "engines/xla/stablehlo/elementwise.h"
#include "primitives/elements.h"

namespace fusewright::xla {
namespace {

/// Puts update i into row `rows[i]`, in no set order. One whose row is out of range is dropped.
Value scatter_rows(std::optional<prim::ScalarOp> combine, const Value& data, const Value& rows, const Value& updates) {
  Function& function = *data.function;
  const std::string region =
      combine ? combiner(function, *combine, data.type)
              : function.region({data.type, data.type}, [](const Values& pair) { return pair.back(); });
  return function.add(
      "scatter", {data, rows, updates}, data.type, data.shape,
      fmt::format("scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [{}], "
                  "inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>",
                  fmt::join(axis_range<int64_t>(1, data.rank()), ", ")),
      region);
}

/// Sends each update that a later one overwrites out of range.
Value without_overwritten(const Value& rows, int64_t row_count) {
  const Value order = iota(*rows.function, DType::Int64, rows.shape, 0);
  const Value last =
      scatter_rows(prim::ScalarOp::Max, arrange(scalar(*rows.function, DType::Int64, 0), {}, {row_count}), rows, order);
  return select(compare(take(last, rows, 0), "EQ", order), rows, integer_like(rows, row_count));
}

/// Integers in the order of `Sort`: zeros are equal, and NaN is greatest.
Value sort_keys(const Value& x) {
  if (!is_float(x.type)) return x;
  const Value bits = bitcast(x, x.type == DType::Float64 ? DType::Int64 : DType::Int32);
  const Value magnitude = bitcast(apply("abs", {x}), bits.type);
  const Value key = select(compare(bits, "LT", like(bits, 0)), apply("negate", {magnitude}), magnitude);
  return select(compare(x, "NE", x), like(bits, INFINITY), key);
}

/// Each element `times` over, side by side along the axis.
Value repeat(const Value& x, int64_t axis, int64_t times) {
  if (times == 1) return x;
  Shape spread = x.shape;
  spread.insert(spread.begin() + axis + 1, times);
  Shape shape = x.shape;
  shape[axis] *= times;
  return reshape(
      arrange(x, joined(axis_range<int64_t>(0, axis + 1), axis_range<int64_t>(axis + 2, x.rank() + 1)), spread), shape);
}

Value unpack(const Value& bytes, int bits) {
  if (bits == 8) return bytes;
  const Value spread = arrange(bytes, axis_range<int64_t>(0, bytes.rank()), joined(bytes.shape, {8 / bits}));
  const Value shifts = iota(*bytes.function, bytes.type, spread.shape, bytes.rank()) * like(spread, bits);
  return apply("and", {apply("shift_right_logical", {spread, shifts}), like(spread, (1 << bits) - 1)});
}

}  // namespace

Value witness_of(const Value& indices, int64_t size) {
  const Value row = reshape(indices, {count_elements(indices.shape)});
  return reduce({prim::ScalarOp::Max, {0}}, Viewed::whole(bitcast(row + integer_like(row, size), DType::UInt64)));
}

void check_witness(uint64_t witness, int64_t size) { prim::checked_index(static_cast<int64_t>(witness - size), size); }

Value from_start(const Value& indices, int64_t size) {
  return select(compare(indices, "LT", like(indices, 0)), indices + integer_like(indices, size), indices);
}

Value gather(const Viewed& data, std::span<const Viewed> indices) {
  const Shape& shape = indices.front().shape;
  // The indexed axes come first, as in a table of embeddings: XLA would move them there.
  Axes of_data = axis_range<int64_t>(std::ssize(shape), data.rank());
  Axes of_indices;
  Axes of_result;
  GatherAxes axes{.indexed = axis_range<int64_t>(0, std::ssize(indices))};
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const bool in_data = data.varies_along(axis);
    const bool in_indices = std::ranges::any_of(indices, [&](const Viewed& index) { return index.varies_along(axis); });
    if (in_data && in_indices) {
      axes.batch.push_back(std::ssize(of_data));
      axes.index_batch.push_back(std::ssize(of_indices));
    } else if (in_data) {
      axes.result_places.push_back(std::ssize(of_result));
    }
    if (in_data) of_data.push_back(axis);
    if (in_indices) of_indices.push_back(axis);
    if (in_data || in_indices) of_result.push_back(axis);
  }
  Values columns;
  for (const Viewed& index : indices)
    columns.push_back(reshape(index.only(of_indices), joined(select_axes(shape, of_indices), {1})));
  return arrange(gather(data.only(of_data), concatenate(columns, std::ssize(of_indices)), axes), of_result, shape);
}

Value scatter(const prim::Scatter& form, const Value& data, const Value& updates, const Values& indices) {
  Value rows = indices.front();
  int64_t row_count = data.shape.front();
  for (size_t axis = 1; axis < indices.size(); ++axis) {
    rows = rows * integer_like(rows, data.shape[axis]) + indices[axis];
    row_count *= data.shape[axis];
  }
  const int64_t count = count_elements(rows.shape);
  const int64_t length = count_elements(updates.shape) / count;
  rows = reshape(rows, {count});
  if (!form.combine && count > 1) rows = without_overwritten(rows, row_count);
  return reshape(
      scatter_rows(form.combine, reshape(data, {row_count, length}), rows, reshape(updates, {count, length})),
      data.shape);
}

Value sort(const prim::Sort& form, const Value& x, const Shape& shape) {
  Function& function = *x.function;
  const int64_t axis = x.rank() - 1;
  const Value keys = sort_keys(x);
  const Value positions = iota(function, x.shape[axis] > INT32_MAX ? DType::Int64 : DType::Int32, x.shape, axis);
  const std::string comes_first =
      function.region({keys.type, keys.type, positions.type, positions.type},
                      [&](const Values& pairs) { return compare(pairs[0], form.descending ? "GT" : "LT", pairs[1]); });
  const Value sorted = function.add_keeping_last("sort", {keys, positions},
                                                 fmt::format("dimension = {}, is_stable = true", axis), comes_first);
  return convert(slice(sorted, Shape(x.rank(), 0), shape, Shape(x.rank(), 1)), DType::Int64);
}

Value dequantize(const prim::Dequantize& form, const Values& operands, const Shape& shape) {
  const Value codes = reshape(unpack(operands[0], form.bits), shape);
  const DType wide = size_of(codes.type) < 4 || operands.size() == 2 ? DType::Int32 : DType::Int64;
  Value steps = cast(codes, wide) - repeat(cast(operands[1], wide), form.axis, form.block);
  if (operands.size() == 2) return steps;
  return convert(steps, DType::Float32) * repeat(cast(operands[2], DType::Float32), form.axis, form.block);
}

}  // namespace fusewright::xla
