#include "engines/native/gpu/kernels/tile_sums.h"

#include <algorithm>
#include <cmath>

namespace fusewright::native::gpu {
namespace {

using ir::Variable;

/// Fragments in registers, from one round to the next.
class Held {
 public:
  explicit Held(const std::vector<Value>& lines) : lines_(lines.begin(), lines.end()) {}

  std::vector<Value> exchange(const std::vector<Value>& next) const {
    std::vector<Value> present = get();
    for (size_t line = 0; line < lines_.size(); ++line) lines_[line].set(next[line]);
    return present;
  }
  std::vector<Value> get() const {
    std::vector<Value> lines(lines_.size());
    std::ranges::transform(lines_, lines.begin(), &Variable::get);
    return lines;
  }

 private:
  std::vector<Variable> lines_;
};

/// The warps along the depth take turns at the steps of the block's part. Operands reach shared memory several rounds
/// ahead, and registers one round ahead. Loads straight into registers would not do: the assembler lets all of those
/// that outlast a turn of a loop share one scoreboard, so that waiting for the oldest waits for the newest.
class TileSummer {
 public:
  TileSummer(Emitter& emitter, const TiledCode& code, const TileResults& tile)
      : emitter_(emitter), code_(code), tile_(tile) {
    const int64_t step = step_depth(code.contraction.word_type());
    const Number per_part = parts_of(parts_of(code.contraction.depth, step), tiling_.parts);
    rounds_ = emitter.size(parts_of(per_part, tiling_.slices()));
    first_step_ = tile.part * emitter.size(per_part) + tile_.slice;
    end_ = ir::min((tile.part + 1) * emitter.size(times(per_part, step)), emitter.size(code.contraction.depth));
  }

  void generate() {
    const WarpProducts products(code_.contraction, tiling_.rows.squares, tiling_.columns.squares);
    sum(products);
    tile_.for_each_sums(products, [](Address place, Value sums) { ir::store(place, sums); });
    if (products.may_overflow()) ir::when(has_overflowed(products.probe()), [&] { sum_again(products); });
  }

 private:
  Value step_of(Value round) const { return first_step_ + round * tiling_.slices(); }
  Fragments::Share share_of_a(int sharers) const {
    return code_.a.share(emitter_, tile_.batch, tile_.first_row + tile_.warp_first_row(), tile_.warp_column, sharers);
  }
  Fragments::Share share_of_b(int sharers) const {
    return code_.b.share(emitter_, tile_.batch, tile_.first_column + tile_.warp_first_column(), tile_.warp_row,
                         sharers);
  }

  void sum(const WarpProducts& products) const {
    const Fragments::Share a_share = share_of_a(tiling_.columns.warps);
    const Fragments::Share b_share = share_of_b(tiling_.rows.warps);
    const Address slice = shared_memory() + tile_.slice * code_.slice_bytes();
    const Address a_place = slice + tile_.warp_row * code_.a.step_bytes();
    const Address b_place =
        slice + (tile_.warp_column * code_.b.step_bytes() + tiling_.rows.warps * code_.a.step_bytes());
    const auto fetch_a = [&](Value round, Value stage) {
      code_.a.fetch(emitter_, a_share, step_of(round), end_, a_place + stage);
    };
    const auto fetch_b = [&](Value round, Value stage) {
      code_.b.fetch(emitter_, b_share, step_of(round), end_, b_place + stage);
    };

    const int stages = tiling_.stages;
    const bool has_weights = code_.contraction.b.is_packed;
    for (int stage = 0; has_weights && stage < stages; ++stage)
      fetch_b(emitter_.size(stage), stage * code_.round_bytes());
    emitter_.wait_for_inputs();
    for (int stage = 0; stage < stages; ++stage) {
      fetch_a(emitter_.size(stage), stage * code_.round_bytes());
      if (!has_weights) fetch_b(emitter_.size(stage), stage * code_.round_bytes());
      end_copy_group();
    }
    wait_for_copies(stages - 1);
    barrier();
    const Held a(code_.a.read(emitter_, a_place));
    const Held b(code_.b.read(emitter_, b_place));

    const Variable stage(emitter_.size(0));  // In bytes.
    ir::for_loop(emitter_.size(0), rounds_ - 1, emitter_.size(1), [&](Value round) {
      keep_loop_rolled();
      wait_for_copies(stages - 2);
      barrier();
      const Value freed = stage.get();
      stage.set(ir::select(ir::equal(freed, (stages - 1) * code_.round_bytes()), 0, freed + code_.round_bytes()));
      const std::vector<Value> a_lines = a.exchange(code_.a.read(emitter_, a_place + stage.get()));
      const std::vector<Value> b_lines = b.exchange(code_.b.read(emitter_, b_place + stage.get()));
      if (!rounds_.known() || *rounds_.known() > stages) {
        fetch_a(round + stages, freed);
        fetch_b(round + stages, freed);
      }
      end_copy_group();
      products.add(a_lines, b_lines);
    });
    // The sums will take the place of the operands.
    wait_for_copies(0);
    barrier();
    products.add(a.get(), b.get());
  }

  void sum_again(const WarpProducts& products) const {
    const Fragments::Share a = share_of_a(1);
    const Fragments::Share b = share_of_b(1);
    products.clear();
    ir::for_loop(emitter_.size(0), rounds_, emitter_.size(1), [&](Value round) {
      keep_loop_rolled();
      products.add_with_care(code_.a.read(emitter_, a, step_of(round), end_),
                             code_.b.read(emitter_, b, step_of(round), end_));
    });
    // Finite sums stay, so that no result depends on its neighbours.
    tile_.for_each_sums(products, [](Address place, Value sums) {
      const Value before = ir::load(place, DType::Float32, kQuad);
      ir::store(place, ir::select(ir::intrinsic("fabs", {{before}}) < INFINITY, before, sums));
    });
  }

  Emitter& emitter_;
  const TiledCode& code_;
  const Tiling& tiling_ = code_.tiling;
  const TileResults& tile_;
  Value rounds_;
  Value first_step_;
  Value end_;  // Of the block's part of the depth.
};

}  // namespace

void sum_tile(Emitter& emitter, const TiledCode& code, const TileResults& tile) {
  TileSummer(emitter, code, tile).generate();
}

}  // namespace fusewright::native::gpu
