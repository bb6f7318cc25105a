#include <algorithm>
#include <array>
#include <numeric>

#include "base/check.h"
#include "base/numbers.h"
#include "formats/kernel_json/operator.h"

namespace fusewright::kernel_json {
namespace {

using Integers = std::vector<int64_t>;

Value as_indices(const Value& x) {
  if (is_float(x.type) || x.type == DType::Bool) fail("indices must be integers, not {}", name_of(x.type));
  return cast(x, DType::Int64);
}

Value reshaping(const Operator& op, OnnxOp /*name*/) { return reshape(op.operand(0), op.result().shape); }

Value broadcast(const Operator& op, OnnxOp /*name*/) {
  return op.draft().add("Expand", {op.operand(0), op.draft().integers(op.result().shape)}, op.operand(0).type);
}

Value tile(const Operator& op, OnnxOp /*name*/) {
  Integers multiples = op.integers("multiples", 1);
  Shape shape = *op.operand(0).shape;
  const size_t rank = std::max(shape.size(), multiples.size());
  for (Integers* const list : {&multiples, &shape}) list->insert(list->begin(), rank - list->size(), 1);
  return op.draft().add("Tile", {reshape(op.operand(0), shape), op.draft().integers(multiples)}, op.operand(0).type);
}

Value transpose(const Operator& op, OnnxOp /*name*/) {
  Integers order = op.integers("perm", 1);
  for (int64_t& axis : order) axis += axis < 0 ? op.operand(0).rank() : 0;
  return op.draft().add("Transpose", {op.operand(0)}, op.operand(0).type, {}, {{"perm", order}});
}

Value concat(const Operator& op, OnnxOp /*name*/) {
  std::vector<Value> parts;
  parts.reserve(op.operand_count());
  for (size_t index = 0; index < op.operand_count(); ++index)
    parts.push_back(cast(op.operand(index), op.result().type));
  return op.draft().add("Concat", parts, op.result().type, {}, {{"axis", op.integer("axis")}});
}

/// New and dropped axes move no element, so the declared shape takes care of them.
Value strided_slice(const Operator& op, OnnxOp /*name*/) {
  const Value& x = op.operand(0);
  const Integers begin = op.integers("begin", 1);
  const Integers end = op.integers("end", 2);
  const Integers strides = op.integers("strides", 3);
  if (end.size() != begin.size() || strides.size() != begin.size())
    fail("'begin', 'end' and 'strides' have {}, {} and {} elements", begin.size(), end.size(), strides.size());
  const auto is_set = [&](const char* mask, size_t entry) {
    return entry < 64 && ((op.integer_or(mask, 0) >> entry) & 1) != 0;
  };
  const auto takes_axis = [&](size_t entry) {
    return !is_set("ellipsis_mask", entry) && !is_set("new_axis_mask", entry);
  };
  int64_t unnamed_axes = x.rank();
  for (size_t entry = 0; entry < begin.size(); ++entry) unnamed_axes -= takes_axis(entry) ? 1 : 0;
  if (unnamed_axes < 0) fail("it slices more than the {} axes that there are", x.rank());

  Integers starts(x.rank(), 0);
  Integers ends = *x.shape;
  Integers steps(x.rank(), 1);
  for (size_t entry = 0, axis = 0; entry < begin.size(); ++entry) {
    if (is_set("ellipsis_mask", entry)) axis += std::exchange(unnamed_axes, 0);
    if (!takes_axis(entry)) continue;
    const int64_t size = ends[axis];
    if (is_set("shrink_axis_mask", entry)) {
      if (begin[entry] < -size || begin[entry] >= size)
        fail("index {} is out of range for a size of {}", begin[entry], size);
      starts[axis] = begin[entry] + (begin[entry] < 0 ? size : 0);
      ends[axis] = starts[axis] + 1;
    } else {
      const bool forwards = strides[entry] > 0;
      starts[axis] = is_set("begin_mask", entry) ? (forwards ? 0 : size) : begin[entry];
      ends[axis] = is_set("end_mask", entry) ? (forwards ? size : -size - 1) : end[entry];
      steps[axis] = strides[entry];
      // ONNX would start from the first element instead.
      if (!forwards && starts[axis] < -size) ends[axis] = 0;
    }
    ++axis;
  }
  Integers axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  Draft& draft = op.draft();
  return draft.add(
      "Slice", {x, draft.integers(starts), draft.integers(ends), draft.integers(axes), draft.integers(steps)}, x.type);
}

Integers amounts(const Operator& op, const std::string& name) {
  const Integers numbers = op.integers(name);
  if (std::ssize(numbers) != op.operand(0).rank() || std::ranges::min(numbers) < 0)
    fail("'{}' must be a count for each of {} axes, not [{}]", name, op.operand(0).rank(), fmt::join(numbers, ","));
  return numbers;
}

Value pad(const Operator& op, OnnxOp /*name*/) {
  const Value& x = op.operand(0);
  Integers pads = amounts(op, "head");
  std::ranges::copy(amounts(op, "tail"), std::back_inserter(pads));
  const std::optional<JsonField> given = op.attribute("pad_val");
  const Value fill = given ? reshape(op.draft().constant(read_numbers(*given, x.type)), {}) : like(x, 0);
  return op.draft().add("Pad", {x, op.draft().integers(pads), fill}, x.type);
}

Value unpad(const Operator& op, OnnxOp /*name*/) {
  Shape shape = *op.operand(0).shape;
  std::ranges::transform(shape, amounts(op, "tail"), shape.begin(), std::minus());
  if (std::ranges::min(shape) < 0) fail("'tail' removes more elements than there are");
  return reshape(resize(op.operand(0), shape), op.result().shape);
}

Value gather(const Operator& op, OnnxOp name) {
  if (op.integer_or("batch_dims", 0) != 0) fail_unsupported("'batch_dims' is not supported");
  Draft::Attributes attributes;
  if (name == "Gather") attributes.emplace("axis", op.integer("axis", 2));
  return op.draft().add(name, {op.operand(0), as_indices(op.operand(1))}, op.operand(0).type, {}, attributes);
}

Value one_hot(const Operator& op, OnnxOp /*name*/) {
  Draft& draft = op.draft();
  const size_t count = op.operand_count();
  const int64_t depth = op.integer("depth", count == 4 ? std::optional<size_t>(1) : std::nullopt);
  const int64_t rank = op.operand(0).rank() + 1;
  const int64_t given = op.integer_or("axis", -1);
  if (given < -rank || given >= rank) fail("axis {} is out of range for a result of rank {}", given, rank);
  const int64_t axis = given < 0 ? given + rank : given;
  Shape index_shape = *op.operand(0).shape;
  index_shape.insert(index_shape.begin() + axis, 1);
  Shape class_shape(rank, 1);
  class_shape[axis] = depth;
  const Value zero = draft.scalar(DType::Int64, 0);
  const Value classes = draft.add("Range", {zero, like(zero, static_cast<double>(depth)), like(zero, 1)}, DType::Int64);
  const Value hot = test("Equal", {reshape(as_indices(op.operand(0)), index_shape), reshape(classes, class_shape)});
  const auto choice = [&](size_t index) { return conform(op.operand(index), op.result().type, {}); };
  return reshape(map("Where", {hot, choice(count - 2), choice(count - 1)}), op.result().shape);
}

/// Adds updates at index tuples, which lie along the last axis, and skips those that are out of range.
Value add_at(const Value& data, const Value& tuples, const Value& updates) {
  Draft& draft = *data.draft;
  const int64_t length = tuples.size(-1);
  if (length < 1 || length > data.rank()) fail("an index must address 1 to {} axes, not {}", data.rank(), length);
  if (count_elements(*data.shape) == 0) return data;
  const int64_t count = count_elements(*tuples.shape) / length;
  const Value indices = reshape(as_indices(tuples), {count, length});
  const Value sizes = draft.integers({data.shape->begin(), data.shape->begin() + length});
  const Value inside =
      map("And", {test("GreaterOrEqual", {indices, like(indices, 0)}), test("Less", {indices, sizes})});
  const Value all_inside = draft.add("ReduceMin", {cast(inside, DType::Int32), draft.integers({1})}, DType::Int32);
  Shape shape{count};
  shape.insert(shape.end(), data.shape->begin() + length, data.shape->end());
  Shape column(shape.size(), 1);
  column[0] = count;
  const Value addends = map("Where", {reshape(cast(all_inside, DType::Bool), column),
                                      reshape(cast(updates, data.type), shape), like(data, -0.0)});
  return draft.add("ScatterND", {data, map("Where", {inside, indices, like(indices, 0)}), addends}, data.type, {},
                   {{"reduction", std::string("add")}});
}

Value scatter_add(const Operator& op, OnnxOp /*name*/) { return add_at(op.widened(), op.operand(1), op.operand(2)); }

/// The declared shape has the number of segments.
Value segment_sum(const Operator& op, OnnxOp /*name*/) {
  const Value x = op.widened();
  const Value zeros = conform(like(x, 0), x.type, op.result().shape.empty() ? Shape{1} : op.result().shape);
  return add_at(zeros, reshape_end(op.operand(1), 0, {1}), x);
}

constexpr auto kOperators = std::to_array<Translation>({
    {"BroadcastTo", broadcast, 1, 2},
    {"Concat", concat, 1, kAnyNumber},
    {"ExpandDims", reshaping, 1, 2},
    {"Gather", gather, 2, 3, "Gather"},
    {"GatherNd", gather, 2, 2, "GatherND"},
    {"OneHot", one_hot, 3, 4},
    {"PadAkg", pad, 1, 1},
    {"Reshape", reshaping, 1, 2},
    {"StridedSlice", strided_slice, 1, 4},
    {"TensorScatterAdd", scatter_add, 3, 3},
    {"Tile", tile, 1, 2},
    {"Transpose", transpose, 1, 2},
    {"UnPadAkg", unpad, 1, 1},
    {"UnsortedSegmentSum", segment_sum, 2, 3},
});

}  // namespace

std::span<const Translation> movement_operators() { return kOperators; }

}  // namespace fusewright::kernel_json
