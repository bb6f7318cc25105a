#include "engines/native/kernels/register_tile.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstddef>

#include "base/knob.h"
#include "base/numbers.h"
#include "engines/native/codegen/ir.h"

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
    for (int sum = 0; sum < rows * vectors; ++sum) sums_.emplace_back(ir::spread(ir::constant(dot.sum, 0), lanes_));
  }

  void generate() const {
    const int64_t unroll = std::clamp<int64_t>(knob("UNR", 512) / step_bytes(), 2, 4);
    const Address offsets = ir::address_argument(offsetof(TileArguments, run_offsets));
    const Value length = ir::argument(offsetof(TileArguments, run_length));
    ir::for_loop(0, ir::argument(offsetof(TileArguments, run_count)), 1, [&](Value run) {
      const Value begin = ir::load(offsets + run * 8, DType::Int64);
      const Value middle = begin + (length - length % unroll) * kWord;
      ir::for_loop(begin, middle, unroll * kWord, [&](Value position) { steps(position, unroll); });
      ir::for_loop(middle, begin + length * kWord, kWord, [&](Value position) { steps(position, 1); });
    });
    const Address c = ir::address_argument(offsetof(TileArguments, c));
    const Value pitch = ir::argument(offsetof(TileArguments, c_pitch));
    const auto for_each_sum = [&](const std::function<void(Address, Value)>& body) {
      for (int sum = 0; sum < rows_ * vectors_; ++sum) {
        body(c + pitch * (sum / vectors_) + sum % vectors_ * lanes_ * kWord, sums_[sum].get());
      }
    };
    ir::when(ir::argument(offsetof(TileArguments, accumulate)) > 0, [&] {
      for_each_sum([&](Address at, Value sum) { ir::store(at, sum + ir::load(at, dot_.sum, lanes_)); });
      ir::leave(0);
    });
    for_each_sum([](Address at, Value sum) { ir::store(at, sum); });
  }

 private:
  int64_t step_bytes() const { return kWord * vectors_ * lanes_; }

  void steps(Value position, int64_t count) const {
    const Address b = b_ + b_offset_.get();
    for (int64_t step = 0; step < count; ++step) {
      for (int64_t due = step * step_bytes() / kBytesPerPrefetch; due < (step + 1) * step_bytes() / kBytesPerPrefetch;
           ++due) {
        ir::prefetch(prefetch_ + prefetch_offset_.get(), ir::CacheLevel::Second);
        prefetch_offset_.set(prefetch_offset_.get() + prefetch_step_);
      }
      std::vector<Value> columns(vectors_);
      for (int vector = 0; vector < vectors_; ++vector) {
        columns[vector] = ir::load(b + (step * step_bytes() + kWord * vector * lanes_), dot_.word, lanes_);
      }
      for (int row = 0; row < rows_; ++row) {
        const Value a = ir::spread(ir::load(a_rows_[row] + position + step * kWord, dot_.word), lanes_);
        for (int vector = 0; vector < vectors_; ++vector) {
          const Variable& sum = sums_[row * vectors_ + vector];
          sum.set(dot_.step(a, columns[vector], sum.get()));
        }
      }
    }
    b_offset_.set(b_offset_.get() + count * step_bytes());
  }

  DotStep dot_;
  int rows_;
  int vectors_;
  int lanes_ = ir::target().lanes;
  Address b_ = ir::address_argument(offsetof(TileArguments, b));
  Address prefetch_ = ir::address_argument(offsetof(TileArguments, prefetch));
  Value prefetch_step_ = ir::argument(offsetof(TileArguments, prefetch_step));
  Variable b_offset_{0};
  Variable prefetch_offset_{0};
  std::vector<Address> a_rows_;
  std::vector<Variable> sums_;
};

}  // namespace

int max_tile_rows(const Target& target, int vectors) {
  return std::min(kMaxTileRows, (target.registers - vectors - 1) / vectors);
}

int64_t prefetch_step(int64_t slowdown) { return ceil_div(kBytesPerPrefetch, slowdown); }

Routine request_register_tile(CodeLibrary& code, int rows, int vectors) {
  return code.request(fmt::format("tile {}x{}", rows, vectors),
                      [=] { TileGenerator(kFloat32Step, rows, vectors).generate(); });
}

}  // namespace fusewright::native
