#include "engines/native/kernels/register_tile.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstddef>

#include "base/numbers.h"
#include "engines/native/kernels/grouped_weights.h"

namespace fusewright::native {
namespace {

using ir::Address;
using ir::Value;
using ir::Variable;

constexpr int64_t kStreamingDistance = 6 << 10;

class TileGenerator {
 public:
  TileGenerator(Products products, int rows, int vectors, Prefetch prefetch, int chains)
      : products_(products), rows_(rows), vectors_(vectors), chains_(chains), prefetches_(prefetch) {
    const Address table = ir::address_argument(offsetof(TileArguments, a_rows));
    for (int row = 0; row < rows; ++row) a_rows_.push_back(ir::load_address(table + row * int64_t{sizeof(void*)}));
    for (int sum = 0; sum < chains * rows * vectors; ++sum)
      sums_.emplace_back(ir::spread(ir::constant(products.sum_type(), 0), lanes_));
    for (int sum = 0; sum < rows * vectors; ++sum) {
      results_.push_back({Variable(ir::spread(ir::constant(result_type(), 0), lanes_)), sum / vectors,
                          sum % vectors * kWord * lanes_});
    }
  }

  void generate() {
    // Sums of codes go to scratch or to a chain's band, which are in cache.
    if (!products_.of_codes) prefetch_c();
    products_.is_scaled() ? sum_scaled() : sum_plain();
    for (size_t index = results_.size(); index < sums_.size(); ++index) {
      const Variable& first = sums_[index % results_.size()];
      first.set(first.get() + sums_[index].get());
    }
    locate_c();
    ir::choose(
        ir::argument(offsetof(TileArguments, accumulate)) > 0, [&] { take_results(true); },
        [&] { take_results(false); });
    if (!products_.of_codes) generate_simple_epilogue(finish_, results_);
    for (const TileSum& result : results_) ir::store(in_c(result), result.value.get());
  }

 private:
  /// The bytes of B that one step reads.
  int64_t step_bytes() const {
    return (products_.is_grouped() ? kWord : products_.weight_bytes(1)) * vectors_ * lanes_;
  }
  DType result_type() const { return products_.of_codes ? DType::Int32 : DType::Float32; }
  const Variable& sum(int row, int vector, int64_t chain = 0) const {
    return sums_[(chain * rows_ + row) * vectors_ + vector];
  }

  /// Term 0 is the correction and term 1 the scale.
  Value row_term(int row, int term, DType type) const {
    return ir::load_spread(a_rows_[row] + ir::argument(offsetof(TileArguments, row_terms)) + term * kWord, type);
  }
  std::vector<Value> column_terms(int term, DType type) const {
    const Address terms = ir::address_argument(offsetof(TileArguments, column_terms));
    return each_vector(
        [&](int vector) { return ir::load(terms + (term * vectors_ + vector) * kWord * lanes_, type, lanes_); });
  }
  std::vector<Value> each_vector(const std::function<Value(int)>& make) const {
    std::vector<Value> vectors(vectors_);
    for (int vector = 0; vector < vectors_; ++vector) vectors[vector] = make(vector);
    return vectors;
  }

  void sum_plain() const {
    ir::for_loop(0, ir::argument(offsetof(TileArguments, run_count)), 1, [&](Value run) {
      const Value begin = ir::load(run_offsets_ + run * 8, DType::Int64);
      plain_run(begin, begin + run_length_ * kWord);
    });
  }

  void sum_scaled() const {
    const Value begin = ir::load(run_offsets_, DType::Int64);
    if (products_.is_grouped() && prefetches_ == Prefetch::Streaming) {
      ir::for_loop(begin, begin + run_length_ * kWord, products_.groups.words * kWord,
                   [&](Value first) { sum_group(first); });
      return;
    }
    Value paired_end = begin;
    if (products_.paired) {
      const std::vector<Value> corrections = column_terms(0, products_.sum_type());
      for (int row = 0; row < rows_; ++row) {
        const Value correction = row_term(row, 0, products_.sum_type());
        for (int vector = 0; vector < vectors_; ++vector) sum(row, vector).set(correction + corrections[vector]);
      }
      paired_end = begin + ir::argument(offsetof(TileArguments, paired_length)) * kWord;
      ir::for_loop(begin, paired_end, kPairedChunk * kWord, [&](Value chunk) {
        ir::for_loop(chunk, chunk + kPairedThird * kWord, kWord, [&](Value position) { paired_step(position); });
      });
    }
    plain_run(paired_end, begin + run_length_ * kWord);
  }

  void sum_group(Value position) const {
    const Address group = b_ + b_offset_.get();
    const int64_t bytes = products_.weight_bytes(products_.groups.words) * vectors_ * lanes_;
    for (int64_t line = 0; line < bytes; line += kCacheLine)
      ir::prefetch(group + (line + kStreamingDistance), ir::CacheLevel::Second);
    GroupDecoder decoder(products_, vectors_, group);
    const int count = GroupDecoder::words_per_lane(products_);
    ir::for_loop(0, products_.groups.words, count, [&](Value first) {
      decoder.load_codes(first);
      for (int word = 0; word < count; ++word) multiply(position + (first + word) * kWord, decoder.decode(word));
    });
    b_offset_.set(b_offset_.get() + bytes);
  }

  /// Brings scaled sums back to float32, and adds what C holds if that counts.
  void take_results(bool accumulate) const {
    const bool scaled = products_.is_scaled();
    const bool has_zero_point = scaled && products_.precision == Precision::Int8;
    const bool has_start = scaled && products_.precision != Precision::Float32;
    const std::vector<Value> column_scales = scaled ? column_terms(1, DType::Float32) : std::vector<Value>();
    const std::vector<Value> column_sums = has_zero_point ? column_terms(0, DType::Float32) : std::vector<Value>();
    for (int row = 0; row < rows_; ++row) {
      const Value row_scale = scaled ? row_term(row, 1, DType::Float32) : Value();
      const Value zero_point = has_zero_point ? row_term(row, 0, DType::Float32) : Value();
      for (int vector = 0; vector < vectors_; ++vector) {
        const TileSum& result = results_[row * vectors_ + vector];
        const Address start = accumulate
                                  ? in_c(result)
                                  : ir::address_argument(offsetof(TileArguments, column_starts)) + result.column_bytes;
        const Value before = accumulate || has_start ? ir::load(start, result_type(), lanes_) : Value();
        Value total = ir::convert(sum(row, vector).get(), result_type());
        if (has_zero_point) total = ir::multiply_add(zero_point, column_sums[vector], total);
        if (scaled) {
          const Value scale = row_scale * column_scales[vector];
          result.value.set(before ? ir::multiply_add(total, scale, before) : total * scale);
        } else {
          result.value.set(accumulate ? total + before : total);
        }
      }
    }
  }

  /// B's vectors for step `index` of the `count` that will be consumed together, with the prefetches that fall due.
  std::vector<Value> load_b(int64_t index, int64_t count) const {
    const Address start = b_ + b_offset_.get() + index * step_bytes();
    const int64_t interval = prefetches_ == Prefetch::Streaming ? kCacheLine : kBytesPerPrefetch;
    for (int64_t due = round_up(index * step_bytes(), interval); due < (index + 1) * step_bytes(); due += interval) {
      if (prefetches_ == Prefetch::Streaming) {
        ir::prefetch(b_ + b_offset_.get() + (due + kStreamingDistance), ir::CacheLevel::Second);
      } else if (prefetches_ == Prefetch::AsAsked && due + interval <= count * step_bytes()) {
        ir::prefetch(prefetch_ + prefetch_offset_.get(), ir::CacheLevel::Second);
        prefetch_offset_.set(prefetch_offset_.get() + prefetch_step_);
      }
    }
    return each_vector([&](int vector) { return products_.load_weights(start + vector * step_bytes() / vectors_); });
  }

  void consume_b(int64_t steps) const { b_offset_.set(b_offset_.get() + steps * step_bytes()); }

  void plain_run(Value begin, Value end) const {
    const int64_t unroll = step_bytes() > 128 ? 2 : 4;
    const Value middle = end - ((end - begin) & (unroll * kWord - 1));
    ir::for_loop(begin, middle, unroll * kWord, [&](Value position) { plain_steps(position, unroll); });
    ir::for_loop(middle, end, kWord, [&](Value position) { plain_steps(position, 1); });
  }

  void plain_steps(Value position, int64_t count) const {
    for (int64_t step = 0; step < count; ++step) multiply(position + step * kWord, load_b(step, count), step % chains_);
    consume_b(count);
  }

  void multiply(Value position, const std::vector<Value>& b, int64_t chain = 0) const {
    for (int row = 0; row < rows_; ++row) {
      const Value a = ir::load_spread(a_rows_[row] + position, products_.word_type());
      for (int vector = 0; vector < vectors_; ++vector)
        sum(row, vector, chain).set(products_.step(a, b[vector], sum(row, vector, chain).get()));
    }
  }

  /// Three products from two multiply-adds and two additions.
  void paired_step(Value position) const {
    const std::array b{load_b(0, 3), load_b(1, 3), load_b(2, 3)};
    for (int row = 0; row < rows_; ++row) {
      const auto third = [&](int64_t index) {
        return ir::load_spread(a_rows_[row] + position + index * kPairedThird * kWord, products_.word_type());
      };
      const std::array a{third(0), third(1), third(2)};
      for (int vector = 0; vector < vectors_; ++vector) {
        const Value single = products_.step(a[2], b[2][vector], sum(row, vector).get());
        sum(row, vector)
            .set(products_.step(products_.add(a[0], b[1][vector]), products_.add(a[1], b[0][vector]), single));
      }
    }
    consume_b(3);
  }

  /// Otherwise the tile's end would wait for its addends, and stores that miss would hold up the next tile.
  void prefetch_c() {
    const auto prefetch_tile = [&](Address start, Value pitch) {
      for (int row = 0; row < rows_; ++row) {
        for (int64_t line = 0; line < kWord * vectors_ * lanes_; line += kCacheLine)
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

  Address in_c(const TileSum& sum) const { return c_ + sum.row * c_pitch_ + sum.column_bytes; }

  Products products_;
  int rows_;
  int vectors_;
  int chains_;
  Prefetch prefetches_;
  int lanes_ = ir::target().lanes;
  Address run_offsets_ = ir::address_argument(offsetof(TileArguments, run_offsets));
  Value run_length_ = ir::argument(offsetof(TileArguments, run_length));
  Address b_ = ir::address_argument(offsetof(TileArguments, b));
  Address prefetch_ = ir::address_argument(offsetof(TileArguments, prefetch));
  Value prefetch_step_ = ir::argument(offsetof(TileArguments, prefetch_step));
  Variable b_offset_{0};
  Variable prefetch_offset_{0};
  std::vector<Address> a_rows_;
  std::vector<Variable> sums_;
  std::vector<TileSum> results_;
  Address finish_ = ir::arguments() + int64_t{offsetof(TileArguments, finish)};
  Address c_;
  Value c_pitch_;
};

}  // namespace

int max_tile_rows(const Target& target, Products products, int vectors) {
  // Decoding a group also holds its codes and scales.
  const int for_weights = vectors * (products.is_grouped() ? 3 : 1);
  return std::min(kMaxTileRows, (target.registers - for_weights - 1) / vectors);
}

int64_t prefetch_step(int64_t wanted, int64_t read) { return ceil_div(kBytesPerPrefetch * wanted, read); }

Routine request_register_tile(CodeLibrary& code, Products products, int rows, int vectors, Prefetch prefetch,
                              int chains) {
  return code.request(
      fmt::format("{}tile {}x{}x{} {}", products.describe(), rows, vectors, chains, static_cast<int>(prefetch)),
      [=] { TileGenerator(products, rows, vectors, prefetch, chains).generate(); });
}

}  // namespace fusewright::native
