#include "primitives/complex_parts.h"

#include <algorithm>

#include "base/check.h"
#include "primitives/elements.h"
#include "primitives/views.h"

namespace fusewright::prim {
namespace {

constexpr View::Axis kRepeated = {View::kBroadcast, 0};

Dims followed_by(Dims dims, Dim last) {
  dims.push_back(last);
  return dims;
}

/// Appends without a `Builder`, since it decides nothing and so needs no guard.
class Splitter {
 public:
  explicit Splitter(const Program& whole) : whole_(whole) {}

  Program run() {
    split_.origins = whole_.origins;
    for (Instruction instruction : whole_.instructions) {
      origin_ = instruction.origin;
      const bool reads_complex =
          std::ranges::any_of(instruction.operands, [&](ValueId id) { return whole_[id].type == DType::Complex128; });
      if (reads_complex && instruction.type != DType::Complex128) refuse(instruction);
      for (ValueId& operand : instruction.operands) operand = numbers_[operand];
      numbers_.push_back(instruction.type == DType::Complex128 ? split(instruction) : add(instruction));
    }
    for (const ValueId output : whole_.outputs) split_.outputs.push_back(numbers_[output]);
    return std::move(split_);
  }

 private:
  [[noreturn]] void refuse(const Instruction& instruction) const {
    fail("{}: {} is not defined for complex128", whole_.origins.at(origin_), name_of(instruction.operation));
  }

  ValueId add(Instruction instruction) {
    instruction.origin = origin_;
    split_.instructions.push_back(std::move(instruction));
    return static_cast<ValueId>(split_.instructions.size()) - 1;
  }

  int rank_of(ValueId x) const { return static_cast<int>(split_[x].shape.size()); }

  ValueId for_both_parts(ValueId x) {
    View view = identity_view(rank_of(x));
    view.axes.push_back(kRepeated);
    return add({std::move(view), {x}, split_[x].type, followed_by(split_[x].shape, 2)});
  }

  /// The last axis stays, with size one, unless it is the only one.
  ValueId part_of(ValueId x, int part) {
    View view = identity_view(rank_of(x));
    view.starts.back() = part;
    view.axes.back() = kRepeated;
    Dims shape = split_[x].shape;
    shape.back() = 1;
    if (shape.size() == 1) {
      view.axes.clear();
      shape.clear();
    }
    return add({std::move(view), {x}, DType::Float64, std::move(shape)});
  }

  /// Moves the axis of the parts from the end to `axis`.
  ValueId with_parts_at(ValueId x, size_t axis) {
    View view = identity_view(rank_of(x));
    Dims shape = split_[x].shape;
    std::rotate(view.axes.begin() + axis, view.axes.end() - 1, view.axes.end());
    std::rotate(shape.begin() + axis, shape.end() - 1, shape.end());
    return add({std::move(view), {x}, DType::Float64, std::move(shape)});
  }

  ValueId split(Instruction instruction) {
    const Dims shape = instruction.shape;
    std::vector<ValueId>& operands = instruction.operands;
    instruction.type = DType::Float64;
    instruction.shape.emplace_back(2);
    if (auto* const literal = std::get_if<Literal>(&instruction.operation)) {
      literal->value.tensor = as_real_parts(literal->value.tensor);
    } else if (auto* const view = std::get_if<View>(&instruction.operation)) {
      view->axes.push_back({rank_of(operands[0]) - 1, 1});
      view->starts.emplace_back(0);
    } else if (instruction.as<Map>() != nullptr) {
      operands[0] = for_both_parts(operands[0]);  // Select is the only one.
    } else if (instruction.as<Gather>() != nullptr) {
      operands[0] = with_parts_at(operands[0], shape.size());
      for (ValueId& index : std::span(operands).subspan(1)) index = for_both_parts(index);
    } else if (const auto* const pad = instruction.as<Pad>()) {
      const Pad amounts{followed_by(pad->before, 0), followed_by(pad->after, 0)};
      const auto padded = [&](int part) {
        return add(
            {amounts, {part_of(operands[0], part), part_of(operands[1], part)}, DType::Float64, followed_by(shape, 1)});
      };
      operands = {padded(0), padded(1)};
      instruction.operation = Concat{static_cast<int>(shape.size())};
    }
    return add(std::move(instruction));
  }

  const Program& whole_;
  Program split_;
  std::vector<ValueId> numbers_;  // In `split_`, by instruction of `whole_`.
  int origin_ = -1;
};

}  // namespace

bool has_complex128(const Program& program) {
  return std::ranges::find(program.instructions, DType::Complex128, &Instruction::type) != program.instructions.end();
}

Program split_complex128(const Program& program) { return Splitter(program).run(); }

}  // namespace fusewright::prim
