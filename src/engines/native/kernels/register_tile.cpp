#include "engines/native/kernels/register_tile.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstddef>

#include "base/knob.h"
#include "base/numbers.h"
#include "engines/native/codegen/ir.h"
#include "engines/native/kernels/paired_products.h"

namespace fusewright::native {
namespace {

using ir::Address;
using ir::Value;
using ir::Variable;

constexpr int64_t kWord = 4;
/// The tile issues one prefetch for this many bytes of B.
const int64_t kBytesPerPrefetch = knob("PFB", 128);

/// The arithmetic of a tile. Narrower types differ only here: their words hold two or four elements.
struct DotStep {
  DType word;
  DType sum;
  Value (*step)(Value a, Value b, Value sum);
};
constexpr DotStep kFloat32Step{DType::Float32, DType::Float32, ir::multiply_add};

class TileGenerator {
 public:
  TileGenerator(DotStep dot, int rows, int vectors) : dot_(dot), rows_(rows), vectors_(vectors) {
    const Address table = ir::address_argument(offsetof(TileArguments, a_rows));
    for (int row = 0; row < rows; ++row) a_rows_.push_back(ir::load_address(table + row * int64_t{sizeof(void*)}));
    for (int sum = 0; sum < rows * vectors; ++sum) {
      sums_.push_back(
          {Variable(ir::spread(ir::constant(dot.sum, 0), lanes_)), sum / vectors, sum % vectors * kWord * lanes_});
    }
  }

  void generate_plain() {
    prefetch_c();
    ir::for_loop(0, ir::argument(offsetof(TileArguments, run_count)), 1, [&](Value run) {
      const Value begin = ir::load(run_offsets_ + run * 8, DType::Int64);
      plain_run(begin, begin + run_length_ * kWord);
    });
    locate_c();
    ir::when(accumulates(), [&] {
      for (const TileSum& sum : sums_) sum.value.set(sum.value.get() + ir::load(in_c(sum), dot_.sum, lanes_));
    });
    finish();
  }

  void generate_paired() {
    prefetch_c();
    const auto row_term = [&](int row, int term) {
      return ir::load_spread(a_rows_[row] + ir::argument(offsetof(TileArguments, row_terms)) + term * kWord, dot_.sum);
    };
    const auto column_terms = [&](int term) {
      return load_vectors(ir::address_argument(offsetof(TileArguments, column_terms)) + term * step_bytes());
    };
    const std::vector<Value> corrections = column_terms(0);
    for (int row = 0; row < rows_; ++row) {
      const Value correction = row_term(row, 0);
      for (int vector = 0; vector < vectors_; ++vector) sum(row, vector).set(correction + corrections[vector]);
    }

    const Value begin = ir::load(run_offsets_, DType::Int64);
    const Value paired_end = begin + ir::argument(offsetof(TileArguments, paired_length)) * kWord;
    ir::for_loop(begin, paired_end, kPairedChunk * kWord, [&](Value chunk) {
      ir::for_loop(chunk, chunk + kPairedThird * kWord, kWord, [&](Value position) { paired_step(position); });
    });
    plain_run(paired_end, begin + run_length_ * kWord);

    locate_c();
    const std::vector<Value> column_scales = column_terms(1);
    const auto rescale = [&](bool accumulate) {
      for (int row = 0; row < rows_; ++row) {
        const Value row_scale = row_term(row, 1);
        for (int vector = 0; vector < vectors_; ++vector) {
          const TileSum& sum = sums_[row * vectors_ + vector];
          const Value scale = row_scale * column_scales[vector];
          sum.value.set(accumulate ? ir::multiply_add(sum.value.get(), scale, ir::load(in_c(sum), dot_.sum, lanes_))
                                   : sum.value.get() * scale);
        }
      }
    };
    ir::choose(accumulates(), [&] { rescale(true); }, [&] { rescale(false); });
    finish();
  }

 private:
  int64_t step_bytes() const { return kWord * vectors_ * lanes_; }
  const Variable& sum(int row, int vector) const { return sums_[row * vectors_ + vector].value; }

  std::vector<Value> load_vectors(Address start) const {
    std::vector<Value> vectors(vectors_);
    for (int vector = 0; vector < vectors_; ++vector) {
      vectors[vector] = ir::load(start + kWord * vector * lanes_, dot_.word, lanes_);
    }
    return vectors;
  }

  /// B's vectors for step `index` of those that will be consumed together, with the prefetches that fall due.
  std::vector<Value> load_b(int64_t index) const {
    for (int64_t due = index * step_bytes() / kBytesPerPrefetch; due < (index + 1) * step_bytes() / kBytesPerPrefetch;
         ++due) {
      ir::prefetch(prefetch_ + prefetch_offset_.get(), ir::CacheLevel::Second);
      prefetch_offset_.set(prefetch_offset_.get() + prefetch_step_);
    }
    return load_vectors(b_ + b_offset_.get() + index * step_bytes());
  }

  void consume_b(int64_t steps) const { b_offset_.set(b_offset_.get() + steps * step_bytes()); }

  void plain_run(Value begin, Value end) const {
    const int64_t unroll = step_bytes() > 128 ? 2 : 4;
    const Value middle = end - ((end - begin) & (unroll * kWord - 1));
    ir::for_loop(begin, middle, unroll * kWord, [&](Value position) { plain_steps(position, unroll); });
    ir::for_loop(middle, end, kWord, [&](Value position) { plain_steps(position, 1); });
  }

  void plain_steps(Value position, int64_t count) const {
    for (int64_t step = 0; step < count; ++step) {
      const std::vector<Value> b = load_b(step);
      for (int row = 0; row < rows_; ++row) {
        const Value a = ir::load_spread(a_rows_[row] + position + step * kWord, dot_.word);
        for (int vector = 0; vector < vectors_; ++vector) {
          sum(row, vector).set(dot_.step(a, b[vector], sum(row, vector).get()));
        }
      }
    }
    consume_b(count);
  }

  /// Three products from two multiply-adds and two additions.
  void paired_step(Value position) const {
    const std::array b{load_b(0), load_b(1), load_b(2)};
    for (int row = 0; row < rows_; ++row) {
      const auto third = [&](int64_t index) {
        return ir::load_spread(a_rows_[row] + position + index * kPairedThird * kWord, dot_.word);
      };
      const std::array a{third(0), third(1), third(2)};
      for (int vector = 0; vector < vectors_; ++vector) {
        const Value single = ir::multiply_add(a[2], b[2][vector], sum(row, vector).get());
        sum(row, vector).set(ir::multiply_add(a[0] + b[1][vector], a[1] + b[0][vector], single));
      }
    }
    consume_b(3);
  }

  /// Otherwise the tile's end would wait for its addends, and stores that miss would hold up the next tile.
  void prefetch_c() {
    const auto prefetch_tile = [&](Address start, Value pitch) {
      for (int row = 0; row < rows_; ++row) {
        for (int64_t line = 0; line < step_bytes(); line += kCacheLine)
          ir::prefetch(start + row * pitch + line, ir::CacheLevel::First);
      }
    };
    locate_c();
    prefetch_tile(c_, c_pitch_);
    for_each_addend(finish_,
                    [&](Address start, Value pitch) { ir::when(pitch > 0, [&] { prefetch_tile(start, pitch); }); });
  }

  /// Done again after the loops, which need every register.
  void locate_c() {
    c_ = ir::address_argument(offsetof(TileArguments, c));
    c_pitch_ = ir::argument(offsetof(TileArguments, c_pitch));
  }
  static Value accumulates() { return ir::argument(offsetof(TileArguments, accumulate)) > 0; }
  Address in_c(const TileSum& sum) const { return c_ + sum.row * c_pitch_ + sum.column_bytes; }

  void finish() const {
    generate_simple_epilogue(finish_, sums_);
    for (const TileSum& sum : sums_) ir::store(in_c(sum), sum.value.get());
  }

  DotStep dot_;
  int rows_;
  int vectors_;
  int lanes_ = ir::target().lanes;
  Address run_offsets_ = ir::address_argument(offsetof(TileArguments, run_offsets));
  Value run_length_ = ir::argument(offsetof(TileArguments, run_length));
  Address b_ = ir::address_argument(offsetof(TileArguments, b));
  Address prefetch_ = ir::address_argument(offsetof(TileArguments, prefetch));
  Value prefetch_step_ = ir::argument(offsetof(TileArguments, prefetch_step));
  Variable b_offset_{0};
  Variable prefetch_offset_{0};
  std::vector<Address> a_rows_;
  std::vector<TileSum> sums_;
  Address finish_ = ir::arguments() + int64_t{offsetof(TileArguments, finish)};
  Address c_;
  Value c_pitch_;
};

}  // namespace

int max_tile_rows(const Target& target, int vectors) {
  return std::min(kMaxTileRows, (target.registers - vectors - 1) / vectors);
}

int64_t prefetch_step(int64_t wanted, int64_t read) { return ceil_div(kBytesPerPrefetch * wanted, read); }

Routine request_register_tile(CodeLibrary& code, Products products, int rows, int vectors) {
  const bool paired = products == Products::Paired;
  return code.request(fmt::format("{} tile {}x{}", paired ? "paired" : "plain", rows, vectors), [=] {
    TileGenerator generator(kFloat32Step, rows, vectors);
    paired ? generator.generate_paired() : generator.generate_plain();
  });
}

}  // namespace fusewright::native
