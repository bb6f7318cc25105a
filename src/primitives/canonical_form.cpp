#include "primitives/canonical_form.h"

#include <algorithm>
#include <cmath>

#include "base/check.h"
#include "primitives/views.h"

namespace fusewright::prim {
namespace {

double identity_of(ScalarOp op) {
  if (op == ScalarOp::Min) return INFINITY;
  if (op == ScalarOp::Max) return -INFINITY;
  return op == ScalarOp::Mul ? 1 : 0;
}

bool all_zero(const Dims& dims) {
  return std::ranges::all_of(dims, [](Dim dim) { return dim == 0; });
}

/// The view from one shape to another that only adds or drops axes of size one, if there is one.
std::optional<View> unit_axes_view(const Dims& from, const Dims& to) {
  View view{{}, Dims(from.size())};
  const auto next_source = [&](auto source) {
    return std::find_if(source, from.end(), [](Dim dim) { return dim != 1; });
  };
  auto source = next_source(from.begin());
  for (const Dim dim : to) {
    if (dim == 1) {
      view.axes.push_back({View::kBroadcast, 0});
    } else if (source != from.end() && *source == dim) {
      view.axes.push_back({static_cast<int>(source - from.begin()), 1});
      source = next_source(source + 1);
    } else {
      return std::nullopt;
    }
  }
  return source == from.end() ? std::optional(view) : std::nullopt;
}

/// `outer` applied to the result of `inner`, as one view of `inner`'s operand.
View compose(const View& inner, const View& outer) {
  View view{outer.axes, inner.starts};
  for (View::Axis& axis : view.axes) {
    if (axis.source == View::kBroadcast) continue;
    const View::Axis through = inner.axes[axis.source];
    axis = {through.source, (Dim(through.step) * axis.step).hint()};
  }
  for (size_t axis = 0; axis < inner.axes.size(); ++axis) {
    const auto [source, step] = inner.axes[axis];
    if (source != View::kBroadcast) view.starts[source] = view.starts[source] + outer.starts[axis] * step;
  }
  return view;
}

/// Visits an instruction's operation, whose first operand is `x`.
struct Canonicalization {
  Builder& builder;
  Instruction& instruction;
  Value x;

  Value filled_with(double value) const { return splat(builder.scalar(instruction.type, value), instruction.shape); }

  Value operator()(View& view) const {
    if (const View* const inner = x.instruction().as<View>()) {
      return view_of(x.operand(0), compose(*inner, view), instruction.shape);
    }
    for (size_t index = 0; index < view.axes.size(); ++index) {
      View::Axis& axis = view.axes[index];
      if (instruction.shape[index] == 1 || axis.step == 0 || axis.source == View::kBroadcast ||
          x.dim(axis.source) == 1) {
        axis = {View::kBroadcast, 0};
      }
    }
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (x.dim(axis) == 1) view.starts[axis] = 0;
    }
    return x.shape() == instruction.shape && view == unit_axes_view(x.shape(), x.shape()) ? x : Value();
  }

  Value operator()(const Reshape&) const {
    if (std::optional<View> view = unit_axes_view(x.shape(), instruction.shape)) {
      return view_of(x, *std::move(view), instruction.shape);
    }
    const View* const view = x.instruction().as<View>();
    if (x.instruction().as<Reshape>() != nullptr ||
        (view != nullptr && *view == unit_axes_view(x.operand(0).shape(), x.shape()))) {
      const Value source = x.operand(0);
      return builder.add(Reshape{}, {&source, 1}, instruction.type, instruction.shape);
    }
    const auto repeats = [](const View::Axis& axis) { return axis.source == View::kBroadcast; };
    return view != nullptr && std::ranges::all_of(view->axes, repeats) ? splat(x, instruction.shape) : Value();
  }

  Value operator()(const Map& map) const {
    return map.op == ScalarOp::Cast && x.type() == instruction.type ? x : Value();
  }

  Value operator()(Reduce& reduce) const {
    if (is_empty(x)) return filled_with(identity_of(reduce.op));
    std::erase_if(reduce.axes, [&](int axis) { return x.dim(axis) == 1; });
    return reduce.axes.empty() ? x : Value();
  }

  Value operator()(const Concat&) const {
    std::erase_if(instruction.operands, [&](ValueId part) { return is_empty({&builder, part}); });
    return instruction.operands.size() == 1 ? Value(&builder, instruction.operands[0]) : Value();
  }

  Value operator()(const Pad& pad) const {
    if (is_empty(x)) return splat({&builder, instruction.operands[1]}, instruction.shape);
    return all_zero(pad.before) && all_zero(pad.after) ? x : Value();
  }

  Value operator()(const Gather&) const {
    if (is_empty(x)) fail("cannot gather from an axis of size 0");
    return {};
  }

  Value operator()(const Scatter&) const { return is_empty({&builder, instruction.operands[1]}) ? x : Value(); }
  Value operator()(const MatMul&) const { return is_empty(x) ? filled_with(0) : Value(); }
  Value operator()(const Conv&) const { return is_empty(x) ? filled_with(0) : Value(); }

  template <class Other>
  Value operator()(const Other&) const {
    return {};
  }
};

}  // namespace

bool is_empty(Value value) { return std::ranges::find(value.shape(), Dim(0)) != value.shape().end(); }

Value canonicalize(Builder& builder, Instruction& instruction) {
  if (instruction.operands.empty()) return {};
  return std::visit(Canonicalization{builder, instruction, {&builder, instruction.operands[0]}}, instruction.operation);
}

}  // namespace fusewright::prim
