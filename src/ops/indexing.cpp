#include "ops/formulas.h"
#include "ops/table.h"

namespace fusewright::ops {
namespace {

Outputs lower_gather(Call& call) { return take(call.input(0), call.input(1), call.axis(0, call.input(0).rank())); }

/// The rule of the ops that have one index per element.
void require_element_indices(Value data, Value indices, int axis) {
  require_rank(indices, data.rank(), "'indices'");
  for (int other = 0; other < data.rank(); ++other) {
    if (other != axis && guard_less(data.dim(other), indices.dim(other))) {
      fail("indices {} are larger than data {} on axis {}", describe(indices), describe(data), other);
    }
  }
}

Outputs lower_gather_elements(Call& call) {
  Value data = call.input(0);
  const Value indices = call.input(1);
  const int axis = call.axis(0, data.rank());
  require_element_indices(data, indices, axis);
  for (int other = 0; other < data.rank(); ++other) {
    if (other != axis) data = slice(data, other, 0, indices.dim(other));
  }
  return take_along_axis(data, indices, axis);
}

/// Splits index tuples, which lie along the last axis, into one tensor for each of the up to `limit` axes they address.
std::vector<Value> split_tuples(Value indices, int limit) {
  require_min_rank(indices, 1, "'indices'");
  const int64_t length = pin(indices.dim(-1));
  if (length < 1 || length > limit) fail("indices {} must address 1 to {} axes", describe(indices), limit);
  std::vector<Value> columns;
  columns.reserve(length);
  for (int64_t i = 0; i < length; ++i) columns.push_back(element_at(indices, indices.rank() - 1, i));
  return columns;
}

Outputs lower_gather_nd(Call& call) {
  Value data = call.input(0);
  const Value indices = call.input(1);
  const int64_t batch_dims = call.integer("batch_dims", 0);
  if (batch_dims < 0 || batch_dims >= data.rank() || batch_dims >= indices.rank()) {
    fail("batch_dims {} does not fit data {} and indices {}", batch_dims, describe(data), describe(indices));
  }
  const auto batch = static_cast<int>(batch_dims);
  std::vector<Value> columns = split_tuples(indices, data.rank() - batch);
  const int outer = indices.rank() - 1;
  const int trailing = data.rank() - batch - static_cast<int>(columns.size());

  // Both sides become [batch.., tuples.., trailing..], which the data follows with the axes addressed.
  for (Value& column : columns) {
    data = move_axis(data, batch, data.rank() - 1);
    column = unsqueeze(column, axis_range(outer, outer + trailing));
  }
  return gather(unsqueeze(data, axis_range(batch, outer)), columns);
}

/// The mean of each element and its updates. That of integers is rounded down.
Value scatter_mean(Value data, Value updates, const std::vector<Value>& indices) {
  DType wide = is_signed_integer(data.type()) ? DType::Int64 : DType::UInt64;
  if (is_float(data.type())) wide = DType::Float64;
  const Value one = data.builder().integer(wide, 1);
  const Value total = scatter(cast(data, wide), cast(updates, wide), indices, ScalarOp::Add);
  const Value count =
      scatter(broadcast_to(one, data.shape()), broadcast_to(one, updates.shape()), indices, ScalarOp::Add);
  return cast((is_float(wide) ? total : total - modulo(total, count)) / count, data.type());
}

Value scatter_and_reduce(Call& call, Value data, Value updates, const std::vector<Value>& indices) {
  const auto* const name = call.find<std::string>("reduction");
  if (name != nullptr && *name == "mean") return scatter_mean(data, updates, indices);
  const auto combine = call.choice<std::optional<ScalarOp>>("reduction", {{"none", std::nullopt},
                                                                          {"add", ScalarOp::Add},
                                                                          {"mul", ScalarOp::Mul},
                                                                          {"max", ScalarOp::Max},
                                                                          {"min", ScalarOp::Min}});
  if (combine && is_storage_type(data.type())) fail("reduction '{}' is not defined for {}", *name, describe(data));
  return scatter(data, updates, indices, combine);
}

Outputs lower_scatter_nd(Call& call) {
  const Value data = call.input(0);
  const std::vector<Value> columns = split_tuples(call.input(1), data.rank());
  const Dims trailing = sizes_of(data, static_cast<int>(columns.size()), data.rank());
  require_shape(call.input(2), joined(columns[0].shape(), trailing), "'updates'");
  return scatter_and_reduce(call, data, call.input(2), columns);
}

/// An index for each axis, which send each update to its own position, except on `axis`.
std::vector<Value> indices_along_axis(Value indices, int axis) {
  std::vector<Value> all;
  all.reserve(indices.rank());
  for (int other = 0; other < indices.rank(); ++other)
    all.push_back(other == axis ? indices : positions(indices, other));
  return all;
}

Outputs lower_scatter_elements(Call& call) {
  const Value data = call.input(0);
  const Value indices = call.input(1);
  const int axis = call.axis(0, data.rank());
  require_element_indices(data, indices, axis);
  require_shape(call.input(2), indices.shape(), "'updates'");
  return scatter_and_reduce(call, data, call.input(2), indices_along_axis(indices, axis));
}

Outputs lower_tensor_scatter(Call& call) {
  const Value cache = call.input(0);
  const Value update = call.input(1);
  const int axis = call.axis(-2, cache.rank());
  if (axis == 0) fail("'axis' cannot be the batch axis");
  require_rank(update, cache.rank(), "'update'");
  Dims expected = cache.shape();
  expected[axis] = update.dim(axis);
  require_shape(update, expected, "'update'");

  Value index = positions(update, axis);
  if (const Value starts = call.optional_input(2)) index = index + per_position(starts, update, 0, "'write_indices'");
  if (call.choice<bool>("mode", {{"linear", false}, {"circular", true}})) {
    index = modulo(index, size_like(index, cache.dim(axis)));
  }
  index = broadcast_to(squeeze(index, axis_range(axis + 1, cache.rank())), sizes_of(update, 0, axis + 1));
  return scatter(cache, update, indices_along_axis(index, axis), std::nullopt);
}

Outputs lower_reverse_sequence(Call& call) {
  const Value x = call.input(0);
  const std::vector<int> axes = checked_axes({call.integer("batch_axis", 1), call.integer("time_axis", 0)}, x.rank());
  const Value length = per_position(call.input(1), x, axes[0], "'sequence_lens'");
  const Value time = positions(x, axes[1]);
  return take_along_axis(x, select(less(time, length), length - time - 1, time), axes[1]);
}

Outputs lower_top_k(Call& call) {
  call.ignore({"sorted"});  // Sorted order is also a valid unsorted one.
  const Value x = call.input(0);
  const int axis = call.axis(-1, x.rank());
  const Dim k = call.opset() >= 10 ? call.size(1, "K") : call.required<int64_t>("k");
  if (guard_less(k, 0) || guard_less(x.dim(axis), k))
    fail("cannot take {} elements on axis {} of {}", k, axis, describe(x));
  const Value order = sort_positions(x, axis, k, call.flag("largest", true));
  return {take_along_axis(x, order, axis), order};
}

constexpr auto kOps = std::to_array<Op>({
    {"Gather", lower_gather},
    {"GatherElements", lower_gather_elements},
    {"GatherND", lower_gather_nd},
    {"ReverseSequence", lower_reverse_sequence},
    {"Scatter", lower_scatter_elements},
    {"ScatterElements", lower_scatter_elements},
    {"ScatterND", lower_scatter_nd},
    {"TensorScatter", lower_tensor_scatter},
    {"TopK", lower_top_k},
});

}  // namespace

std::span<const Op> indexing_ops() { return kOps; }

}  // namespace fusewright::ops
