#include "engines/native/lowering/concat_growth.h"

#include <algorithm>
#include <utility>

namespace fusewright::native {

std::map<prim::ValueId, ConcatGrowth> find_concat_growth(const prim::Program& program) {
  std::map<prim::ValueId, ConcatGrowth> growth;
  std::map<prim::ValueId, prim::ValueId> latest_by_first_part;
  for (prim::ValueId id = 0; id < std::ssize(program.instructions); ++id) {
    const auto* const concat = program[id].as<prim::Concat>();
    if (concat == nullptr) continue;
    const std::vector<prim::ValueId>& parts = program[id].operands;
    const auto can_extend = [&](prim::ValueId earlier) {
      return growth.contains(earlier) && growth[earlier].last == earlier &&
             *program[earlier].as<prim::Concat>() == *concat;
    };
    const prim::ValueId rival = std::exchange(latest_by_first_part.try_emplace(parts[0], id).first->second, id);
    const std::vector<prim::ValueId>& prefix = program[rival].operands;
    size_t in_place = 0;
    if (can_extend(parts[0])) {
      growth[parts[0]].last = id;
      in_place = 1;
    } else if (can_extend(rival) && std::ranges::mismatch(prefix, parts).in1 == prefix.end()) {
      growth[rival].last = id;
      in_place = prefix.size();
    }
    growth[id] = {id, in_place};
  }
  for (auto entry = growth.rbegin(); entry != growth.rend(); ++entry)
    entry->second.last = growth[entry->second.last].last;

  std::vector<int> uses(program.instructions.size());
  for (const prim::ValueId output : program.outputs) ++uses[output];
  for (const prim::Instruction& instruction : program.instructions) {
    for (const prim::ValueId operand : instruction.operands) ++uses[operand];
  }
  const auto is_alone = [&](prim::ValueId id) {
    const auto found = growth.find(id);
    return found != growth.end() && found->second.last == id && found->second.parts_in_place == 0;
  };
  for (const auto& [id, unused] : growth) {
    for (const prim::ValueId part : program[id].operands) {
      if (is_alone(id) && is_alone(part) && uses[part] == 1) growth[part].outer = id;
    }
  }
  return growth;
}

}  // namespace fusewright::native
