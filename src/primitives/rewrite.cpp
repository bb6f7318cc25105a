#include "primitives/rewrite.h"

#include <unordered_map>

#include "primitives/complex_parts.h"
#include "primitives/rebuild.h"
#include "primitives/rewrite_rules.h"

namespace fusewright::prim {
namespace {

/// Rebuilds a program in order, applying the rules to each instruction and to those that the rules make.
class Rewriter {
 public:
  Rewriter(const Program& program, Trace& trace) : program_(program), trace_(trace) {}

  Program run() {
    const std::vector<int> uses = count_uses(program_);
    return rebuild(program_, builder_, [&](ValueId id, std::span<const Value> operands) {
      const Instruction& instruction = program_[id];
      if (instruction.origin >= 0) origin_ = program_.origins[instruction.origin];
      const Value value = improved(with_operands(instruction, operands));
      uses_[value.id()] += uses[id];
      return value;
    });
  }

 private:
  Value with_operands(const Instruction& instruction, std::span<const Value> operands) {
    return builder_.add(instruction.operation, operands, instruction.type, instruction.shape);
  }

  /// The value once no rule applies to it or under it.
  Value improved(Value value) {
    if (const auto known = improved_.find(value.id()); known != improved_.end()) return known->second;
    std::vector<Value> operands = builder_.values(value.instruction().operands);
    bool changed = false;
    for (Value& operand : operands) {
      const ValueId before = operand.id();
      operand = improved(operand);
      changed |= operand.id() != before;
    }
    const Value next = changed ? with_operands(value.instruction(), operands) : apply_first_rule(value);
    return improved_[value.id()] = next ? improved(next) : value;
  }

  Value apply_first_rule(Value value) {
    for (const Rule& rule : rewrite_rules()) {
      const Value replacement = rule.apply(Site(value, uses_));
      if (replacement && trace_.allow_rewrite(rule.name, origin_)) return replacement;
    }
    return {};
  }

  const Program& program_;
  Trace& trace_;
  Builder builder_;
  std::string_view origin_;
  UseCounts uses_;
  std::unordered_map<ValueId, Value> improved_;
};

}  // namespace

Program rewrite(const Program& program, Trace& trace) {
  return has_complex128(program) ? rewrite(split_complex128(program), trace) : Rewriter(program, trace).run();
}

}  // namespace fusewright::prim
