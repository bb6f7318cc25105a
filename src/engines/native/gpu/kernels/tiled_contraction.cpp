#include <algorithm>
#include <mutex>

#include "engines/native/gpu/kernels/tile_sums.h"

namespace fusewright::native::gpu {
namespace {

/// Adds the slices of the depth that the warps have summed, and then the parts, in an order that is always the same.
void generate(Emitter& emitter, const TiledCode& code) {
  const Tiling& tiling = code.tiling;
  const TileResults tile(emitter, code.contraction, tiling, code.epilogue, code.form);
  sum_tile(emitter, code, tile);
  const auto sum_of = [](int count, const std::function<Value(int)>& term) {
    Value sum = term(0);
    for (int index = 1; index < count; ++index) sum = sum + term(index);
    return sum;
  };
  const auto sum_of_slices = [&](Value vector) {
    return sum_of(tiling.slices(), [&](int slice) { return tile.sums_of(slice, vector); });
  };
  if (tiling.parts == 1) {
    tile.finish(sum_of_slices, barrier);
    return;
  }

  const int lanes = code.form.lanes;
  const auto partial = [&](Value part, Value vector) {
    const Value word = (tile.number * tiling.parts + part) * tiling.tile_words() + vector * lanes;
    return Emitter::element(emitter.scratch(), word, DType::Float32).aligned_to(lanes * kWord);
  };
  const auto sum_of_parts = [&](Value vector) {
    return sum_of(tiling.parts, [&](int part) { return ir::load(partial(part, vector), DType::Float32, lanes); });
  };
  barrier();
  tile.for_each_vector([&](Value vector) { ir::store(partial(tile.part, vector), sum_of_slices(vector)); });
  ir::when(is_last_block(emitter.counter(tile.number), tiling.parts), [&] { tile.finish(sum_of_parts, [] {}); });
}

class TiledKernel final : public Kernel {
 public:
  TiledKernel(Contraction contraction, LoopNest epilogue, std::span<const runtime::Buffer> buffers)
      : contraction_(std::move(contraction)), epilogue_(std::move(epilogue)) {
    contraction_.record_uses(epilogue_.nest(), buffers, *this);
    typical_work = contraction_.typical_work();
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
    const TilingProblem problem{sizes(contraction_.batches), side(contraction_.a, contraction_.rows, a),
                                side(contraction_.b, contraction_.columns, b),
                                ceil_div(sizes(contraction_.depth), step_depth(word_type)),
                                contraction_.precision == Precision::Float32};
    const Tiling tiling = tiling_for(problem, machine);
    const TiledCode code{contraction_,
                         epilogue_,
                         tiling,
                         NestForm(epilogue_.nest(), sizes, problem.columns.lines, kQuad),
                         {contraction_.a, word_type, a, tiling.rows.squares},
                         {contraction_.b, word_type, b, tiling.columns.squares}};
    const int64_t tiles = count_tiles(problem, tiling);
    return {.key = fmt::format("{} {}{} {}", tiling.key(), code.a.key(), code.b.key(), code.form.key()),
            .emit = [code](Emitter& emitter) { generate(emitter, code); },
            .blocks = tiles * tiling.parts,
            .shared_bytes = std::max(tiling.sums_bytes(), tiling.stages * code.round_bytes()),
            .scratch_bytes = tiling.parts == 1 ? 0 : tiles * tiling.parts * tiling.tile_words() * kWord,
            .counters = tiling.parts == 1 ? 0 : tiles,
            .resident_blocks = tiling.resident_blocks,
            .greatest_index =
                std::max(problem.batches * problem.rows.lines * problem.columns.lines, sizes(contraction_.depth))};
  }

  double operations(const SizeValues& sizes) const override { return contraction_.operations(sizes); }
  std::string describe(const SizeValues& sizes) const override {
    return contraction_.describe(sizes, epilogue_.nest());
  }
  const LoopNest* nest() const override { return matmul() != nullptr ? &epilogue_.nest() : nullptr; }
  const Contraction* matmul() const override { return contraction_.batches_are_groups ? nullptr : &contraction_; }

 private:
  /// Most layers keep their sizes when others change, as in each step of decoding. A kernel's machine never changes.
  Tiling tiling_for(const TilingProblem& problem, const Machine& machine) const {
    const std::scoped_lock lock(mutex_);
    if (!last_ || last_->first != problem) last_.emplace(problem, choose_tiling(problem, machine));
    return last_->second;
  }

  Contraction contraction_;
  Epilogue epilogue_;
  mutable std::mutex mutex_;
  mutable std::optional<std::pair<TilingProblem, Tiling>> last_;
};

}  // namespace

std::unique_ptr<Kernel> make_contraction_kernel(Contraction contraction, LoopNest epilogue,
                                                std::span<const runtime::Buffer> buffers) {
  return std::make_unique<TiledKernel>(std::move(contraction), std::move(epilogue), buffers);
}

}  // namespace fusewright::native::gpu
