#include "engines/native/loops/loop_passes.h"

#include <algorithm>

namespace fusewright::native {
namespace {

using Kind = LoopNest::Op::Kind;
using Facts = LoopPasses::Facts;

Facts facts_of(const LoopNest& nest, const LoopNest::Op& op, std::vector<Facts>& earlier) {
  Facts facts;
  for (const int operand : op.operands) {
    facts.varies_by_lane |= earlier[operand].varies_by_lane;
    facts.varies_by_reduced |= earlier[operand].varies_by_reduced;
    facts.reductions_before = std::max(facts.reductions_before, earlier[operand].reductions_before);
    ++earlier[operand].uses;
  }
  for (size_t axis = 0; axis < op.strides.size(); ++axis) {
    if (op.strides[axis] == 0) continue;
    facts.varies_by_lane |= axis + 1 == nest.axes.size();
    facts.varies_by_reduced |= nest.axes[axis].reduced;
  }
  facts.varies_by_lane |= op.kind == Kind::Tile;
  if (op.kind == Kind::Reduce) return {!nest.reduces_lanes(), false, facts.reductions_before + 1};
  return facts;
}

/// Keeps a value that a later pass meets again, unless it is one cheap step from memory.
void choose_kept_values(const LoopNest& nest, LoopPasses& plan) {
  std::vector<int> first_pass(nest.ops.size(), -1);
  for (int pass = 0; pass < std::ssize(plan.passes); ++pass) {
    std::vector<bool> needed(nest.ops.size());
    for (const int target : plan.passes[pass]) needed[nest.ops[target].operands[0]] = true;
    for (int index = static_cast<int>(nest.ops.size()) - 1; index >= 0; --index) {
      const LoopNest::Op& op = nest.ops[index];
      Facts& facts = plan.facts[index];
      if (!needed[index] || !facts.varies_by_reduced || facts.kept_from_pass >= 0) continue;
      const bool cheap = op.kind != Kind::Map ||
                         (op.scalar_op >= prim::ScalarOp::Add && op.scalar_op <= prim::ScalarOp::Mul &&
                          std::ranges::all_of(op.operands, [&](int operand) {
                            return nest.ops[operand].kind == Kind::Load || !plan.facts[operand].varies_by_reduced ||
                                   plan.facts[operand].kept_from_pass >= 0;
                          }));
      if (first_pass[index] >= 0 && !cheap && op.type == DType::Float32) {
        facts.kept_from_pass = first_pass[index];
        facts.scratch_row = plan.scratch_rows++;
        continue;
      }
      if (first_pass[index] < 0) first_pass[index] = pass;
      for (const int operand : op.operands) needed[operand] = true;
    }
  }
}

}  // namespace

LoopPasses::LoopPasses(const LoopNest& nest) {
  for (int index = 0; index < std::ssize(nest.ops); ++index) {
    const LoopNest::Op& op = nest.ops[index];
    facts.push_back(facts_of(nest, op, facts));
    if (op.kind == Kind::Store && !facts[index].varies_by_reduced) {
      final_stores.push_back(index);
    } else if (op.kind == Kind::Store || op.kind == Kind::Reduce) {
      const size_t pass = facts[op.operands[0]].reductions_before;
      passes.resize(std::max(passes.size(), pass + 1));
      passes[pass].push_back(index);
    }
  }
  if (nest.reduces_lanes() && std::ranges::count(nest.axes, true, &LoopNest::Axis::reduced) == 1) {
    choose_kept_values(nest, *this);
  }
  if (!nest.reduces_lanes() || std::ranges::all_of(nest.axes, &LoopNest::Axis::reduced)) return;
  for (Facts& op : facts) {
    if (!op.varies_by_reduced && op.uses > 0 && op.reductions_before > 0 && op.reductions_before < std::ssize(passes))
      op.carried_slot = carried_slots++;
  }
}

std::vector<std::pair<BufferId, BufferId>> find_overwritable(const LoopNest& nest,
                                                             std::span<const runtime::Buffer> buffers) {
  using Op = LoopNest::Op;
  const auto touches = [&](const Op& op, runtime::Buffer::Kind kind) {
    return op.touches_memory() && buffers[op.buffer].kind == kind;
  };
  const LoopPasses plan(nest);
  std::vector<int> last = plan.final_stores;
  if (!plan.passes.empty()) last.insert(last.end(), plan.passes.back().begin(), plan.passes.back().end());
  std::vector<std::pair<BufferId, BufferId>> pairs;
  for (const int index : last) {
    const Op& store = nest.ops[index];
    if (!touches(store, runtime::Buffer::Kind::Output)) continue;
    for (const Op& load : nest.ops) {
      const auto is_in_step = [&](const Op& op) {
        return !op.touches_memory() || (op.buffer != load.buffer && op.buffer != store.buffer) ||
               (op.offset == store.offset && op.strides == store.strides && op.indexed.empty() &&
                size_of(op.type) == size_of(store.type));
      };
      if (touches(load, runtime::Buffer::Kind::Input) && std::ranges::all_of(nest.ops, is_in_step))
        pairs.emplace_back(load.buffer, store.buffer);
    }
  }
  return pairs;
}

}  // namespace fusewright::native
