#include "engines/native/kernels/column_encoding.h"
#include "base/number_formats.h"

#include <algorithm>
#include <cstring>

namespace fusewright::native {
namespace {

using Bits = uint32_t __attribute__((vector_size(16)));
using Halves = uint16_t __attribute__((vector_size(8)));
using Bytes = uint8_t __attribute__((vector_size(4)));

/// What brings a column to the size that its precision wants.
float multiplier(const ScaledFormat& format, float squares, float largest, int64_t depth) {
  switch (format.products.precision) {
    case Precision::Float32:
      return 1 / power_below(std::sqrt(2 * squares / static_cast<float>(depth)));
    case Precision::Int16:
      // Rounding adds at most a half to each element.
      return std::min((kMostInt16Norm - std::sqrt(static_cast<float>(depth)) / 2) / std::sqrt(squares),
                      format.most_int16() / largest);
    case Precision::Int16Weights:
      return INT16_MAX / largest;
    case Precision::Int8:
    case Precision::Int8Weights:
      return INT8_MAX / largest;
    default:
      return 0x1p14F / power_below(largest);
  }
}

/// Drops the low `bits` of each float, rounding to even.
Bits shortened(Columns x, int bits) {
  return (reinterpret_cast<Bits>(x) + ((1U << (bits - 1)) - 1) + (reinterpret_cast<Bits>(x) >> bits & 1)) >> bits;
}

/// The element in the low bits of each lane.
Bits encode(Precision precision, Columns x) {
  switch (precision) {
    case Precision::Int16:
    case Precision::Int16Weights:
      return reinterpret_cast<Bits>(x + kRounder) & UINT16_MAX;
    case Precision::Int8:
    case Precision::Int8Weights:
      return reinterpret_cast<Bits>(x + kRounder) & UINT8_MAX;
    case Precision::BFloat16:
    case Precision::BFloat16Weights:
      return shortened(x, 16);
    case Precision::Float16:
      // Scaling by 2^-112 gives a float32 the exponent field of its float16, subnormals included.
      return shortened(magnitude(x) * 0x1p-112F, 13) | (reinterpret_cast<Bits>(x) >> 31 << 15);
    default:
      return reinterpret_cast<Bits>(x);
  }
}

/// Minus the products that pairing adds, which wrap like the tile's sums.
Columns pairing_correction(Precision precision, std::span<const Bits> paired) {
  Columns total{};
  Bits whole_total{};
  const auto half = [](Bits word, int shift) {
    return reinterpret_cast<Bits>(reinterpret_cast<ColumnWords>(word << shift) >> 16);
  };
  for (size_t chunk = 0; chunk < paired.size(); chunk += kPairedChunk) {
    Columns sum{};
    for (size_t word = chunk; word < chunk + kPairedThird; ++word) {
      const Bits a = paired[word];
      const Bits b = paired[word + kPairedThird];
      if (precision == Precision::Float32) {
        sum += reinterpret_cast<Columns>(a) * reinterpret_cast<Columns>(b);
      } else {
        whole_total -= half(a, 0) * half(b, 0) + half(a, 16) * half(b, 16);
      }
    }
    total -= sum;
  }
  return precision == Precision::Float32 ? total : reinterpret_cast<Columns>(whole_total);
}

/// The three words of one paired step lie together.
int64_t place_of(int64_t word, int64_t paired_words) {
  if (word >= paired_words) return word;
  return word - word % kPairedChunk + word % kPairedThird * 3 + word % kPairedChunk / kPairedThird;
}

}  // namespace

ColumnTerms encode_columns(const ScaledFormat& format, const ScaledFormat::Block& block, std::vector<Columns>& weights,
                           std::byte* words, int64_t pitch) {
  Columns squares{};
  Columns largest{};
  for (const Columns weight : weights) {
    squares += weight * weight;
    largest = larger(largest, magnitude(weight));
  }
  Columns multipliers{};
  ColumnTerms terms{};
  for (int lane = 0; lane < kColumnsTogether; ++lane) {
    // Beside the rest of its column, a block this small is lost in the rounding.
    if (largest[lane] < 0x1p-60F) continue;
    multipliers[lane] = multiplier(format, squares[lane], largest[lane], block.depth.size());
    terms.scale[lane] = 1 / multipliers[lane];
  }

  const Precision precision = format.products.precision;
  const int64_t per_word = format.products.elements_per_word();
  const int64_t lanes = format.panels.lanes;
  weights.resize(block.words.size() * per_word);
  std::vector<Bits> encoded(block.words.size());
  for (int64_t first = 0; first < block.words.size(); first += lanes) {
    for (int64_t part = 0; part < per_word; ++part) {
      for (int64_t word = first; word < std::min(first + lanes, block.words.size()); ++word) {
        const Bits element = encode(precision, weights[first * per_word + part * lanes + word - first] * multipliers);
        encoded[word] |= element << (32 / per_word * part);
        if (precision == Precision::Int8)
          terms.correction += __builtin_convertvector(reinterpret_cast<ColumnWords>(element << 24) >> 24, Columns);
      }
    }
  }
  if (format.products.paired)
    terms.correction = pairing_correction(precision, std::span(encoded).first(block.paired_words));

  for (int64_t word = 0; word < block.words.size(); ++word) {
    std::byte* const to = words + place_of(word, block.paired_words) * pitch;
    if (format.products.weight_bytes(1) == 1) {
      const auto bytes = __builtin_convertvector(encoded[word], Bytes);
      std::memcpy(to, &bytes, sizeof bytes);
    } else if (format.products.weight_bytes(1) == 2) {
      const auto halves = __builtin_convertvector(encoded[word], Halves);
      std::memcpy(to, &halves, sizeof halves);
    } else {
      std::memcpy(to, &encoded[word], sizeof(Bits));
    }
  }
  return terms;
}

}  // namespace fusewright::native
