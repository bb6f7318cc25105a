#include "engines/native/gpu/kernels/attention.h"

#include <algorithm>
#include <cmath>
#include <deque>

#include "engines/native/codegen/maths.h"
#include "engines/native/gpu/kernels/tile_results.h"

namespace fusewright::native::gpu {
namespace {

using ir::Variable;

constexpr int64_t kMostStages = 3;

Value exp(Value x) { return ir::apply(prim::ScalarOp::Exp, DType::Float32, {{x}}); }
/// What exponents are taken relative to. A row that is all masked so far gets weights of zero.
Value base_of(Value maximum) { return ir::select(ir::equal(maximum, -INFINITY), 0.0F, maximum); }

/// Folds a quad of each of the four threads that share a row.
Value fold_row(Value x, Value (*combine)(Value, Value)) {
  Value total = ir::take_lanes(x, 0, 1);
  for (int lane = 1; lane < x.lanes(); ++lane) total = combine(ir::take_lanes(x, lane, 1), total);
  for (const int bits : {1, 2}) total = combine(exchange(total, bits), total);
  return total;
}

/// A warp holds one square of queries. In each round it takes one step of the mixing, and the keys of that step.
struct AttentionCode {
  AttentionCode(const Attention& attention, const SizeValues& sizes)
      : attention(attention),
        key_squares(squares_per_step(attention.mixing.word_type())),
        depth_steps(
            static_cast<int>(ceil_div(attention.scores.depth.hint(), step_depth(attention.scores.word_type())))),
        tiling{{1, 1}, {static_cast<int>(ceil_div(attention.mixing.columns.hint(), kSquareSide)), 1}, 1},
        queries(attention.scores.a, attention.scores.word_type(), find_adjacency(attention.scores.a, sizes), 1),
        keys(attention.scores.b, attention.scores.word_type(), find_adjacency(attention.scores.b, sizes), key_squares),
        values(attention.mixing.b, attention.mixing.word_type(), find_adjacency(attention.mixing.b, sizes),
               tiling.columns.squares),
        score_form(attention.nest, sizes, sizes(attention.scores.columns) % kQuad == 0 ? kQuad : 1, kQuad),
        result_form(attention.epilogue, sizes, attention.mixing.columns.hint(), kQuad) {}

  int keys_per_step() const { return kSquareSide * key_squares; }
  int64_t slice_bytes() const { return depth_steps * keys.step_bytes() + values.step_bytes(); }
  int64_t round_bytes() const { return tiling.slices() * slice_bytes(); }
  Number rounds() const { return parts_of(attention.scores.columns, int64_t{keys_per_step()} * tiling.slices()); }

  const Attention& attention;
  int key_squares;
  int depth_steps;
  Tiling tiling;
  Fragments queries;
  Fragments keys;
  Fragments values;
  NestForm score_form;
  NestForm result_form;
};

/// The scores of a warp come out of the tensor cores just as the mixing takes its A, so they stay in their registers.
class AttentionGenerator {
 public:
  AttentionGenerator(Emitter& emitter, const AttentionCode& code, const Epilogue& epilogue)
      : emitter_(emitter), code_(code), tile_(emitter, attention_.mixing, tiling_, epilogue, code.result_form) {
    const Value rows = emitter.size(attention_.scores.rows);
    for (int line = 0; line < 2; ++line) {
      row_indices_.push_back(row_indices(
          emitter, attention_.nest, tile_.batch * rows + ir::min(tile_.first_row + tile_.row_of_line(line), rows - 1)));
      maxima_.emplace_back(-INFINITY);
      totals_.emplace_back(0.0F);
    }
  }

  void generate() {
    emitter_.wait_for_inputs();
    attend_to_all();
    ir::when(has_overflowed(mixed_.probe() + score_probe_.get()), [&] { attend_with_care(); });
    tile_.for_each_sums(mixed_, [](Address place, Value sums) { ir::store(place, sums); });
    for (int line = 0; line < 2; ++line) {
      const Value pair = ir::join_lanes({{maxima_[line].get(), fold_row(totals_[line].get(), ir::operator+)}});
      ir::when(ir::equal(first_of_quad(emitter_), 0),
               [&] { ir::store(statistics_at(tile_.slice, tile_.row_of_line(line)), pair); });
    }
    tile_.finish([&](Value vector) { return join_slices(vector); }, barrier);
  }

 private:
  using Lines = std::vector<Value>;

  Value step_of(Value round) const { return round * tiling_.slices() + tile_.slice; }
  Value first_key(Value round) const { return step_of(round) * code_.keys_per_step(); }
  Fragments::Share share_of_keys(Value round) const {
    return code_.keys.share(emitter_, tile_.batch, first_key(round), {}, 1);
  }

  std::vector<Lines> read_queries() const {
    const Fragments::Share all =
        code_.queries.share(emitter_, tile_.batch, tile_.first_row + tile_.warp_first_row(), {}, 1);
    std::vector<Lines> steps(code_.depth_steps);
    for (int step = 0; step < code_.depth_steps; ++step)
      steps[step] = code_.queries.read(emitter_, all, emitter_.size(step), depth_);
    return steps;
  }

  void attend_to_all() {
    const Address key_place = shared_memory() + tile_.slice * code_.slice_bytes();
    const Address value_place = key_place + code_.depth_steps * code_.keys.step_bytes();
    const Fragments::Share value_share =
        code_.values.share(emitter_, tile_.batch, emitter_.size(0), tile_.warp_row, tiling_.rows.warps);
    const auto fetch = [&](Value round, Value stage) {
      ir::when(first_key(round) < key_count_, [&] {
        const Fragments::Share key_share = share_of_keys(round);
        for (int first = 0; first < code_.depth_steps; first += tiling_.rows.warps) {
          const Value step = tile_.warp_row + first;
          ir::when(step < code_.depth_steps, [&] {
            code_.keys.fetch(emitter_, key_share, step, depth_, key_place + stage + step * code_.keys.step_bytes());
          });
        }
        code_.values.fetch(emitter_, value_share, step_of(round), key_count_, value_place + stage);
      });
      end_copy_group();
    };
    // One stage serves only where there is one round.
    const int ahead = std::max(tiling_.stages - 1, 1);
    for (int round = 0; round < ahead; ++round) fetch(emitter_.size(round), round * code_.round_bytes());
    const std::vector<Lines> queries = read_queries();

    const auto stage_of = [&](Value round) {
      return emitter_.divide(round, tiling_.stages).remainder * code_.round_bytes();
    };
    ir::for_loop(
        emitter_.size(0), emitter_.size(tiling_.stages == 1 ? 1 : code_.rounds()), emitter_.size(1), [&](Value round) {
          if (tiling_.stages > 1) keep_loop_rolled();
          std::deque<NestPoint> points = points_of(round);
          wait_for_copies(ahead - 1);
          barrier();
          if (tiling_.stages > 1) fetch(round + ahead, stage_of(round + ahead));
          const Value stage = stage_of(round);
          ir::when(first_key(round) < key_count_, [&] {
            for (int step = 0; step < code_.depth_steps; ++step)
              scores_.add(queries[step], code_.keys.read(emitter_, key_place + stage + step * code_.keys.step_bytes()));
            mixed_.add(weigh(round, points), code_.values.read(emitter_, value_place + stage));
          });
        });
    // The sums will take the place of the operands.
    barrier();
  }

  void attend_with_care() {
    mixed_.clear();
    for (int line = 0; line < 2; ++line) {
      maxima_[line].set(-INFINITY);
      totals_[line].set(0.0F);
    }
    const Fragments::Share queries =
        code_.queries.share(emitter_, tile_.batch, tile_.first_row + tile_.warp_first_row(), {}, 1);
    const Fragments::Share values = code_.values.share(emitter_, tile_.batch, emitter_.size(0), {}, 1);
    ir::for_loop(emitter_.size(0), emitter_.size(code_.rounds()), emitter_.size(1), [&](Value round) {
      keep_loop_rolled();
      ir::for_loop(emitter_.size(0), emitter_.size(code_.depth_steps), emitter_.size(1), [&](Value step) {
        keep_loop_rolled();
        scores_.add_with_care(code_.queries.read(emitter_, queries, step, depth_),
                              code_.keys.read(emitter_, share_of_keys(round), step, depth_));
      });
      std::deque<NestPoint> points = points_of(round);
      mixed_.add_with_care(weigh(round, points), code_.values.read(emitter_, values, step_of(round), key_count_));
    });
  }

  /// Of the thread's scores in a round, by line and then key, with the loads of masks and biases under way.
  std::deque<NestPoint> points_of(Value round) const {
    std::deque<NestPoint> points;
    const int lanes = code_.score_form.lanes;
    for (int line = 0; line < 2; ++line) {
      for (int place = 0; place < kQuad * code_.key_squares; place += lanes) {
        std::vector<Value> indices = row_indices_[line];
        indices.push_back(ir::min(key_at(round, place), key_count_ - lanes));
        NestPoint& point =
            points.emplace_back(NestPoint::Context{emitter_, attention_.nest, plan_, code_.score_form}, indices);
        point.set(attention_.loaded_score, 0.0F);
        point.load_ahead();
      }
    }
    return points;
  }

  Value key_at(Value round, int place) const {
    return first_key(round) + first_of_quad(emitter_) + (place / kQuad * kSquareSide + place % kQuad);
  }

  /// Takes the round's scores, brings the sums so far to the new maxima, and gives the bits of the weights.
  Lines weigh(Value round, std::deque<NestPoint>& points) const {
    Lines weights;
    const int lanes = code_.score_form.lanes;
    auto point = points.begin();
    for (int line = 0; line < 2; ++line) {
      std::vector<Value> elements;
      for (int place = 0; place < kQuad * code_.key_squares; place += lanes, ++point) {
        point->set(attention_.loaded_score, ir::take_lanes(scores_.sums(line, place / kQuad), place % kQuad, lanes));
        const Value x = ir::select(key_at(round, place) < key_count_,
                                   ir::spread(point->value(attention_.exponent), lanes), -INFINITY);
        for (int lane = 0; lane < lanes; ++lane) elements.push_back(ir::take_lanes(x, lane, 1));
      }
      const Value exponents = ir::join_lanes(elements);
      const Value maximum = ir::max(fold_row(exponents, ir::max), maxima_[line].get());
      const Value change = exp(maxima_[line].get() - base_of(maximum));
      const Value own = exp(exponents - base_of(maximum));
      Value total = totals_[line].get() * change;
      for (int lane = 0; lane < own.lanes(); ++lane) total = total + ir::take_lanes(own, lane, 1);
      maxima_[line].set(maximum);
      totals_[line].set(total);
      mixed_.scale(line, change);
      weights.push_back(ir::reinterpret(own, DType::UInt32));
    }
    // A score that float16 took to minus infinity would leave no trace in the results.
    if (attention_.scores.is_narrow() && scores_.may_overflow()) score_probe_.set(score_probe_.get() + scores_.probe());
    scores_.clear();
    return weights;
  }

  /// A row's maximum and sum lie in the padding after its sums.
  Address statistics_at(Value slice, Value row) const {
    return tile_.sum_at(slice, row, tiling_.columns.lines()).aligned_to(2 * kWord);
  }

  Value join_slices(Value vector) const {
    std::vector<Value> statistics(tiling_.slices());
    Value maximum = -INFINITY;
    for (int slice = 0; slice < tiling_.slices(); ++slice) {
      statistics[slice] = ir::load(statistics_at(slice, tile_.row_of(vector)), DType::Float32, 2);
      maximum = ir::max(ir::take_lanes(statistics[slice], 0, 1), maximum);
    }
    Value sums = 0.0F;
    Value total = 0.0F;
    for (int slice = 0; slice < tiling_.slices(); ++slice) {
      const Value share =
          tiling_.slices() == 1 ? 1.0F : exp(ir::take_lanes(statistics[slice], 0, 1) - base_of(maximum));
      sums = ir::multiply_add(tile_.sums_of(slice, vector), share, sums);
      total = ir::multiply_add(ir::take_lanes(statistics[slice], 1, 1), share, total);
    }
    const Value mixed = sums * (1.0F / total);
    if (attention_.zeroed == Attention::Zeroed::None) return mixed;
    if (attention_.zeroed == Attention::Zeroed::EmptyRows) return ir::select(ir::equal(total, 0.0F), sums, mixed);
    return ir::select(total > 0.0F, mixed, ir::select(ir::is_nan(total), 0.0F, sums));
  }

  Emitter& emitter_;
  const AttentionCode& code_;
  const Attention& attention_ = code_.attention;
  const Tiling& tiling_ = code_.tiling;
  const LoopPasses plan_{attention_.nest};
  const TileResults tile_;
  const Value depth_ = emitter_.size(attention_.scores.depth);
  const Value key_count_ = emitter_.size(attention_.scores.columns);
  const WarpProducts scores_{attention_.scores, 1, code_.key_squares};
  const WarpProducts mixed_{attention_.mixing, 1, tiling_.columns.squares};
  const Variable score_probe_{ir::spread(0.0F, kQuad)};
  // By line. Each total is over the thread's own keys.
  std::vector<std::vector<Value>> row_indices_;
  std::vector<Variable> maxima_;
  std::vector<Variable> totals_;
};

class AttentionKernel final : public Kernel {
 public:
  AttentionKernel(Attention attention, std::span<const runtime::Buffer> buffers)
      : attention_(std::move(attention)), epilogue_(attention_.epilogue) {
    attention_.mixing.a.type = DType::Float32;
    record_uses(attention_.nest, buffers, *this);
    std::erase_if(reads, [&](const runtime::Use& use) {
      return use.buffer == attention_.nest.ops[attention_.loaded_score].buffer;
    });
    writes.clear();
    for (const Operand* const operand : {&attention_.scores.a, &attention_.scores.b, &attention_.mixing.b})
      reads.push_back({operand->batches.buffer});
    record_uses(attention_.epilogue, buffers, *this);
    typical_work = attention_.scores.typical_work() + attention_.mixing.typical_work();
    is_heavy = true;
  }

  Schedule schedule(const SizeValues& sizes, const Machine& machine) const override {
    // In cycles: a round's arithmetic, the bytes that arrive in one, and a block's start and end.
    const double round_cycles =
        300 + (attention_.scores.precision == Precision::Float32 ? 10.0 : 5.0) *
                  static_cast<double>(attention_.scores.depth.hint() + attention_.mixing.columns.hint());
    constexpr double kBytesPerCycle = 40;
    constexpr double kBlockCycles = 2500;
    AttentionCode code(attention_, sizes);
    const auto blocks = [&] {
      return sizes(attention_.scores.batches) * ceil_div(sizes(attention_.scores.rows), code.tiling.rows.lines());
    };
    std::pair<double, Tiling> best{INFINITY, {}};
    for (Tiling& tiling = code.tiling; tiling.rows.warps <= kBlockWarps; tiling.rows.warps *= 2) {
      const int64_t rounds = code.rounds()(sizes);
      tiling.stages = static_cast<int>(std::min({rounds, kMostStages, machine.shared_bytes(1) / code.round_bytes()}));
      const double round = std::max(round_cycles, static_cast<double>(code.round_bytes()) / kBytesPerCycle);
      const double cycles = static_cast<double>(ceil_div(blocks(), machine.multiprocessors)) *
                            (static_cast<double>(rounds) * round + kBlockCycles);
      if (tiling.stages >= std::min<int64_t>(rounds, 2) && cycles < best.first) best = {cycles, tiling};
    }
    code.tiling = best.second;
    return {.key = fmt::format("{} {}{}{} {} {}", code.tiling.key(), code.queries.key(), code.keys.key(),
                               code.values.key(), code.score_form.key(), code.result_form.key()),
            .emit = [this, code](Emitter& emitter) { AttentionGenerator(emitter, code, epilogue_).generate(); },
            .blocks = blocks(),
            .shared_bytes = std::max(code.tiling.sums_bytes(), code.tiling.stages * code.round_bytes()),
            .resident_blocks = 1,
            .greatest_index =
                sizes(attention_.scores.batches) * sizes(attention_.scores.rows) * attention_.mixing.columns.hint()};
  }

  double operations(const SizeValues& sizes) const override {
    return attention_.scores.operations(sizes) + attention_.mixing.operations(sizes);
  }
  std::string describe(const SizeValues& sizes) const override { return attention_.describe(sizes); }

 private:
  Attention attention_;
  Epilogue epilogue_;
};

}  // namespace

bool Attention::suits_one_kernel(const Machine& machine) const {
  // A block goes through all keys, which a few blocks are slow to do for many.
  constexpr int64_t kFewKeys = 1024;
  const int64_t widest = scores.is_narrow() && mixing.is_narrow() ? 128 : 64;
  const int64_t blocks = scores.batches.hint() * ceil_div(scores.rows.hint(), kSquareSide);
  return scores.depth.is_static() && mixing.columns.is_static() &&
         std::max(scores.depth.hint(), mixing.columns.hint()) <= widest &&
         (scores.columns.hint() <= kFewKeys || 2 * blocks >= machine.multiprocessors);
}

std::string Attention::describe(const SizeValues& sizes) const {
  return fmt::format("attention of {}, softmax, {}", scores.describe(sizes, {}), mixing.describe(sizes, epilogue));
}

std::unique_ptr<Kernel> make_attention_kernel(Attention attention, std::span<const runtime::Buffer> buffers) {
  return std::make_unique<AttentionKernel>(std::move(attention), buffers);
}

}  // namespace fusewright::native::gpu
