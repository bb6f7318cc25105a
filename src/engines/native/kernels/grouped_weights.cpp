#include "engines/native/kernels/grouped_weights.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstring>

#include "base/thread_pool.h"

namespace fusewright::native {
namespace {

using ir::Value;

/// With a small whole number in its low bits, this float is 2^23 plus that number.
constexpr int kWholeNumberBits = 0x4B000000;
constexpr int kBothHalves = 0x10001;

/// The step of a block's int16 weights, such that they and their norm stay within bounds once the scales are rounded.
float int16_step(const GroupedColumn& column, Range groups, int64_t group_depth, float most_int16) {
  double squares = 0;
  double code_squares = 0;
  double largest = 0;
  double largest_scale = 0;
  for (int64_t group = groups.begin; group < groups.end; ++group) {
    int64_t sum = 0;
    int most = 1;
    for (const uint8_t code : std::span(column.codes).subspan(group * group_depth, group_depth)) {
      const int steps = code - column.zero_points[group];
      sum += int64_t{steps} * steps;
      most = std::max(most, std::abs(steps));
    }
    const double scale = std::abs(column.scales[group]);
    squares += static_cast<double>(sum) * scale * scale;
    code_squares += static_cast<double>(sum);
    largest = std::max(largest, most * scale);
    largest_scale = std::max(largest_scale, scale);
  }
  const double step =
      std::max(std::sqrt(squares) / (kMostInt16Norm - std::sqrt(code_squares) / 2), largest / (most_int16 - UINT8_MAX));
  // The largest scale is then a whole multiple, which makes a column with one scale exact.
  return largest > 0 ? std::max(static_cast<float>(largest_scale / std::floor(largest_scale / step)),
                                std::numeric_limits<float>::min())
                     : 1;
}

/// Writes one lane of a panel.
class ColumnWriter {
 public:
  ColumnWriter(const ScaledFormat& format, int64_t index, float* scaled)
      : format_(format),
        lane_(index % format.panels.width()),
        first_(index - lane_),
        width_(std::min(format.panels.width(), format.padded_columns - first_)),
        scaled_(scaled) {}

  void write(const GroupedColumn& column) const {
    const Products& products = format_.products;
    const int64_t group_depth = products.groups.words * products.elements_per_word();
    for (int64_t block = 0; block < std::ssize(format_.blocks); ++block) {
      const Range groups{format_.blocks[block].depth.begin / group_depth,
                         format_.blocks[block].depth.end / group_depth};
      const float step = products.is_integer() ? int16_step(column, groups, group_depth, format_.most_int16()) : 1;
      float* const terms = scaled_ + format_.column_terms(0, first_, block) + lane_;
      terms[0] = std::bit_cast<float>(pairing_correction(column, format_.blocks[block], step));
      terms[width_] = step;
      for (int64_t group = groups.begin; group < groups.end; ++group) {
        const float scale = column.scales[group];
        write_group(group,
                    products.is_integer() ? static_cast<uint16_t>(std::lrint(scale / step)) * uint32_t{kBothHalves}
                                          : std::bit_cast<uint32_t>(scale),
                    column.zero_points[group], &column.codes[group * group_depth]);
      }
    }
  }

 private:
  /// Minus the products that pairing adds, which wrap like the tile's sums.
  uint32_t pairing_correction(const GroupedColumn& column, const ScaledFormat::Block& block, float step) const {
    constexpr int64_t kThird = 2 * kPairedThird;
    const auto weight = [&](int64_t k) {
      const int64_t group = k / (2 * format_.products.groups.words);
      return static_cast<uint32_t>((column.codes[k] - column.zero_points[group]) *
                                   std::lrint(column.scales[group] / step));
    };
    uint32_t total = 0;
    for (int64_t chunk = 0; chunk < 2 * block.paired_words; chunk += 3 * kThird) {
      for (int64_t k = block.depth.begin + chunk; k < block.depth.begin + chunk + kThird; ++k)
        total -= weight(k) * weight(k + kThird);
    }
    return total;
  }

  void write_group(int64_t group, uint32_t scale, uint8_t zero_point, const uint8_t* codes) const {
    const Products& products = format_.products;
    std::byte* const start = reinterpret_cast<std::byte*>(scaled_) + format_.panel_offset(0, first_) +
                             products.weight_bytes(group * products.groups.words) * width_;
    std::memcpy(start + lane_ * kWord, &scale, kWord);
    start[width_ * kWord + lane_] = std::byte{zero_point};
    const int64_t lanes = format_.panels.lanes;
    const int64_t per_word = products.elements_per_word();
    const int64_t count = GroupDecoder::words_per_lane(products);
    std::byte* to = start + width_ * kGroupTermBytes + lane_ * kWord;
    for (int64_t first = 0; first < products.groups.words; first += count, to += width_ * kWord) {
      uint32_t packed = 0;
      for (int64_t word = first; word < first + count; ++word) {
        const uint8_t* const elements = codes + (word & -lanes) * per_word + (word & (lanes - 1));
        const uint32_t both = per_word == 1 ? elements[0] : elements[0] | uint32_t{elements[lanes]} << 16;
        packed |= both << (word - first) * products.groups.bits;
      }
      std::memcpy(to, &packed, kWord);
    }
  }

  const ScaledFormat& format_;
  int64_t lane_;
  int64_t first_;
  int64_t width_;
  float* scaled_;
};

void generate_block_decoding(Products products, int vectors) {
  const ir::Address groups = ir::address_argument(offsetof(BlockDecodingCall, groups));
  const ir::Address words = ir::address_argument(offsetof(BlockDecodingCall, words));
  const Value paired_length = ir::argument(offsetof(BlockDecodingCall, paired_length));
  const int64_t vector_bytes = kWord * ir::target().lanes;
  const int64_t group_bytes = products.weight_bytes(products.groups.words) * vectors * ir::target().lanes;
  const int count = GroupDecoder::words_per_lane(products);
  ir::for_loop(0, ir::argument(offsetof(BlockDecodingCall, length)) / products.groups.words, 1, [&](Value group) {
    GroupDecoder decoder(products, vectors, groups + group * group_bytes);
    ir::for_loop(0, products.groups.words, count, [&](Value first) {
      decoder.load_codes(first);
      // The three words of one paired step lie together.
      const Value word = group * products.groups.words + first;
      const Value is_paired = word < paired_length;
      const Value in_chunk = word % kPairedChunk;
      const Value place =
          ir::select(is_paired, word - in_chunk + in_chunk % kPairedThird * 3 + in_chunk / kPairedThird, word);
      for (int index = 0; index < count; ++index) {
        const ir::Address to = words + (place + ir::select(is_paired, 3 * index, index)) * (vectors * vector_bytes);
        for (int64_t vector = 0; const Value decoded : decoder.decode(index))
          ir::store(to + vector++ * vector_bytes, decoded);
      }
    });
  });
}

}  // namespace

Routine request_block_decoding(CodeLibrary& code, Products products, int vectors) {
  return code.request(fmt::format("{}decoding of {}", products.describe(), vectors),
                      [=] { generate_block_decoding(products, vectors); });
}

void encode_grouped_weights(const ScaledFormat& format, int64_t columns,
                            const std::function<void(int64_t column, GroupedColumn&)>& read, float* scaled,
                            int threads) {
  std::fill_n(scaled, format.weight_words(), 0.0F);
  for (const ScaledFormat::Block& block : format.blocks) {
    std::fill_n(scaled + format.depth_factors(0) + block.factor_offset, block.depth.size(), 1.0F);
  }
  const int64_t groups = format.panel_depth() / format.products.groups.words;
  const int64_t width = format.panels.width();
  Team(threads).parallel_for(ceil_div(columns, width), [&](int64_t panel, int) {
    GroupedColumn column{std::vector<uint8_t>(format.depth), std::vector<uint8_t>(groups), std::vector<float>(groups)};
    for (int64_t index = panel * width; index < std::min(columns, (panel + 1) * width); ++index) {
      read(index, column);
      ColumnWriter(format, index, scaled).write(column);
    }
  });
}

GroupDecoder::GroupDecoder(Products products, int vectors, ir::Address group)
    : products_(products), first_codes_(group + kGroupTermBytes * vectors * ir::target().lanes), codes_(vectors) {
  const int lanes = ir::target().lanes;
  for (int64_t vector = 0; vector < vectors; ++vector) {
    scales_.push_back(ir::load(group + vector * lanes * kWord, products.word_type(), lanes));
    const Value zero_point =
        ir::convert(ir::load(group + (vectors * kWord + vector) * lanes, DType::UInt8, lanes), DType::Int32);
    zero_points_.push_back(zero_point | (products.is_integer() ? zero_point << 16 : kWholeNumberBits));
  }
}

void GroupDecoder::load_codes(Value first) {
  const int lanes = ir::target().lanes;
  const ir::Address start = first_codes_ + first * (std::ssize(codes_) * lanes * kWord / words_per_lane(products_));
  for (int64_t vector = 0; vector < std::ssize(codes_); ++vector) {
    codes_[vector] = ir::load(start + vector * lanes * kWord, DType::UInt32, lanes);
  }
}

std::vector<Value> GroupDecoder::decode(int word) const {
  const int mask = (1 << products_.groups.bits) - 1;
  const DType type = products_.is_integer() ? DType::Int16 : DType::Float32;
  std::vector<Value> words;
  for (size_t vector = 0; vector < codes_.size(); ++vector) {
    Value codes = codes_[vector] >> word * products_.groups.bits;
    codes = products_.is_integer() ? codes & mask * kBothHalves : (codes & mask) | kWholeNumberBits;
    const Value steps = ir::reinterpret(codes, type) - ir::reinterpret(zero_points_[vector], type);
    words.push_back(ir::reinterpret(steps * ir::reinterpret(scales_[vector], type), products_.word_type()));
  }
  return words;
}

}  // namespace fusewright::native
