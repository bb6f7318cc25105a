#include "precision/judged_values.h"

#include <algorithm>
#include <set>

#include "base/numbers.h"

namespace fusewright {
namespace {

using prim::Instruction;
using prim::Program;
using prim::ValueId;

std::vector<bool> reached_by_contractions(const Program& program, bool inputs_are_reached) {
  std::vector<bool> reached;
  for (const Instruction& instruction : program.instructions) {
    const bool contracts = instruction.as<prim::MatMul>() != nullptr || instruction.as<prim::Conv>() != nullptr;
    // The builder turns what is empty into a literal, which hides where it came from.
    const bool empty = std::ranges::any_of(instruction.shape, [](Dim size) { return size.hint() == 0; });
    reached.push_back(((contracts || empty || (inputs_are_reached && instruction.as<prim::Input>() != nullptr)) &&
                       is_float(instruction.type)) ||
                      std::ranges::any_of(instruction.operands, [&](ValueId operand) { return reached[operand]; }));
  }
  return reached;
}

bool only_rearranges(const Instruction& instruction) {
  const auto* const map = instruction.as<prim::Map>();
  return instruction.as<prim::Reshape>() != nullptr || instruction.as<prim::View>() != nullptr ||
         (map != nullptr && map->op == prim::ScalarOp::Cast);
}

/// What lies behind any reshapes, views and casts of floats.
const Instruction& source_of(const Program& program, ValueId value) {
  while (is_float(program[value].type) && only_rearranges(program[value])) value = program[value].operands[0];
  return program[value];
}

/// Whether it shows only some of the elements behind it, which may be far smaller than the rest.
bool is_float_slice(const Program& program, ValueId value) {
  const Instruction& shown = program[value];
  const Instruction& source = source_of(program, value);
  return is_float(shown.type) && source.as<prim::Concat>() != nullptr && product(shown.shape) != product(source.shape);
}

/// The values that are judged in place of this one; none if it is judged itself.
std::vector<ValueId> stand_ins(const Program& program, ValueId value, bool feeds_integers) {
  const Instruction& source = source_of(program, value);
  // An arg-max compares a row with its maximum, whose error says nothing that the row's does not.
  const auto* const reduce = source.as<prim::Reduce>();
  const bool is_extreme = reduce != nullptr && (reduce->op == prim::ScalarOp::Max || reduce->op == prim::ScalarOp::Min);
  if (!is_float(source.type) || source.as<prim::Concat>() != nullptr || (feeds_integers && is_extreme)) {
    return source.operands;
  }
  return {};
}

}  // namespace

std::vector<JudgedValue> judged_values(const Program& program, bool inputs_are_reached) {
  struct Pending {
    ValueId value;
    bool feeds_integers;
    auto operator<=>(const Pending&) const = default;
  };
  const std::vector<bool> reached = reached_by_contractions(program, inputs_are_reached);
  std::vector<JudgedValue> judged;
  std::set<Pending> visited;
  std::set<ValueId> listed;
  for (size_t output = 0; output < program.outputs.size(); ++output) {
    std::vector<Pending> pending{{program.outputs[output], false}};
    while (!pending.empty()) {
      const Pending next = pending.back();
      pending.pop_back();
      if (!reached[next.value] || !visited.insert(next).second) continue;
      const std::vector<ValueId> others = stand_ins(program, next.value, next.feeds_integers);
      if ((others.empty() || is_float_slice(program, next.value)) && listed.insert(next.value).second)
        judged.push_back({next.value, output});
      for (const ValueId other : others) pending.push_back({other, !is_float(program[next.value].type)});
    }
  }
  return judged;
}

}  // namespace fusewright
