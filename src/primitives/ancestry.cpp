#include "primitives/ancestry.h"

#include <algorithm>
#include <set>

namespace fusewright::prim {
namespace {

std::vector<ValueId> search(std::vector<ValueId> roots,
                            const std::function<const Instruction&(ValueId)>& instruction_of,
                            const std::function<bool(ValueId)>& stops) {
  std::set<ValueId> found;
  while (!roots.empty()) {
    const ValueId value = roots.back();
    roots.pop_back();
    if (found.insert(value).second && !stops(value))
      std::ranges::copy(instruction_of(value).operands, std::back_inserter(roots));
  }
  return {found.begin(), found.end()};
}

}  // namespace

std::vector<ValueId> values_behind(const Program& program, std::vector<ValueId> roots,
                                   const std::function<bool(ValueId)>& stops) {
  return search(std::move(roots), [&](ValueId id) -> const Instruction& { return program[id]; }, stops);
}

std::vector<Value> values_behind(const std::vector<Value>& roots, const std::function<bool(Value)>& stops) {
  if (roots.empty()) return {};
  Builder& builder = roots[0].builder();
  std::vector<ValueId> ids(roots.size());
  std::ranges::transform(roots, ids.begin(), &Value::id);
  const auto instruction_of = [&](ValueId id) -> const Instruction& { return Value(&builder, id).instruction(); };
  return builder.values(search(std::move(ids), instruction_of, [&](ValueId id) { return stops({&builder, id}); }));
}

}  // namespace fusewright::prim
