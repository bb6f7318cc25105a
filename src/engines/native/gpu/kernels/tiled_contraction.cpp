#include <algorithm>
#include <deque>

#include "engines/native/gpu/kernels/nest_point.h"
#include "engines/native/gpu/kernels/tile_sums.h"

namespace fusewright::native::gpu {
namespace {

/// Vectors of results that a thread finishes together, so that their loads are in flight at once.
constexpr int kResultsAtOnce = 4;
constexpr size_t kFewOps = 12;

/// Adds the slices of the depth that the warps have summed, and runs the epilogue along whole rows.
class TileGenerator {
 public:
  TileGenerator(const TiledCode& code, Emitter& emitter) : code_(code), emitter_(emitter) {
    // Neighbouring blocks share their part of the larger operand.
    const bool rows_first = code.counts.rows.hint() <= code.counts.columns.hint();
    const Number row_tiles = parts_of(code.counts.rows, tiling_.rows.lines());
    const Number column_tiles = parts_of(code.counts.columns, tiling_.columns.lines());
    const std::vector<Value> tile = emitter.digits(
        block_.quotient, std::array<Number, 3>{code.counts.batches, rows_first ? column_tiles : row_tiles,
                                               rows_first ? row_tiles : column_tiles});
    batch_ = code.counts.batches == 1 ? emitter.size(0) : tile[0];
    first_row_ = tile[rows_first ? 2 : 1] * tiling_.rows.lines();
    first_column_ = tile[rows_first ? 1 : 2] * tiling_.columns.lines();
  }

  void generate() {
    sum_tile(emitter_, code_, {batch_, first_row_, first_column_, block_.remainder});
    emitter_.near_end();
    const int lanes = code_.form.lanes;
    if (tiling_.parts == 1) {
      finish([&](Value vector) { return sum_of_slices(vector); }, [] { barrier(); });
      return;
    }
    const auto partial = [&](Value part, Value vector) {
      const Value word = (block_.quotient * tiling_.parts + part) * tiling_.tile_words() + vector * lanes;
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

  int vectors() const { return tiling_.tile_words() / code_.form.lanes; }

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
        Emitter::element(shared_memory(), line * tiling_.pitch() + across * code_.form.lanes, DType::Float32);
    Value sum;
    for (int slice = 0; slice < tiling_.slices(); ++slice) {
      const Value part = ir::load((first + slice * kWord * tiling_.slice_words()).aligned_to(code_.form.lanes * kWord),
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
      keep_loop_rolled();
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
    const DType word_type = contraction_.word_type();
    const Adjacency a = find_adjacency(contraction_.a, sizes);
    const Adjacency b = find_adjacency(contraction_.b, sizes);
    const auto side = [&](const Operand& operand, Dim lines, Adjacency adjacency) {
      return TilingProblem::Side{sizes(lines), Fragments(operand, word_type, adjacency, 1).step_bytes(),
                                 operand.is_packed || adjacency == Adjacency::Quads};
    };
    const TilingProblem problem{sizes(counts_.batches), side(contraction_.a, counts_.rows, a),
                                side(contraction_.b, counts_.columns, b),
                                ceil_div(sizes(counts_.depth), int64_t{kSquareSide} * squares_per_step(word_type)),
                                contraction_.precision == Precision::Float32};
    const Tiling tiling = choose_tiling(problem, machine);
    const TiledCode code{contraction_,
                         epilogue_,
                         counts_,
                         tiling,
                         NestForm(epilogue_.nest(), sizes, problem.columns.lines, kQuad),
                         {contraction_.a, word_type, a, tiling.rows.squares},
                         {contraction_.b, word_type, b, tiling.columns.squares}};
    const int64_t tiles = problem.batches * ceil_div(problem.rows.lines, tiling.rows.lines()) *
                          ceil_div(problem.columns.lines, tiling.columns.lines());
    return {
        .key = fmt::format("{} {}{} {}", tiling.key(), static_cast<int>(a), static_cast<int>(b), code.form.key()),
        .emit = [code](Emitter& emitter) { TileGenerator(code, emitter).generate(); },
        .blocks = tiles * tiling.parts,
        .shared_bytes = std::max(tiling.sums_bytes(), tiling.stages * code.round_bytes()),
        .scratch_bytes = tiling.parts == 1 ? 0 : tiles * tiling.parts * tiling.tile_words() * kWord,
        .counters = tiling.parts == 1 ? 0 : tiles,
        .resident_blocks = tiling.resident_blocks,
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
