#include "primitives/signs.h"

#include <algorithm>

#include "primitives/elements.h"

namespace fusewright::prim {
namespace {

bool is_non_negative(const Instruction& instruction, const std::vector<bool>& known) {
  if (!is_float(instruction.type)) return false;
  if (const auto* const literal = instruction.as<Literal>()) {
    return literal->value.tensor.elements() == 1 && load_number(instruction.type, literal->value.tensor.data()) >= 0;
  }
  const auto is_known = [&](ValueId operand) -> bool { return known[operand]; };
  const std::span operands = instruction.operands;
  const Map* const map = instruction.as<Map>();
  if (map == nullptr) {
    const bool keeps_sign = instruction.only_rearranges() || instruction.as<Reduce>() != nullptr ||
                            instruction.as<Concat>() != nullptr || instruction.as<Pad>() != nullptr;
    return keeps_sign && std::ranges::all_of(operands, is_known);
  }
  switch (map->op) {
    case ScalarOp::Abs:
    case ScalarOp::Exp:
    case ScalarOp::Sigmoid:
      return true;
    case ScalarOp::Max:
      return std::ranges::any_of(operands, is_known);
    case ScalarOp::Select:
      return std::ranges::all_of(operands.subspan(1), is_known);
    case ScalarOp::Cast:
    case ScalarOp::Add:
    case ScalarOp::Mul:
    case ScalarOp::Div:
    case ScalarOp::Min:
      return std::ranges::all_of(operands, is_known);
    default:
      return false;
  }
}

}  // namespace

std::vector<bool> find_non_negative(const Program& program) {
  std::vector<bool> known;
  known.reserve(program.instructions.size());
  for (const Instruction& instruction : program.instructions) known.push_back(is_non_negative(instruction, known));
  return known;
}

}  // namespace fusewright::prim
