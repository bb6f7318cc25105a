#include <algorithm>
#include <cmath>
#include <deque>

#include "engines/native/gpu/kernels/nest_point.h"
#include "engines/native/gpu/kernels/tiling.h"
#include "engines/native/gpu/kernels/warp_products.h"

namespace fusewright::native::gpu {
namespace {

using ir::Variable;

/// Added to each row of sums in shared memory, so that the rows that a warp stores at once meet different banks.
constexpr int kRowPadding = 8;
/// Vectors of results that a thread finishes together, so that their loads are in flight at once.
constexpr int kResultsAtOnce = 4;
constexpr size_t kFewOps = 12;

/// A contraction's counts, made while its variant can still take new sizes.
struct Counts {
  Dim batches;
  Dim rows;
  Dim columns;
  Dim depth;
};

/// All that the code is made from.
struct TiledCode {
  const Contraction& contraction;
  const Epilogue& epilogue;
  Counts counts;
  Tiling tiling;
  NestForm form;
  FragmentReader::Form a;
  FragmentReader::Form b;
  /// Whether neighbouring blocks share columns, which suits a B that is the larger operand.
  bool rows_first;

  Number steps() const {
    return parts_of(counts.depth, int64_t{kSquareSide} * squares_per_step(contraction.word_type()));
  }
  int pitch() const { return tiling.columns.lines() + kRowPadding; }
  int slice_words() const { return tiling.rows.lines() * pitch(); }
  int tile_words() const { return tiling.rows.lines() * tiling.columns.lines(); }
};

/// Each warp sums its share in registers, with no barrier on the way, and leaves it in shared memory. The block then
/// adds the slices of the depth, and runs the epilogue along whole rows.
class TileGenerator {
 public:
  TileGenerator(const TiledCode& code, Emitter& emitter) : code_(code), emitter_(emitter) {
    const Number row_tiles = parts_of(code.counts.rows, tiling_.rows.lines());
    const Number column_tiles = parts_of(code.counts.columns, tiling_.columns.lines());
    const std::vector<Value> tile = emitter.digits(
        block_.quotient, std::array<Number, 3>{code.counts.batches, code.rows_first ? column_tiles : row_tiles,
                                               code.rows_first ? row_tiles : column_tiles});
    batch_ = code.counts.batches == 1 ? emitter.size(0) : tile[0];
    first_row_ = tile[code.rows_first ? 2 : 1] * tiling_.rows.lines();
    first_column_ = tile[code.rows_first ? 1 : 2] * tiling_.columns.lines();
  }

  void generate() {
    multiply();
    emitter_.near_end();
    const int lanes = code_.form.lanes;
    if (tiling_.parts == 1) {
      finish([&](Value vector) { return sum_of_slices(vector); }, [] { barrier(); });
      return;
    }
    const auto partial = [&](Value part, Value vector) {
      const Value word = (block_.quotient * tiling_.parts + part) * code_.tile_words() + vector * lanes;
      return Emitter::element(emitter_.scratch(), word, DType::Float32).aligned_to(lanes * kWord);
    };
    barrier();
    ir::for_loop(emitter_.thread(), emitter_.size(vectors()), emitter_.size(kBlockThreads), [&](Value vector) {
      ir::when(place_of(vector).is_inside,
               [&] { ir::store(partial(block_.remainder, vector), sum_of_slices(vector)); });
    });
    const auto sum_of_parts = [&](Value vector) {
      Value sum = ir::load(partial(0, vector), DType::Float32, lanes);
      for (int part = 1; part < tiling_.parts; ++part)
        sum = sum + ir::load(partial(part, vector), DType::Float32, lanes);
      return sum;
    };
    ir::when(is_last_block(emitter_.counter(block_.quotient), tiling_.parts), [&] { finish(sum_of_parts, [] {}); });
  }

 private:
  /// For a vector of the tile that lies beyond the results, the nearest that does not.
  struct Place {
    Value vector;
    Value row;
    Value column;
    Value is_inside;
  };

  int vectors() const { return code_.tile_words() / code_.form.lanes; }

  static std::vector<Variable> hold(const std::vector<Value>& fragments) {
    return {fragments.begin(), fragments.end()};
  }
  static std::vector<Value> held(const std::vector<Variable>& variables) {
    std::vector<Value> fragments(variables.size());
    std::ranges::transform(variables, fragments.begin(), &Variable::get);
    return fragments;
  }
  static void replace(const std::vector<Variable>& variables, const std::vector<Value>& fragments) {
    for (size_t line = 0; line < variables.size(); ++line) variables[line].set(fragments[line]);
  }

  void multiply() {
    const Contraction& contraction = code_.contraction;
    const std::vector<Value> warp = emitter_.digits(
        emitter_.thread() >> 5, std::array<Number, 3>{tiling_.slices(), tiling_.rows.warps, tiling_.columns.warps});
    const Value row = warp[1] * (kSquareSide * tiling_.rows.squares);
    const Value column = warp[2] * (kSquareSide * tiling_.columns.squares);
    const FragmentReader a(emitter_, contraction.a, contraction.word_type(), code_.a, batch_, first_row_ + row);
    const FragmentReader b(emitter_, contraction.b, contraction.word_type(), code_.b, batch_, first_column_ + column);

    // The warps along the depth take turns at the steps of the block's part.
    const int stride = tiling_.slices();
    const Value steps = emitter_.size(code_.steps());
    const Value per_part = emitter_.size(parts_of(code_.steps(), tiling_.parts));
    const Value begin = block_.remainder * per_part + (stride == 1 ? emitter_.size(0) : warp[0]);
    const Value has_work = (first_row_ + row < emitter_.size(code_.counts.rows)) &
                           (first_column_ + column < emitter_.size(code_.counts.columns));
    const Value end = ir::select(has_work, ir::min((block_.remainder + 1) * per_part, steps), 0);
    const auto within = [&](Value step) { return ir::min(step, steps - 1); };

    std::vector<std::vector<Variable>> a_stages;
    std::vector<std::vector<Variable>> b_stages;
    if (!contraction.b.is_packed) emitter_.wait_for_inputs();
    for (int stage = 0; stage < tiling_.stages; ++stage)
      b_stages.push_back(hold(b.read(within(begin + stage * stride))));
    if (contraction.b.is_packed) emitter_.wait_for_inputs();
    for (int stage = 0; stage < tiling_.stages; ++stage)
      a_stages.push_back(hold(a.read(within(begin + stage * stride))));

    const WarpProducts products(contraction, tiling_.rows.squares, tiling_.columns.squares);
    const int round = tiling_.stages * stride;
    const auto add = [&](int stage, Value step) {
      ir::when(step < end, [&] { products.add(held(a_stages[stage]), held(b_stages[stage])); });
    };
    const std::optional<int64_t> known_steps = parts_of(code_.steps(), tiling_.parts).known();
    if (known_steps && *known_steps <= round) {
      for (int stage = 0; stage < tiling_.stages; ++stage) add(stage, begin + stage * stride);
    } else {
      ir::for_loop(begin, end, emitter_.size(round), [&](Value first) {
        for (int stage = 0; stage < tiling_.stages; ++stage) {
          const Value step = first + stage * stride;
          add(stage, step);
          ir::when(step + round < end, [&] {
            replace(a_stages[stage], a.read(step + round));
            replace(b_stages[stage], b.read(step + round));
          });
        }
      });
    }

    const Value lane = emitter_.thread() & (kWarpThreads - 1);
    const Address own = Emitter::element(
        shared_memory(),
        warp[0] * code_.slice_words() + (row + (lane >> 2) * 2) * code_.pitch() + column + (lane & 3) * kQuad,
        DType::Float32);
    const auto for_each_sums = [&](const std::function<void(Address, Value)>& visit) {
      for (int line = 0; line < 2 * tiling_.rows.squares; ++line) {
        for (int square = 0; square < tiling_.columns.squares; ++square) {
          const int word = (line / 2 * kSquareSide + line % 2) * code_.pitch() + square * kSquareSide;
          visit((own + word * kWord).aligned_to(kVectorBytes), products.sums(line, square));
        }
      }
    };
    for_each_sums([](Address place, Value sums) { ir::store(place, sums); });
    if (!products.may_overflow()) return;
    ir::when(products.has_overflowed(), [&] {
      products.clear();
      ir::for_loop(begin, end, emitter_.size(stride),
                   [&](Value step) { products.add_with_care(a.read(step), b.read(step)); });
      // Finite sums stay, so that no result depends on its neighbours.
      for_each_sums([](Address place, Value sums) {
        const Value before = ir::load(place, DType::Float32, kQuad);
        ir::store(place, ir::select(ir::intrinsic("fabs", {{before}}) < INFINITY, before, sums));
      });
    });
  }

  Emitter::Division within_tile(Value vector) {
    return emitter_.divide(vector, tiling_.columns.lines() / code_.form.lanes);
  }

  Place place_of(Value vector) {
    const auto [line, across] = within_tile(vector);
    const Value rows = emitter_.size(code_.counts.rows);
    const Value columns = emitter_.size(code_.counts.columns);
    const Value row = first_row_ + line;
    const Value column = first_column_ + across * code_.form.lanes;
    Place place{
        {}, ir::min(row, rows - 1), ir::min(column, columns - code_.form.lanes), (row < rows) & (column < columns)};
    place.vector =
        emitter_
            .divide((place.row - first_row_) * tiling_.columns.lines() + place.column - first_column_, code_.form.lanes)
            .quotient;
    if (code_.contraction.batches_are_groups) {
      place.column = place.column + batch_ * columns;
    } else {
      place.row = place.row + batch_ * rows;
    }
    return place;
  }

  Value sum_of_slices(Value vector) {
    const auto [line, across] = within_tile(vector);
    const Address first =
        Emitter::element(shared_memory(), line * code_.pitch() + across * code_.form.lanes, DType::Float32);
    Value sum;
    for (int slice = 0; slice < tiling_.slices(); ++slice) {
      const Value part = ir::load((first + slice * kWord * code_.slice_words()).aligned_to(code_.form.lanes * kWord),
                                  DType::Float32, code_.form.lanes);
      sum = sum ? sum + part : part;
    }
    return sum;
  }

  /// Runs the epilogue on the tile. `wait` makes the results ready, and the first loads need not wait for it.
  void finish(const std::function<Value(Value vector)>& results, const std::function<void()>& wait) {
    const int turns = static_cast<int>(ceil_div(vectors(), kBlockThreads));
    int at_once = std::min(turns, code_.epilogue.nest().ops.size() <= kFewOps && tiling_.parts <= kResultsAtOnce
                                      ? kResultsAtOnce
                                      : kResultsAtOnce / 2);
    while (turns % at_once != 0) --at_once;
    if (turns > at_once) wait();
    ir::for_loop(emitter_.size(0), emitter_.size(turns), emitter_.size(at_once), [&](Value first) {
      std::deque<NestPoint> points;
      std::vector<std::pair<Value, Value>> places;
      for (int turn = 0; turn < at_once; ++turn) {
        const Value wanted = (first + turn) * kBlockThreads + emitter_.thread();
        const Place place = place_of(ir::min(wanted, vectors() - 1));
        places.emplace_back(place.vector, place.is_inside & (wanted < vectors()));
        points.push_back(code_.epilogue.at(emitter_, code_.form, place.row, place.column));
        points.back().load_ahead();
      }
      if (turns == at_once) wait();
      for (int turn = 0; turn < at_once; ++turn) code_.epilogue.prepare(points[turn], results(places[turn].first));
      for (int turn = 0; turn < at_once; ++turn) code_.epilogue.store(points[turn], places[turn].second);
    });
  }

  const TiledCode& code_;
  Emitter& emitter_;
  const Tiling& tiling_ = code_.tiling;
  const Emitter::Division block_ = emitter_.divide(emitter_.block(), tiling_.parts);
  Value batch_;
  Value first_row_;
  Value first_column_;
};

class TiledKernel final : public Kernel {
 public:
  TiledKernel(Contraction contraction, LoopNest epilogue, std::span<const runtime::Buffer> buffers)
      : contraction_(std::move(contraction)),
        epilogue_(std::move(epilogue)),
        counts_{contraction_.batches(), contraction_.rows(), contraction_.columns(), contraction_.depth()} {
    contraction_.record_uses(epilogue_.nest(), buffers, *this);
    typical_work = 2 * static_cast<double>(counts_.batches.hint() * round_up(counts_.rows.hint(), kSquareSide)) *
                   static_cast<double>(counts_.columns.hint() * counts_.depth.hint());
    is_heavy = true;
    if (contraction_.b.is_packed) weights = contraction_.b.batches.buffer;
  }

  Schedule schedule(const SizeValues& sizes, const Machine& machine) const override {
    const int quads = squares_per_step(contraction_.word_type());
    const auto side = [&](const Operand& operand, Dim lines, Adjacency adjacency) {
      const int registers = 2 * quads * static_cast<int>(size_of(operand.type));
      if (operand.is_packed) return TilingProblem::Side{sizes(lines), registers, 8};
      return TilingProblem::Side{sizes(lines), registers, (adjacency == Adjacency::None ? 64 : 16) * quads};
    };
    const Adjacency a = find_adjacency(contraction_.a, sizes);
    const Adjacency b = find_adjacency(contraction_.b, sizes);
    const int64_t step = int64_t{kSquareSide} * quads;
    const TilingProblem problem{sizes(counts_.batches), side(contraction_.a, counts_.rows, a),
                                side(contraction_.b, counts_.columns, b), ceil_div(sizes(counts_.depth), step),
                                contraction_.precision == Precision::Float32};
    const Tiling tiling = choose_tiling(problem, machine);
    const bool is_ragged = !counts_.depth.is_static() || counts_.depth.hint() % step != 0;
    const TiledCode code{contraction_,
                         epilogue_,
                         counts_,
                         tiling,
                         NestForm(epilogue_.nest(), sizes, problem.columns.lines, kQuad),
                         {a, tiling.rows.squares, is_ragged},
                         {b, tiling.columns.squares, is_ragged},
                         counts_.rows.hint() <= counts_.columns.hint()};
    const int64_t tiles = problem.batches * ceil_div(problem.rows.lines, tiling.rows.lines()) *
                          ceil_div(problem.columns.lines, tiling.columns.lines());
    return {
        .key = fmt::format("{} {}{} {}", tiling.key(), static_cast<int>(a), static_cast<int>(b), code.form.key()),
        .emit = [code](Emitter& emitter) { TileGenerator(code, emitter).generate(); },
        .blocks = tiles * tiling.parts,
        .shared_bytes = tiling.slices() * kWord * code.slice_words(),
        .scratch_bytes = tiling.parts == 1 ? 0 : tiles * tiling.parts * code.tile_words() * kWord,
        .counters = tiling.parts == 1 ? 0 : tiles,
        .resident_blocks = tiling.resident_blocks(),
        .greatest_index = std::max(problem.batches * problem.rows.lines * problem.columns.lines, sizes(counts_.depth))};
  }

  double operations(const SizeValues& sizes) const override { return contraction_.operations(sizes); }
  std::string describe(const SizeValues& sizes) const override {
    return contraction_.describe(sizes, epilogue_.nest());
  }

 private:
  Contraction contraction_;
  Epilogue epilogue_;
  Counts counts_;
};

}  // namespace

std::unique_ptr<Kernel> make_contraction_kernel(Contraction contraction, LoopNest epilogue,
                                                std::span<const runtime::Buffer> buffers) {
  return std::make_unique<TiledKernel>(std::move(contraction), std::move(epilogue), buffers);
}

}  // namespace fusewright::native::gpu
