#include <algorithm>
#include <bit>
#include <deque>
#include <utility>

#include "engines/native/codegen/maths.h"
#include "engines/native/gpu/kernels/loops.h"
#include "engines/native/gpu/kernels/nest_point.h"

namespace fusewright::native::gpu {
namespace {

using ir::Variable;

constexpr int kMostLanes = 8;
/// Steps of a loop that are in flight together.
constexpr int kStepsAtOnce = 4;
/// What a thread may hold from pass to pass: steps times lanes times loads.
constexpr int64_t kMostHeldValues = 128;
constexpr int64_t kMostHeldSteps = 16;
/// Bounds the code of held steps, as steps times ops.
constexpr int64_t kMostHeldOps = 640;
/// Threads that lie side by side along kept lanes, if there are that many, so that they read whole lines.
constexpr int64_t kAdjacentThreads = 8;
constexpr int64_t kMostParts = 1024;
/// A lane of any reduction fits in this.
constexpr int64_t kLaneBytes = 8;

int64_t power_of_two_above(int64_t count) { return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count))); }

/// A team of threads folds each kept vector, and a block holds several teams. A long fold of few results is cut into
/// parts for several blocks, the last of which folds the parts, always in the same order.
struct Reduction {
  const LoopNest& nest;
  const LoopPasses& plan;
  NestForm form;
  int team = 1;
  int parts = 1;
  /// If not zero, the steps that cover the reduced axes. Their values then stay in registers from pass to pass.
  int held_steps = 0;

  int teams() const { return kBlockThreads / team; }
  int result_lanes() const { return nest.reduces_lanes() ? 1 : form.lanes; }
  /// How far apart the members of a team lie among the threads.
  int member_stride() const { return nest.reduces_lanes() ? 1 : teams(); }
  int64_t slot_bytes() const { return result_lanes() * kLaneBytes; }

  std::vector<int> of_kind(LoopNest::Op::Kind kind, size_t pass) const {
    std::vector<int> ops;
    if (pass < plan.passes.size())
      std::ranges::copy_if(plan.passes[pass], std::back_inserter(ops),
                           [&](int op) { return nest.ops[op].kind == kind; });
    return ops;
  }
};

class ReductionGenerator {
 public:
  ReductionGenerator(const Reduction& code, Emitter& emitter)
      : code_(code),
        emitter_(emitter),
        thread_(emitter.divide(emitter.thread(), code.nest.reduces_lanes() ? code.team : code.teams())),
        block_(emitter.divide(emitter.block(), code.parts)) {}

  void generate() {
    const FlatAxes kept(code_.nest, false, code_.form.lanes);
    const Value count = emitter_.size(kept.count());
    const Value index = block_.quotient * code_.teams() + team_index();
    is_inside_ = index < count;
    outer_.emplace(context_, kept.indices(emitter_, ir::min(index, count - 1)));
    emitter_.wait_for_inputs();

    std::deque<Step> held = steps_from(member(), code_.held_steps);
    const int passes = static_cast<int>(code_.plan.passes.size());
    std::vector<Value> results;
    for (int pass = 0; pass < passes; ++pass) {
      outer_->compute_shared(pass);
      results = run_pass(pass, held);
    }
    const auto finish = [&] { outer_->store(code_.plan.final_stores, is_inside_ & ir::equal(member(), 0)); };
    if (code_.parts == 1) {
      finish();
      return;
    }
    const std::vector<int> reductions = code_.of_kind(LoopNest::Op::Kind::Reduce, 0);
    ir::when(ir::equal(member(), 0), [&] {
      for (size_t which = 0; which < results.size(); ++which)
        ir::store(slot_of_part(which, block_.remainder), results[which]);
    });
    ir::when(is_last_block(emitter_.counter(block_.quotient), code_.parts), [&] {
      for (size_t which = 0; which < results.size(); ++which) fold_parts(which, reductions[which]);
      finish();
    });
  }

 private:
  struct Step {
    NestPoint point;
    Value is_inside;
  };

  Value team_index() const { return code_.nest.reduces_lanes() ? thread_.quotient : thread_.remainder; }
  Value member() const {
    if (code_.team == 1) return emitter_.size(0);
    return code_.nest.reduces_lanes() ? thread_.remainder : thread_.quotient;
  }

  std::deque<Step> steps_from(Value first, int count) {
    std::deque<Step> steps;
    for (int step = 0; step < count; ++step) {
      const Value index = first + step * code_.team;
      steps.push_back({{context_, reduced_.indices(emitter_, ir::min(index, length_ - 1)), &*outer_}, index < length_});
    }
    return steps;
  }

  /// Gives the outer point the results of the pass's reductions over this block's part, and returns them.
  std::vector<Value> run_pass(int pass, std::deque<Step>& held) {
    const std::vector<int> reductions = code_.of_kind(LoopNest::Op::Kind::Reduce, pass);
    const std::vector<int> stores = code_.of_kind(LoopNest::Op::Kind::Store, pass);
    std::vector<Variable> partials;
    partials.reserve(reductions.size());
    for (const int op : reductions) partials.emplace_back(ir::spread(outer_->identity(op), code_.form.lanes));
    const auto run = [&](std::deque<Step>& steps) {
      for (auto& [point, is_inside] : steps) {
        for (size_t which = 0; which < reductions.size(); ++which) {
          const Value before = partials[which].get();
          partials[which].set(ir::select(is_inside, point.accumulate(reductions[which], before), before));
        }
        point.prepare(stores);
      }
      for (auto& [point, is_inside] : steps) point.store(stores, is_inside & is_inside_);
    };
    if (held.empty()) {
      const int64_t stretch = int64_t{kStepsAtOnce} * code_.team;
      ir::for_loop(block_.remainder * stretch + member(), length_, emitter_.size(stretch * code_.parts),
                   [&](Value first) {
                     std::deque<Step> steps = steps_from(first, kStepsAtOnce);
                     run(steps);
                   });
    } else {
      run(held);
    }
    std::vector<Value> results;
    for (const int op : reductions) {
      results.push_back(fold_team(op, outer_->fold(op, partials[results.size()].get(), code_.result_lanes())));
      outer_->set(op, results.back());
    }
    return results;
  }

  /// Every member gets the same bits.
  Value fold_team(int op, Value x) {
    const int end = code_.member_stride() * code_.team;
    int stride = code_.member_stride();
    for (; stride < std::min(end, kWarpThreads); stride *= 2) x = outer_->combine(op, x, exchange(x, stride));
    if (stride == end) return x;

    const auto slot = [&](Value thread) {
      return (shared_memory() + thread * code_.slot_bytes()).aligned_to(alignment());
    };
    if (std::exchange(has_shared_, true)) barrier();
    ir::store(slot(thread_index()), x);
    barrier();
    const Value first = thread_index() & ~(end - stride);
    Value total = ir::load(slot(first), x.type(), x.lanes());
    for (int offset = stride; offset < end; offset += stride) {
      total = outer_->combine(op, total, ir::load(slot(first + offset), x.type(), x.lanes()));
    }
    return total;
  }

  size_t alignment() const { return std::min(kVectorBytes, code_.slot_bytes()); }

  Address slot_of_part(size_t which, Value part) {
    const auto reductions = std::ssize(code_.of_kind(LoopNest::Op::Kind::Reduce, 0));
    const Value slot =
        ((block_.quotient * reductions + static_cast<int64_t>(which)) * code_.parts + part) * code_.teams() +
        team_index();
    return (emitter_.scratch() + slot * code_.slot_bytes()).aligned_to(alignment());
  }

  void fold_parts(size_t which, int op) {
    const Value start = ir::spread(outer_->identity(op), code_.result_lanes());
    Value total = start;
    for (int first = 0; first < code_.parts; first += code_.team) {
      const Value part = member() + first;
      const Value partial = ir::load(slot_of_part(which, ir::min(part, code_.parts - 1)), start.type(), start.lanes());
      total = ir::select(part < code_.parts, outer_->combine(op, total, partial), total);
    }
    outer_->set(op, fold_team(op, total));
  }

  const Reduction& code_;
  Emitter& emitter_;
  const NestPoint::Context context_{emitter_, code_.nest, code_.plan, code_.form};
  const FlatAxes reduced_{code_.nest, true, code_.form.lanes};
  const Value length_ = emitter_.size(reduced_.count());
  const Emitter::Division thread_;
  const Emitter::Division block_;
  std::optional<NestPoint> outer_;
  Value is_inside_;
  bool has_shared_ = false;
};

int choose_team(const LoopNest& nest, int64_t results, int64_t length, const Machine& machine) {
  // Short folds are over sooner than a team could agree on them.
  constexpr int64_t kShortLength = 16;
  const int64_t to_be_busy = power_of_two_above(ceil_div(busy_threads(machine), results));
  if (!nest.reduces_lanes()) {
    const int64_t most = kBlockThreads / std::min(kAdjacentThreads, power_of_two_above(results));
    return length <= kShortLength
               ? 1
               : static_cast<int>(std::min({to_be_busy, most, power_of_two_above(length) / kStepsAtOnce}));
  }
  const int64_t team = std::max({power_of_two_above(ceil_div(length, kStepsAtOnce)), to_be_busy, kAdjacentThreads});
  // One warp needs no barrier.
  const bool suits_warp =
      length <= int64_t{kWarpThreads} * kStepsAtOnce && results * kWarpThreads * 8 >= busy_threads(machine);
  return static_cast<int>(
      std::min({team, power_of_two_above(length), int64_t{suits_warp ? kWarpThreads : kBlockThreads}}));
}

}  // namespace

Schedule schedule_reduction(const LoopNest& nest, const LoopPasses& plan, const SizeValues& sizes,
                            const Machine& machine) {
  Reduction code{nest, plan, NestForm(nest, sizes, sizes(nest.axes.back().extent), kMostLanes)};
  const int64_t results = FlatAxes(nest, false, code.form.lanes).count()(sizes);
  const Number length = FlatAxes(nest, true, code.form.lanes).count();
  code.team = choose_team(nest, results, length(sizes), machine);
  const int64_t tiles = ceil_div(results, code.teams());
  int64_t steps = ceil_div(length(sizes), code.team);
  if (!length.known()) steps = power_of_two_above(steps);

  const int64_t loads = std::ranges::count_if(plan.facts, [&, op = 0](const LoopPasses::Facts& facts) mutable {
    return nest.ops[op++].kind == LoopNest::Op::Kind::Load && facts.varies_by_reduced;
  });
  const int64_t reductions = std::ssize(code.of_kind(LoopNest::Op::Kind::Reduce, 0));
  if (steps <= kMostHeldSteps && steps * code.form.lanes * loads <= kMostHeldValues &&
      steps * std::ssize(nest.ops) <= kMostHeldOps) {
    code.held_steps = static_cast<int>(steps);
  } else if (plan.passes.size() == 1 && reductions > 0 && tiles * kBlockThreads < busy_threads(machine)) {
    code.parts = static_cast<int>(
        std::clamp(std::min({power_of_two_above(busy_threads(machine) / (tiles * kBlockThreads)),
                             power_of_two_above(steps) / (2 * int64_t{kStepsAtOnce}), kMostHeldSteps * code.team}),
                   int64_t{1}, kMostParts));
  }
  return {.key = fmt::format("{} {} {} {}", code.form.key(), code.team, code.parts, code.held_steps),
          .emit = [code](Emitter& emitter) { ReductionGenerator(code, emitter).generate(); },
          .blocks = tiles * code.parts,
          .shared_bytes = kBlockThreads * code.slot_bytes(),
          .scratch_bytes = code.parts == 1 ? 0 : tiles * reductions * code.parts * code.teams() * code.slot_bytes(),
          .counters = code.parts == 1 ? 0 : tiles,
          .greatest_index = std::max(results, length(sizes)) * code.form.lanes};
}

}  // namespace fusewright::native::gpu
