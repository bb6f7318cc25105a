#include "primitives/rebuild.h"

namespace fusewright::prim {

Program rebuild(const Program& program, Builder& builder,
                const std::function<Value(ValueId instruction, std::span<const Value> operands)>& make) {
  for (const std::string& label : program.origins) builder.begin_origin(label);
  std::vector<Value> rebuilt;
  const auto lookup = [&](const std::vector<ValueId>& ids) {
    std::vector<Value> values;
    values.reserve(ids.size());
    for (const ValueId id : ids) values.push_back(rebuilt[id]);
    return values;
  };
  for (const Instruction& instruction : program.instructions) {
    if (instruction.origin >= 0) builder.begin_origin(program.origins[instruction.origin]);
    const Value value = make(static_cast<ValueId>(rebuilt.size()), lookup(instruction.operands));
    for (const std::string_view name : instruction.names) builder.name(value, name);
    rebuilt.push_back(value);
  }
  return builder.finish(lookup(program.outputs));
}

}  // namespace fusewright::prim
