#include "engines/native/loops/loop_generator.h"

#include <algorithm>
#include <cstddef>
#include <map>

#include "engines/native/codegen/lanes.h"
#include "engines/native/codegen/maths.h"
#include "engines/native/loops/loop_walk.h"
#include "engines/native/loops/nest_arithmetic.h"

namespace fusewright::native {
namespace {

using ir::Address;
using ir::address_argument;
using ir::argument;
using ir::Value;
using ir::Variable;
using prim::ScalarOp;
using Op = LoopNest::Op;
using Kind = Op::Kind;

/// A long sum is taken in blocks of this many steps, so that its rounding error does not grow with its length.
constexpr int64_t kStepsPerSumBlock = 256;
/// How far ahead a stream is fetched. A strip of columns walks many rows side by side, and needs less of each.
constexpr int64_t kBytesAhead = 2048;
constexpr int64_t kBytesAheadOfStrip = 512;
constexpr int64_t kMostBytesInBlock = 512 << 10;

/// A vector holds twice as many narrow offsets, so that one instruction gathers all its lanes.
DType offset_type(const Op& load) {
  if (!load.touches_memory() || load.indexed.empty()) return DType::Int64;
  std::vector<LoopNest::IndexedAxis> axes = load.indexed;
  axes.push_back({kWidestStep, load.strides.back()});
  double reach = 0;
  for (const auto& [extent, stride] : axes) {
    if (!extent.is_static() || !stride.is_static()) return DType::Int64;
    reach += static_cast<double>(extent.hint()) * static_cast<double>(std::abs(stride.hint()));
  }
  return reach * static_cast<double>(size_of(load.type)) < INT32_MAX ? DType::Int32 : DType::Int64;
}

/// Ops that do not vary along the lanes are scalars, computed outside the loops that they do not depend on.
class LoopGenerator final : NestArithmetic, LoopWalk {
 public:
  LoopGenerator(const LoopNest& nest, const LoopPasses& plan, const LoopSignature& signature)
      : NestArithmetic(nest, plan), LoopWalk(nest, signature), plan_(plan) {}

  void generate() {
    if (plan_.carried_slots > 0) {
      for_each_line([&](Value first, Value end, const AtRow& at_row) { run_row_blocks(first, end, at_row); });
    } else {
      for_each_line([&](Value first, Value end, const AtRow& at_row) {
        ir::for_loop(first, end, 1, [&](Value row) { at_row(row, [&] { run_row(); }); });
      });
    }
    if (std::ranges::any_of(nest_.ops, [](const Op& op) { return op.kind == Kind::Store && op.is_streamed; }))
      ir::finish_stores_past_cache();
  }

 private:
  void run_row() {
    if (nest_.reduces_lanes()) {
      run_passes();
      return;
    }
    tile_row_ = tile_ + ((scope_.row - rows_begin_) * tile_pitch_ - columns_begin_ * kWord);
    compute_ahead([](const LoopPasses::Facts& facts) { return !facts.varies_by_lane && !facts.varies_by_reduced; });
    const bool is_whole = takes_whole_rows(nest_);
    along_lanes(is_whole ? 0 : columns_begin_, is_whole ? size(nest_.columns()) : columns_end_, [&] { run_passes(); });
  }

  /// Each pass goes over several rows before the next begins, so that none waits for the end of a reduction.
  void run_row_blocks(Value first, Value end, const AtRow& at_row) {
    ir::for_loop(first, end, block_rows_, [&](Value start) {
      const Value stop = ir::min(start + block_rows_, end);
      for (carried_until_ = 0; carried_until_ < std::ssize(plan_.passes); ++carried_until_) {
        ir::for_loop(start, stop, 1, [&](Value row) {
          row_in_block_ = row - start;
          at_row(row, [&] {
            pass_ = carried_until_;
            run_pass();
            if (++pass_ == std::ssize(plan_.passes)) store_all(plan_.final_stores);
            for (int index = 0; index < std::ssize(nest_.ops); ++index) {
              const LoopPasses::Facts& facts = plan_.facts[index];
              if (facts.carried_slot >= 0 && facts.reductions_before == pass_)
                ir::store(carried_at(index), value(index));
            }
          });
        });
      }
    });
  }

  Address carried_at(int op) const {
    return scratch_ + (row_in_block_ + plan_.facts[op].carried_slot * kMostBlockRows) * 8 + kCacheLine;
  }

  Address kept_at(int op) const {
    const Value pitch = (size(nest_.axes.back().extent) + (kWidestStep - 1)) & -kWidestStep;
    const Value row = row_in_block_ * plan_.scratch_rows + plan_.facts[op].scratch_row;
    return scratch_ + (pitch * row * kWord + (kCacheLine + plan_.carried_slots * kMostBlockRows * 8)) +
           scope_.indices.back() * kWord;
  }

  /// Computes now every op that `invariant` accepts and whose reductions have ended.
  void compute_ahead(const std::function<bool(const LoopPasses::Facts&)>& invariant) {
    for (int index = 0; index < std::ssize(nest_.ops); ++index) {
      const LoopPasses::Facts& facts = plan_.facts[index];
      if (nest_.ops[index].kind != Kind::Store && invariant(facts) && facts.reductions_before <= pass_) value(index);
    }
  }

  /// A reduction's partial results: one for each width of step, and the sum of the blocks that have ended.
  struct Accumulator {
    int op;
    std::map<int, Variable> by_lanes;
    Variable total;
  };

  void run_passes() {
    for (pass_ = 0; pass_ < std::ssize(plan_.passes); ++pass_) run_pass();
    if (plan_.passes.empty()) fetch_ahead();
    store_all(plan_.final_stores);
    pass_ = 0;
  }

  void run_pass() {
    const int lanes = nest_.reduces_lanes() ? ir::target().lanes : scope_.lanes;
    compute_ahead([](const LoopPasses::Facts& facts) { return !facts.varies_by_reduced; });
    std::vector<Accumulator> accumulators;
    for (const int target : plan_.passes[pass_]) {
      if (nest_.ops[target].kind != Kind::Reduce) continue;
      const Value start = identity(target);
      accumulators.push_back({target, {}, Variable(ir::spread(ir::convert(start, total_type(target)), lanes))});
      for (const int width : {lanes, nest_.reduces_lanes() ? wide_ : lanes}) {
        accumulators.back().by_lanes.try_emplace(width, ir::spread(start, width));
      }
    }
    along_reduced(0, accumulators);
    if (!blocking()) end_block(accumulators);
    for (const Accumulator& accumulator : accumulators) {
      const Value total = ir::convert(accumulator.total.get(), identity(accumulator.op).type());
      scope_.values[accumulator.op] = fold(accumulator.op, total, nest_.reduces_lanes() ? 1 : lanes);
    }
  }

  /// The reduced axis that is cut so that a block of a sum has a bounded number of steps.
  struct Blocking {
    size_t axis;
    int64_t length;
  };

  bool is_float_sum(int index) const {
    const Op& op = nest_.ops[index];
    return op.kind == Kind::Reduce && is_float(op.type) && op.scalar_op == ScalarOp::Add;
  }

  /// Nothing if this pass has no sum that may be long.
  std::optional<Blocking> blocking() const {
    if (std::ranges::none_of(plan_.passes[pass_], [&](int index) { return is_float_sum(index); })) return std::nullopt;
    int64_t steps_left = kStepsPerSumBlock;
    for (size_t axis = nest_.axes.size(); axis-- > 0;) {
      const auto& [extent, reduced] = nest_.axes[axis];
      if (!reduced) continue;
      const int64_t length = steps_left * step_of(axis);
      if (!extent.is_static() || extent.hint() > length) return Blocking{axis, length};
      steps_left /= ceil_div(extent.hint(), step_of(axis));
    }
    return std::nullopt;
  }

  /// Blocks are summed in float64, unless they are whole stretches of lanes, which are few.
  DType total_type(int reduction) const {
    const bool lanes_alone =
        nest_.reduces_lanes() && std::ranges::count(nest_.axes, true, &LoopNest::Axis::reduced) == 1;
    return is_float_sum(reduction) && blocking() && !lanes_alone ? DType::Float64 : identity(reduction).type();
  }

  int64_t step_of(size_t axis) const { return axis + 1 == nest_.axes.size() ? wide_ : 1; }

  void along_reduced(size_t axis, std::span<const Accumulator> accumulators) {
    while (axis < nest_.axes.size() && !nest_.axes[axis].reduced) ++axis;
    if (axis == nest_.axes.size()) {
      run_pass_body(accumulators);
      return;
    }
    const auto inner = [&] { along_reduced(axis + 1, accumulators); };
    const auto along = [&](Value begin, Value end) {
      if (axis + 1 == nest_.axes.size()) {
        along_lanes(begin, end, inner);
      } else {
        ir::for_loop(begin, end, 1, [&](Value index) { at(axis, index, inner); });
      }
    };
    Value extent = size(nest_.axes[axis].extent);
    if (nest_.pieces && nest_.pieces->axis == axis)
      extent = ir::min(extent, parameter(nest_.pieces->whole) - scope_.indices[nest_.pieces->counter] * extent);
    const std::optional<Blocking> blocks = blocking();
    if (!blocks || blocks->axis != axis) {
      along(0, extent);
      return;
    }
    ir::for_loop(0, extent, blocks->length, [&](Value begin) {
      along(begin, ir::min(begin + blocks->length, extent));
      end_block(accumulators);
    });
  }

  /// Each pass fetches its share of the lines, so that memory stays busy during all of them.
  void fetch_ahead() const {
    const int64_t passes = std::max<int64_t>(std::ssize(plan_.passes), 1);
    int64_t turn = 0;
    for (size_t index = 0; index < nest_.ops.size() && !scope_.mask; ++index) {
      const Op& op = nest_.ops[index];
      if (op.kind != Kind::Load || !op.is_streamed) continue;
      const auto [ahead, level] = lead_of(op);
      for (int64_t line = 0; line < scope_.lanes * bytes_of(op.type); line += kCacheLine) {
        if (turn++ % passes == pass_) ir::prefetch(scope_.addresses[index] + (ahead + line), level);
      }
    }
  }

  /// How many bytes beyond the present element a stream is fetched.
  std::pair<Value, ir::CacheLevel> lead_of(const Op& load) const {
    const int64_t bytes = bytes_of(load.type);
    if (plan_.passes.size() <= (nest_.reduces_lanes() ? 1 : 0)) return {kBytesAhead, ir::CacheLevel::First};
    if (nest_.reduces_lanes())
      return {size(nest_.axes.back().extent) * block_rows_ * bytes + kBytesAhead, ir::CacheLevel::First};
    // Memory is slow in narrow strips, so while these cross a block of rows the next block is fetched in order.
    const auto [height, reduced] = nest_.axes.end()[-2];
    const Dim pitch = load.strides.end()[-2];
    if (!reduced || !height.is_static() || !pitch.is_static() || (height * pitch).hint() * bytes > kMostBytesInBlock)
      return {kBytesAheadOfStrip, ir::CacheLevel::First};
    const Value row = scope_.indices.end()[-2];
    const Value position = scope_.indices.back();
    const Value in_order = position * height.hint() + row * scope_.lanes;
    return {(in_order - position + (height.hint() - row) * pitch.hint()) * bytes, ir::CacheLevel::Second};
  }

  void run_pass_body(std::span<const Accumulator> accumulators) {
    fetch_ahead();
    for (const Accumulator& accumulator : accumulators) {
      const Variable& partial = accumulator.by_lanes.at(scope_.lanes);
      const Value before = partial.get();
      const Value after = accumulate(accumulator.op, before);
      partial.set(scope_.mask && nest_.reduces_lanes() ? ir::select(scope_.mask, after, before) : after);
    }
    store_all(plan_.passes[pass_]);
  }

  void end_block(std::span<const Accumulator> accumulators) const {
    for (const Accumulator& accumulator : accumulators) {
      Value total = blocking() ? accumulator.total.get() : Value();
      for (const auto& [lanes, partial] : accumulator.by_lanes) {
        const Value folded = fold(accumulator.op, partial.get(), accumulator.by_lanes.begin()->first);
        const Value part = ir::convert(folded, total_type(accumulator.op));
        total = total ? combine(accumulator.op, total, part) : part;
        partial.set(identity(accumulator.op));
      }
      accumulator.total.set(total);
    }
  }

  Value value(int index) override {
    if (scope_.values[index]) return scope_.values[index];
    const LoopPasses::Facts& facts = plan_.facts[index];
    if (facts.carried_slot >= 0 && facts.reductions_before <= carried_until_)
      return scope_.values[index] = ir::load(carried_at(index), ir::register_type(nest_.ops[index].type));
    const bool kept_earlier = facts.kept_from_pass >= 0 && facts.kept_from_pass < pass_;
    const Value result = kept_earlier ? ir::load(kept_at(index), DType::Float32, scope_.lanes) : compute(index);
    if (facts.kept_from_pass == pass_) ir::store(kept_at(index), ir::spread(result, scope_.lanes));
    scope_.values[index] = result;
    return result;
  }

  Value compute(int index) {
    const Op& op = nest_.ops[index];
    if (op.kind == Kind::Tile) {
      return ir::load(tile_row_ + scope_.indices.back() * kWord, op.type, scope_.lanes, scope_.mask);
    }
    return op.kind == Kind::Load ? load(index) : map(index);
  }

  /// In elements: a vector if the lanes are not side by side, or if `each_lane` asks for one.
  Value offset(int index, bool each_lane) const {
    const Dim stride = nest_.ops[index].strides.back();
    if (stride == 0 || (stride == 1 && !each_lane)) return scope_.offsets[index];
    return scope_.offsets[index] + ir::lane_numbers(DType::Int64, scope_.lanes) * size(stride);
  }

  bool has_near_stride(const Op& op) const {
    const Dim stride = op.strides.back();
    return scope_.lanes > 1 && op.touches_memory() && op.indexed.empty() && stride.is_static() &&
           (op.kind == Kind::Store ? ir::stores_by_vectors(ir::target(), stride.hint())
                                   : ir::loads_by_vectors(stride.hint()));
  }

  Value load(int index) {
    const Op& op = nest_.ops[index];
    if (has_near_stride(op))
      return ir::load_strided(scope_.addresses[index], op.type, op.strides.back().hint(),
                              {scope_.lanes, scope_.active});
    const bool varies = plan_.facts[index].varies_by_lane;
    const DType type = offset_type(op);
    Value chosen = ir::integer_constant(type, 0);
    for (size_t axis = 0; axis < op.indexed.size(); ++axis) {
      chosen = chosen + ir::convert(checked_index(index, axis), type) * size(op.indexed[axis].stride);
    }
    if (chosen.lanes() > 1 && type == DType::Int32 && op.strides.back() == 0 && op.indexed.back().stride == 1 &&
        op.indexed.size() == 1 && ir::gathers_by_vectors(ir::target(), op.type)) {
      return ir::gather_words(scope_.addresses[index], op.type, chosen, scope_.mask);
    }
    const Value where = offset(index, !op.touches_memory() || chosen.lanes() > 1) + chosen;
    if (!op.touches_memory()) return where;
    if (!varies || (where.lanes() == 1 && op.strides.back() == 0)) {
      return ir::load_element(scope_.addresses[index] + where * bytes_of(op.type), op.type, 1, {});
    }
    return ir::load_element(scope_.addresses[index] + where * bytes_of(op.type), op.type, scope_.lanes, scope_.mask);
  }

  Value checked_index(int gather, size_t axis) {
    const Op& op = nest_.ops[gather];
    const Value extent = size(op.indexed[axis].extent);
    Value index = value(op.operands[axis]);
    if (nest_.ops[op.operands[axis]].type == DType::Int32) return index;
    if (scope_.mask && index.lanes() > 1) index = ir::select(scope_.mask, index, 0);
    const Value bad = (index < -extent) | (index >= extent);
    ir::when(ir::any_lane(bad), [&] {
      ir::store(scratch_ + int64_t{offsetof(BadIndex, index)}, first_bad(bad, index));
      ir::store(scratch_ + int64_t{offsetof(BadIndex, extent)}, extent);
      ir::leave(gather + 1);
    });
    return ir::select(index < 0, index + extent, index);
  }

  /// All loads come first, so that a result may lie on an operand.
  void store_all(std::vector<int> targets) {
    std::erase_if(targets, [&](int target) { return nest_.ops[target].kind != Kind::Store; });
    for (const int target : targets) value(nest_.ops[target].operands[0]);
    for (const int target : targets) store(target);
  }

  /// Such a line is in cache already, and a store past it would stall the loads beside it.
  Value overwrites_a_load(int store) const {
    Value any = ir::constant(DType::Bool, 0);
    for (size_t index = 0; index < nest_.ops.size(); ++index) {
      const Op& op = nest_.ops[index];
      if (op.kind == Kind::Load && op.is_streamed && op.type == nest_.ops[store].type)
        any = any | ir::is_same(scope_.addresses[index], scope_.addresses[store]);
    }
    return any;
  }

  void store(int index) {
    const Op& op = nest_.ops[index];
    const bool varies = op.strides.back() != 0;
    const Value stored = value(op.operands[0]);
    if (op.is_streamed && !scope_.mask && scope_.lanes * bytes_of(op.type) >= kCacheLine) {
      const Value lanes = ir::spread(stored, scope_.lanes);
      const Value bits = op.type == DType::Bool ? lanes : ir::to_bits(lanes, op.type);
      const Address address = scope_.addresses[index];
      ir::choose(
          overwrites_a_load(index), [&] { ir::store(address, bits); }, [&] { ir::store_past_cache(address, bits); });
      return;
    }
    if (has_near_stride(op)) {
      ir::store_strided(scope_.addresses[index], op.type, ir::spread(stored, scope_.lanes), op.strides.back().hint(),
                        {scope_.lanes, scope_.active});
      return;
    }
    ir::store_element(scope_.addresses[index] + offset(index, false) * bytes_of(op.type), op.type,
                      varies ? ir::spread(stored, scope_.lanes) : stored, varies ? scope_.mask : Value());
  }

  using LoopWalk::nest_;
  const LoopPasses& plan_;
  const Value columns_begin_ = argument(offsetof(LoopArguments, columns.begin));
  const Value columns_end_ = argument(offsetof(LoopArguments, columns.end));
  const Value block_rows_ = argument(offsetof(LoopArguments, block_rows));
  const Address scratch_ = address_argument(offsetof(LoopArguments, scratch));
  const Address tile_ = address_argument(offsetof(LoopArguments, tile));
  const Value tile_pitch_ = argument(offsetof(LoopArguments, tile_pitch));
  Address tile_row_;
  Value row_in_block_ = 0;
  int pass_ = 0;
  int carried_until_ = 0;  // What the passes before this one have found is in scratch.
};

}  // namespace

void generate_loop(const LoopNest& nest, const LoopSignature& signature) {
  LoopGenerator(nest, LoopPasses(nest), signature).generate();
}

}  // namespace fusewright::native
