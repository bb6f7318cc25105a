#include "engines/native/gpu/kernels/warp_products.h"

#include <algorithm>
#include <cmath>

#include "engines/native/codegen/maths_formats.h"

namespace fusewright::native::gpu {
namespace {

/// Four words for each of a thread's lines.
using Words = std::vector<Value>;

constexpr int kDroppedBits = 13;  // Of a float32, by TF32.
constexpr int kHalfOfLastBit = 1 << (kDroppedBits - 1);

Value zeros() { return ir::spread(0.0F, kQuad); }
Value is_finite(Value x) { return ir::intrinsic("fabs", {{x}}) < INFINITY; }
Value truncated(Value x, int increment) {
  return ir::reinterpret((ir::reinterpret(x, DType::Int32) + increment) & -(1 << kDroppedBits), DType::Float32);
}

template <class Function>
Words each(std::span<const Value> lines, const Function& function) {
  Words words(lines.size());
  std::ranges::transform(lines, words.begin(), function);
  return words;
}

Words floats_of(std::span<const Value> lines, DType stored, int quad) {
  return each(lines, [&](Value bits) { return ir::from_bits(ir::take_lanes(bits, quad * kQuad, kQuad), stored); });
}

Words narrow_words(std::span<const Value> lines, DType stored, DType word_type) {
  return each(lines, [&](Value bits) {
    if (stored == word_type) return ir::reinterpret(bits, DType::Int32);
    const Value x = ir::from_bits(bits, stored);
    std::array<Value, kQuad> words;
    for (int word = 0; word < kQuad; ++word)
      words[word] = pack_pair(ir::take_lanes(x, 2 * word, 1), ir::take_lanes(x, 2 * word + 1, 1), word_type);
    return ir::join_lanes(words);
  });
}

struct Split {
  Words high;
  Words low;

  /// Adding half of the last bit rounds to the nearest, but loses NaN from the high part and may overflow.
  Split(const Words& x, int increment) : high(each(x, [&](Value line) { return truncated(line, increment); })) {
    for (size_t line = 0; line < x.size(); ++line) low.push_back(x[line] - high[line]);
  }
};

/// Adds the products of a square of A and a line of B to `sums`.
Value multiply(DType type, const Words& a, size_t square, Value b, Value sums) {
  for (int first = 0; first < kQuad; first += 2) {
    const auto word = [&](Value line, int index) { return ir::take_lanes(line, first + index, 1); };
    const Value upper = a[2 * square];
    const Value lower = a[2 * square + 1];
    sums = multiply_tiles(type, std::array{word(upper, 0), word(lower, 0), word(upper, 1), word(lower, 1)},
                          std::array{word(b, 0), word(b, 1)}, sums);
  }
  return sums;
}

/// The small terms come first, so that they are not truncated against the large. If B has no low part, the bits that
/// A's low part drops may take its turn, which makes each product exact.
Value multiply(const Split& a, size_t square, const Split& b, size_t line, const Words& last_bits = {}) {
  Value sums = last_bits.empty() ? multiply(DType::Float32, a.high, square, b.low[line], zeros())
                                 : multiply(DType::Float32, last_bits, square, b.high[line], zeros());
  sums = multiply(DType::Float32, a.low, square, b.high[line], sums);
  return multiply(DType::Float32, a.high, square, b.high[line], sums);
}

}  // namespace

WarpProducts::WarpProducts(const Contraction& contraction, int row_squares, int column_squares)
    : contraction_(contraction), column_lines_(2 * column_squares) {
  for (int tile = 0; tile < row_squares * column_lines_; ++tile) sums_.emplace_back(zeros());
}

void WarpProducts::add(std::span<const Value> a, std::span<const Value> b) const {
  const DType a_type = contraction_.a.type;
  const DType b_type = contraction_.b.type;
  if (contraction_.precision == Precision::Float32) {
    const Split left(floats_of(a, a_type, 0), kHalfOfLastBit);
    const Split right(floats_of(b, b_type, 0), kHalfOfLastBit);
    const Words last_bits = contraction_.has_short_weights ? Split(left.low, 0).low : Words();
    for (size_t tile = 0; tile < sums_.size(); ++tile) {
      sums_[tile].set(sums_[tile].get() + multiply(left, tile / column_lines_, right, tile % column_lines_, last_bits));
    }
    return;
  }
  const DType type = contraction_.word_type();
  const auto words = [&](std::span<const Value> lines, DType stored) {
    if (contraction_.is_narrow()) return narrow_words(lines, stored, type);
    return each(floats_of(lines, stored, 0), [](Value x) {
      return ir::select(ir::intrinsic("fabs", {{x}}) < 0x1p127F,
                        ir::reinterpret(ir::reinterpret(x, DType::Int32) + kHalfOfLastBit, DType::Float32), x);
    });
  };
  const Words left = words(a, a_type);
  const Words right = words(b, b_type);
  for (size_t tile = 0; tile < sums_.size(); ++tile) {
    sums_[tile].set(multiply(type, left, tile / column_lines_, right[tile % column_lines_], sums_[tile].get()));
  }
}

bool WarpProducts::may_overflow() const {
  const DType type = contraction_.word_type();
  return contraction_.precision == Precision::Float32 ||
         (contraction_.is_narrow() && (contraction_.a.type != type || contraction_.b.type != type));
}

Value WarpProducts::probe() const {
  Value probe = zeros();
  for (const ir::Variable& sums : sums_) probe = ir::multiply_add(sums.get(), 0.0F, probe);
  return probe;
}

void WarpProducts::add_with_care(std::span<const Value> a, std::span<const Value> b) const {
  for (int quad = 0; quad < squares_per_step(contraction_.word_type()); ++quad) {
    const auto split = [&](std::span<const Value> lines, DType stored) {
      // A NaN may have had only low bits.
      return Split(each(floats_of(lines, stored, quad), [](Value x) { return ir::select(ir::is_nan(x), NAN, x); }), 0);
    };
    const Split left = split(a, contraction_.a.type);
    const Split right = split(b, contraction_.b.type);
    for (size_t tile = 0; tile < sums_.size(); ++tile) {
      const auto [square, line] = std::div(static_cast<int>(tile), column_lines_);
      const Value rough = multiply(DType::Float32, left.high, square, right.high[line], zeros());
      const Value fine = multiply(left, square, right, line);
      sums_[tile].set(sums_[tile].get() + ir::select(is_finite(fine), fine, rough));
    }
  }
}

void WarpProducts::clear() const {
  for (const ir::Variable& sums : sums_) sums.set(zeros());
}

void WarpProducts::scale(int line, Value factor) const {
  for (const ir::Variable& sums :
       std::span(sums_).subspan(static_cast<size_t>(line / 2) * column_lines_, column_lines_)) {
    std::array<Value, kQuad> words;
    for (int word = 0; word < kQuad; ++word) {
      words[word] = ir::take_lanes(sums.get(), word, 1);
      if (word / 2 == line % 2) words[word] = words[word] * factor;
    }
    sums.set(ir::join_lanes(words));
  }
}

Value WarpProducts::sums(int line, int column_square) const {
  const int first = line / 2 * column_lines_ + 2 * column_square;
  std::array<Value, kQuad> columns;
  for (int column = 0; column < kQuad; ++column)
    columns[column] = ir::take_lanes(sums_[first + column % 2].get(), line % 2 * 2 + column / 2, 1);
  return ir::join_lanes(columns);
}

}  // namespace fusewright::native::gpu
