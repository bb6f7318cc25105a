#include "engines/xla/stablehlo/contractions.h"

#include <fmt/format.h>

#include <algorithm>

#include "engines/xla/element_types.h"

namespace fusewright::xla {
namespace {

std::string precision_for(Products products) {
  return fmt::format("precision_config = [#stablehlo<precision {0}>, #stablehlo<precision {0}>]",
                     products == Products::Exact ? "HIGHEST" : "DEFAULT");
}

/// Such as "[o, 0, 1, i]", for axes in this order, of which the first two have these names.
std::string layout_of(const Axes& order, char first, char second) {
  std::vector<std::string> names;
  for (const int64_t axis : order)
    names.push_back(axis < 2 ? std::string(1, axis == 0 ? first : second) : std::to_string(axis - 2));
  return fmt::format("[{}]", fmt::join(names, ", "));
}

Axes channels_last(int64_t rank) { return joined(joined({0}, axis_range<int64_t>(2, rank)), {1}); }

}  // namespace

Value matmul(const Viewed& a, const Viewed& b, Products products) {
  const int64_t rows = a.rank() - 2;
  const int64_t columns = a.rank() - 1;
  Axes batch;
  Axes of_a;
  Axes of_b;
  for (int64_t axis = 0; axis < rows; ++axis) {
    if (a.varies_along(axis)) {
      (b.varies_along(axis) ? batch : of_a).push_back(axis);
    } else if (b.varies_along(axis)) {
      of_b.push_back(axis);
    }
  }
  of_a.push_back(rows);
  of_b.push_back(columns);
  const Value left = a.only(joined(joined(batch, of_a), {columns}));
  const Value right = b.only(joined(joined(batch, {rows}), of_b));

  Shape shape = a.shape;
  shape.back() = b.shape.back();
  const Axes places = joined(joined(batch, of_a), of_b);
  const std::string attributes = fmt::format(
      "dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = [{0}], rhs_batching_dimensions = [{0}], "
      "lhs_contracting_dimensions = [{1}], rhs_contracting_dimensions = [{2}]>, {3}",
      fmt::join(axis_range<int64_t>(0, std::ssize(batch)), ", "), left.rank() - 1, batch.size(),
      precision_for(products));
  return arrange(
      left.function->add("dot_general", {left, right}, working_type(left.type), select_axes(shape, places), attributes),
      places, shape);
}

Axes filter_order(int64_t rank, Device device) {
  return device.is_cpu() ? joined(axis_range<int64_t>(2, rank), {1, 0}) : channels_last(rank);
}

Value convolution(const prim::Conv& form, const Value& x, const Value& filters, const Shape& shape, Products products,
                  Device device) {
  if (!is_float(x.type)) {
    // cuDNN has no such convolution. The operands are bytes less their zero points, so float64 holds every sum.
    const Value sums =
        convolution(form, convert(x, DType::Float64), convert(filters, DType::Float64), shape, products, device);
    return convert(convert(apply("round_nearest_even", {sums}), DType::Int64), x.type);
  }
  const Axes order = channels_last(x.rank());
  const std::string attributes = fmt::format(
      "dimension_numbers = #stablehlo.conv<{0}x{1}->{0}>, window_strides = {2}, rhs_dilation = {3}, padding = {4}, "
      "feature_group_count = {5}, batch_group_count = 1, {6}",
      layout_of(order, 'b', 'f'), layout_of(filter_order(x.rank(), device), 'o', 'i'), array_of(form.strides),
      array_of(form.dilations), padding_of(hints(form.before), hints(form.after)), form.groups,
      precision_for(products));
  // cuDNN's result has its operands' type; for any other, XLA would widen them.
  const DType type = device.is_cpu() ? working_type(x.type) : x.type;
  const Value y =
      x.function->add("convolution", {transpose(x, order), filters}, type, select_axes(shape, order), attributes);
  return arrange(convert(y, working_type(type)), order, shape);
}

}  // namespace fusewright::xla
