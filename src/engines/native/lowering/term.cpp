#include "engines/native/lowering/term.h"

#include <algorithm>

#include "cache/digest.h"
#include "primitives/interpreter.h"

namespace fusewright::native {

bool Term::is_everywhere(double number) const {
  if (builder_->static_constant(value_) == nullptr) return false;
  const prim::Array array = array_of(*builder_, value_);
  std::vector<double> elements(array.elements());
  array.read<double>(0, elements);
  return std::ranges::count(elements, number) == std::ssize(elements);
}

Term Term::number(double value, DType type) const {
  return {*builder_, builder_->literal({prim::tensor_of<double>(type, {}, {&value, 1})}, Dims(value_.rank(), 1))};
}

Term Term::map(prim::ScalarOp op, DType type, std::initializer_list<Term> others) const {
  std::vector operands{value_};
  Dims shape = value_.shape;
  for (const Term& other : others) {
    operands.push_back(other.value_);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) shape[axis] = other.value_.shape[axis];
    }
  }
  for (Strided& operand : operands) operand = expanded(operand, shape);
  const auto is_constant = [&](const Strided& x) { return builder_->static_constant(x) != nullptr; };
  return {*builder_, std::ranges::all_of(operands, is_constant) ? fold(*builder_, prim::Map{op}, operands, type, shape)
                                                                : builder_->map(op, type, operands)};
}

Term Term::reduce(prim::ScalarOp op, DType type, const std::vector<int>& axes) const {
  if (builder_->static_constant(value_) == nullptr)
    return {*builder_, builder_->reduce(op, {&value_, 1}, axes, value_.order())};
  Dims shape = value_.shape;
  for (const int axis : axes) shape[axis] = 1;
  return {*builder_, fold(*builder_, prim::Reduce{op, axes}, {&value_, 1}, type, shape)};
}

prim::Array array_of(const StageBuilder& builder, const Strided& constant) {
  std::vector<prim::Array::Axis> axes;
  axes.reserve(constant.rank());
  for (size_t axis = 0; axis < constant.rank(); ++axis) {
    axes.push_back({constant.shape[axis].hint(), constant.moves(axis) ? constant.strides[axis].hint() : 0});
  }
  return prim::Array(builder.static_constant(constant)->tensor).restrided(constant.offset.hint(), std::move(axes));
}

std::string fingerprint(const StageBuilder& builder, const Strided& constant) {
  return fmt::format("{} {}{}", name_of(constant.type),
                     cache::digest_of(*builder.static_constant(constant), builder.compilation.threads).hex(),
                     describe_walk(constant.access(row_major(constant.rank()))));
}

Strided fold(StageBuilder& builder, prim::Operation operation, std::span<const Strided> operands, DType type,
             const Dims& shape) {
  const prim::Instruction instruction{std::move(operation), {}, type, shape, -1};
  std::string form =
      prim::to_string({{instruction}}) + describe_walk(operands[0].access(row_major(operands[0].rank())));
  for (const Strided& operand : operands.subspan(1)) form += " " + fingerprint(builder, operand);
  const auto fill = [&](std::byte* to) {
    std::vector<prim::Array> arrays;
    for (const Strided& operand : operands) arrays.push_back(array_of(builder, operand));
    Team team(builder.compilation.threads);
    prim::copy(prim::evaluate(instruction, arrays, type, &Dim::hint, team), prim::Array(Tensor(type, hints(shape), to)),
               team);
  };
  const int64_t bytes = product(shape).hint() * static_cast<int64_t>(size_of(type));
  return builder.stored_literal(
      type, shape, builder.compilation.weights.derive(*builder.static_constant(operands[0]), form, bytes, fill));
}

}  // namespace fusewright::native
