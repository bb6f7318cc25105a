#include "engines/xla/stablehlo/operations.h"

#include <fmt/format.h>

#include <algorithm>

#include "engines/xla/element_types.h"
#include "primitives/elements.h"

namespace fusewright::xla {
namespace {

bool contains(const Axes& axes, int64_t axis) { return std::ranges::find(axes, axis) != axes.end(); }

Value changed_type(std::string_view op, const Value& x, DType type) {
  if (element_type(x.type).code == element_type(type).code) return {x.function, x.number, type, x.shape};
  return x.function->add(op, {x}, type, x.shape);
}

}  // namespace

Value constant(Function& function, const Tensor& tensor) {
  // Versions of MLIR differ in how they pack bits.
  if (tensor.type() == DType::Bool)
    return convert(constant(function, {DType::UInt8, tensor.shape(), tensor.data()}), DType::Bool);
  return function.add("constant", {}, tensor.type(), tensor.shape(), "value = " + dense_attribute(tensor));
}

Value scalar(Function& function, DType type, double number) {
  return constant(function, prim::tensor_of<double>(type, {}, {&number, 1}));
}

Value like(const Value& x, double number) { return arrange(scalar(*x.function, x.type, number), {}, x.shape); }

Value integer_like(const Value& x, int64_t number) {
  return arrange(constant(*x.function, prim::tensor_of<int64_t>(x.type, {}, {&number, 1})), {}, x.shape);
}

Value iota(Function& function, DType type, Shape shape, int64_t axis) {
  return function.add("iota", {}, type, std::move(shape), fmt::format("iota_dimension = {}", axis));
}

Value apply(std::string_view op, const Values& operands) {
  const Value& first = operands.front();
  return first.function->add(op, operands, first.type, first.shape);
}

Value compare(const Value& a, std::string_view direction, const Value& b) {
  return a.function->add("compare", {a, b}, DType::Bool, a.shape,
                         fmt::format("comparison_direction = #stablehlo<comparison_direction {}>", direction));
}

Value select(const Value& condition, const Value& if_true, const Value& if_false) {
  return condition.function->add("select", {condition, if_true, if_false}, if_true.type, if_true.shape);
}

Value convert(const Value& x, DType type) { return changed_type("convert", x, type); }
Value bitcast(const Value& x, DType type) { return changed_type("bitcast_convert", x, type); }

Value reshape(const Value& x, Shape shape) {
  return x.shape == shape ? x : x.function->add("reshape", {x}, x.type, std::move(shape));
}

Value transpose(const Value& x, const Axes& order) {
  if (std::ranges::is_sorted(order)) return x;
  return x.function->add("transpose", {x}, x.type, select_axes(x.shape, order), "permutation = " + array_of(order));
}

Value arrange(const Value& x, const Axes& places, const Shape& shape) {
  Axes order = axis_range<int64_t>(0, x.rank());
  std::ranges::sort(order, {}, [&](int64_t axis) { return places[axis]; });
  const Value ordered = transpose(x, order);
  if (count_elements(shape) == count_elements(x.shape)) return reshape(ordered, shape);
  return x.function->add("broadcast_in_dim", {ordered}, x.type, shape,
                         "broadcast_dimensions = " + array_of(select_axes(places, order)));
}

Value slice(const Value& x, const Shape& starts, const Shape& counts, const Shape& steps) {
  if (counts == x.shape) return x;
  Shape ends;
  for (int64_t axis = 0; axis < x.rank(); ++axis) ends.push_back(starts[axis] + (counts[axis] - 1) * steps[axis] + 1);
  return x.function->add("slice", {x}, x.type, counts,
                         fmt::format("start_indices = {}, limit_indices = {}, strides = {}", array_of(starts),
                                     array_of(ends), array_of(steps)));
}

Value concatenate(const Values& parts, int64_t axis) {
  const Value& first = parts.front();
  if (parts.size() == 1) return first;
  Shape shape = first.shape;
  shape[axis] = 0;
  for (const Value& part : parts) shape[axis] += part.shape[axis];
  return first.function->add("concatenate", parts, first.type, shape, fmt::format("dimension = {}", axis));
}

Value gather(const Value& x, const Value& indices, const GatherAxes& axes) {
  Shape taken(x.rank(), 1);
  Shape shape(indices.shape.begin(), indices.shape.end() - 1);
  auto place = axes.result_places.begin();
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (contains(axes.indexed, axis) || contains(axes.batch, axis)) continue;
    taken[axis] = x.shape[axis];
    shape.insert(shape.begin() + *place++, x.shape[axis]);
  }
  return x.function->add(
      "gather", {x, indices}, x.type, shape,
      fmt::format("dimension_numbers = #stablehlo.gather<offset_dims = [{0}], collapsed_slice_dims = [{1}], "
                  "operand_batching_dims = [{2}], start_indices_batching_dims = [{3}], start_index_map = [{1}], "
                  "index_vector_dim = {4}>, slice_sizes = {5}",
                  fmt::join(axes.result_places, ", "), fmt::join(axes.indexed, ", "), fmt::join(axes.batch, ", "),
                  fmt::join(axes.index_batch, ", "), indices.rank() - 1, array_of(taken)));
}

Value take(const Value& x, const Value& indices, int64_t axis) {
  const Axes places =
      joined(axis_range<int64_t>(0, axis), axis_range<int64_t>(axis + indices.rank(), x.rank() + indices.rank() - 1));
  return gather(x, reshape(indices, joined(indices.shape, {1})), {.indexed = {axis}, .result_places = places});
}

}  // namespace fusewright::xla
