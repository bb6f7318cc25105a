#include "engines/native/lowering/concat_growth.h"

#include <algorithm>
#include <utility>

namespace fusewright::native {
namespace {

/// One level deep, and only between concatenations that are in no series.
void nest(const prim::Program& program, std::map<prim::ValueId, ConcatGrowth>& growth) {
  const std::vector<int> uses = prim::count_uses(program);
  std::vector<bool> may_move(program.instructions.size());
  for (const auto& [id, own] : growth) {
    if (own.last != id || own.parts_in_place > 0) continue;
    may_move[id] = uses[id] == 1;
    Dim start = 0;
    for (const prim::ValueId part : program[id].operands) {
      if (may_move[part]) {
        growth[part] = {.last = part, .outer = id, .start = start};
        may_move[id] = false;
      }
      start = start + program[part].shape[program[id].as<prim::Concat>()->axis];
    }
  }
}

}  // namespace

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
  nest(program, growth);
  return growth;
}

}  // namespace fusewright::native
