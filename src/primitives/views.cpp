#include "primitives/views.h"

#include <algorithm>

namespace fusewright::prim {

View identity_view(int rank) {
  View view{std::vector<View::Axis>(rank), Dims(rank)};
  for (int axis = 0; axis < rank; ++axis) view.axes[axis] = {axis, 1};
  return view;
}

Value view_of(Value x, View view, Dims shape) {
  return x.builder().add(std::move(view), {&x, 1}, x.type(), std::move(shape));
}

Value resized(Value x, Dims shape) {
  if (x.shape() == shape) return x;
  View view = identity_view(x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.dim(axis) == 1) view.axes[axis] = {View::kBroadcast, 0};
  }
  return view_of(x, std::move(view), std::move(shape));
}

Value splat(Value x, Dims shape) {
  View view{std::vector<View::Axis>(shape.size(), {View::kBroadcast, 0}), Dims(x.rank())};
  return view_of(x, std::move(view), std::move(shape));
}

bool is_uniform_along(Value x, int axis) {
  const View* const view = x.instruction().as<View>();
  return view != nullptr ? view->axes[axis].source == View::kBroadcast : x.dim(axis) == 1;
}

bool is_broadcast(const Instruction& instruction) {
  const View* const view = instruction.as<View>();
  for (size_t axis = 0; view != nullptr && axis < view->axes.size(); ++axis) {
    if (view->axes[axis].source == View::kBroadcast && instruction.shape[axis] != 1) return true;
  }
  return false;
}

Value map_before_broadcast(Builder& builder, const Instruction& map) {
  std::vector<Value> operands = builder.values(map.operands);
  Dims shape = map.shape;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (std::ranges::all_of(operands, [&](Value x) { return is_uniform_along(x, axis); })) shape[axis] = 1;
  }
  if (shape == map.shape) return {};
  for (Value& operand : operands) operand = resized(operand, shape);
  return resized(builder.add(map.operation, operands, map.type, shape), map.shape);
}

}  // namespace fusewright::prim
