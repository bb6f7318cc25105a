#include <algorithm>
#include <array>

#include "base/check.h"
#include "base/numbers.h"
#include "formats/oneflow/operator.h"

namespace fusewright::oneflow {
namespace {

/// The declared type and shape do the rest.
Value same_elements(Operator& op, OnnxOp /*name*/) {
  if (!op.has("like")) return op.operand();
  op.input("like");
  return op.input("in");
}

Value fill(Operator& op, OnnxOp kind) {
  if (kind.empty()) {
    return op.draft().scalar(op.result().type,
                             op.number(op.flag("is_floating_value") ? "floating_value" : "integer_value"));
  }
  return like(op.operand(), kind == "ones" ? 1 : 0);
}

Value broadcast_like(Operator& op, OnnxOp /*name*/) {
  Shape shape = *op.input("like").shape;
  for (const int64_t axis : op.integers("broadcast_axes")) shape[checked_axis(axis, std::ssize(shape))] = 1;
  return reshape(op.input("x"), shape);
}

Value permute(Operator& op, OnnxOp /*name*/) { return transpose(op.operand(), op.integers("perm")); }

Value concat(Operator& op, OnnxOp /*name*/) {
  return op.draft().add("Concat", op.inputs("in"), op.result().type, {}, {{"axis", op.integer("axis")}});
}

Value slice(const Value& x, const Shape& starts, const Shape& ends, const Shape& axes, const Shape& steps) {
  Draft& draft = *x.draft;
  return draft.add(
      "Slice", {x, draft.integers(starts), draft.integers(ends), draft.integers(axes), draft.integers(steps)}, x.type);
}

Value padded(const Value& x, Shape before, const Shape& after, const Value& fill) {
  before.insert(before.end(), after.begin(), after.end());
  return x.draft->add("Pad", {x, x.draft->integers(before), fill}, x.type);
}

/// x among zeros of that shape.
Value placed(const Value& x, const Shape& starts, const Shape& shape) {
  Shape after;
  for (int64_t axis = 0; axis < x.rank(); ++axis)
    after.push_back(shape.at(axis) - x.size(axis) - std::clamp<int64_t>(starts.at(axis), 0, shape[axis]));
  return padded(x, starts, after, like(x, 0));
}

Value narrow(Operator& op, OnnxOp /*name*/) {
  const Value x = op.operand();
  const int64_t axis = checked_axis(op.integer("dim"), x.rank());
  const int64_t start = std::clamp<int64_t>(op.integer("start"), 0, x.size(axis));
  return slice(x, {start}, {start + op.result().shape.at(axis)}, {axis}, {1});
}

Value narrow_gradient(Operator& op, OnnxOp /*name*/) {
  const Value whole = op.input("like");
  Shape starts(whole.rank());
  starts[checked_axis(op.integer("dim"), whole.rank())] = op.integer("start");
  return placed(op.input("dy"), starts, *whole.shape);
}

Value strided_slice(Operator& op, OnnxOp /*name*/) {
  const Value x = op.operand();
  return slice(x, op.integers("start"), op.integers("stop"), axis_range<int64_t>(0, x.rank()), op.integers("step"));
}

Value slice_gradient(Operator& op, OnnxOp /*name*/) {
  if (std::ranges::any_of(op.integers("step"), [](int64_t step) { return step != 1; }))
    fail_unsupported("the gradient of a slice with steps is not supported");
  return placed(op.input("dy"), op.integers("start"), op.result().shape);
}

Value split_like(Operator& op, OnnxOp /*name*/) {
  const Value x = op.input("in");
  const int64_t axis = checked_axis(op.integer("axis"), x.rank());
  for (int64_t start = 0; const Value& part : op.inputs("like")) {
    op.give("out", slice(x, {start}, {start + part.size(axis)}, {axis}, {1}));
    start += part.size(axis);
  }
  return x;
}

Value pad(Operator& op, OnnxOp /*name*/) {
  const Value x = op.operand();
  const double fill = op.number(is_float(x.type) ? "floating_constant_value" : "integral_constant_value", 0);
  return padded(x, op.integers("padding_before"), op.integers("padding_after"), like(x, fill));
}

Value pad_gradient(Operator& op, OnnxOp /*name*/) {
  const Value dy = op.operand();
  const Shape starts = op.integers("padding_before");
  Shape ends = op.result().shape;
  for (int64_t axis = 0; axis < std::ssize(ends); ++axis)
    ends[axis] += std::clamp<int64_t>(starts.at(axis), 0, dy.size(axis));
  return slice(dy, starts, ends, axis_range<int64_t>(0, dy.rank()), Shape(dy.rank(), 1));
}

Value gather(Operator& op, OnnxOp /*name*/) {
  const Value x = op.input("in");
  return op.draft().add("Gather", {x, op.input("indices")}, x.type, {}, {{"axis", op.integer("axis")}});
}

/// The indices' last axis chooses along the same axis of the data, and their other axes are batches.
Value batch_gather(Operator& op, OnnxOp /*name*/) {
  const Value x = op.input("in");
  const Value indices = cast(op.input("indices"), DType::Int64);
  return op.draft().add("GatherND", {x, reshape_end(indices, 0, {1})}, x.type, {},
                        {{"batch_dims", indices.rank() - 1}});
}

Value gather_elements(Operator& op, OnnxOp /*name*/) {
  const Value x = op.input("input");
  return op.draft().add("GatherElements", {x, op.input("index")}, x.type, {}, {{"axis", op.integer("dim")}});
}

Value gather_gradient(Operator& op, OnnxOp /*name*/) {
  const Shape shape = *op.input("like").shape;
  const int64_t axis = checked_axis(op.integer("axis"), std::ssize(shape));
  const Value ids = op.input("segment_ids");
  Shape rows = shape;
  Shape column(shape.size(), 1);
  rows[axis] = column[axis] = count_elements(*ids.shape);
  return scatter_add(shape, reshape(ids, column), reshape(op.input("data"), rows), axis);
}

Value top_k(Operator& op, OnnxOp /*name*/) {
  const Value x = op.operand();
  const Shape shape = op.result().shape;
  Value positions = op.draft().add("TopK", {x, op.draft().integers({shape.at(x.rank() - 1)})}, DType::Int64, shape);
  std::vector<std::string>& outputs = op.last_node().outputs;
  outputs.push_back(positions.name += "i");
  return positions;
}

constexpr auto kOps = std::to_array<Translation>({
    {"batch_gather", batch_gather},
    {"broadcast_like", broadcast_like},
    {"cast copy expand expand_dims flatten hierarchical_parallel_cast identity reshape reshape_like squeeze",
     same_elements},
    {"concat", concat},
    {"constant", fill},
    {"dim_gather", gather_elements},
    {"gather", gather},
    {"narrow", narrow},
    {"narrow_grad", narrow_gradient},
    {"ones_like", fill, "ones"},
    {"pad", pad},
    {"pad_grad", pad_gradient},
    {"slice", strided_slice},
    {"slice_grad", slice_gradient},
    {"split_like", split_like},
    {"top_k", top_k},
    {"transpose", permute},
    {"unsorted_segment_sum_like", gather_gradient},
    {"zero_like", fill, "zeros"},
});

}  // namespace

std::span<const Translation> movement_ops() { return kOps; }

}  // namespace fusewright::oneflow
