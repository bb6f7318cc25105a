#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstring>
#include <random>

#include "base/knob.h"
#include "base/thread_pool.h"
#include "engines/native/kernels/paired_products.h"

namespace fusewright::native {
namespace {

/// A block of a row fits the vector registers while it is scaled.
const int64_t kBlockDepth = knob("PKC", 8) * kPairedChunk;
/// Weights this far below their column's largest count as hiding an input, and one in 16 may.
constexpr float kHidingSize = 0x1p-13F;
constexpr int64_t kDepthPerHidingWeight = 16;
/// A depth index whose weights are all this far below their columns' largest is dead.
constexpr float kLeastFactor = 0x1p-100F;

/// Neighbouring columns of a panel.
using Columns = float __attribute__((vector_size(16), aligned(4), may_alias));
using Counts = int32_t __attribute__((vector_size(16)));
constexpr int64_t kColumns = 4;

Columns magnitude(Columns x) { return (Columns)((Counts)x & INT32_MAX); }
Columns larger(Columns a, Columns b) { return a > b ? a : b; }
/// The power of two at or below x, kept normal so that its reciprocal exists.
float power_below(float x) {
  return std::bit_cast<float>(std::bit_cast<uint32_t>(std::max(x, 0x1p-126F)) & 0x7F800000U);
}

/// One panel of one matrix.
class Panel {
 public:
  Panel(const PairedFormat& format, float* weights, int64_t matrix, int64_t column)
      : format_(format),
        weights_(weights),
        matrix_(matrix),
        column_(column),
        groups_(std::min(format.panels.width(), format.padded_columns - column) / kColumns),
        rows_(reinterpret_cast<Columns*>(weights + (matrix * format.padded_columns + column) * format.depth)) {}

  /// Raises each depth index's size to that of its weights here, relative to their columns. False if one is not finite.
  bool measure(std::span<float> sizes) {
    std::array<Columns, kMostGroups> largest{};
    Columns poison{};
    for (int64_t k = 0; k < format_.depth; ++k) {
      for (int64_t group = 0; group < groups_; ++group) {
        largest[group] = larger(largest[group], magnitude(at(k, group)));
        poison = (Columns)((Counts)poison | (Counts)(at(k, group) - at(k, group)));
      }
    }
    for (int64_t column = 0; column < groups_ * kColumns; ++column) {
      const float size = largest[column / kColumns][column % kColumns];
      inverse_sizes_[column / kColumns][column % kColumns] = size == 0 ? 0 : 1 / power_below(size);
    }
    for (int64_t k = 0; k < format_.depth; ++k) {
      Columns size{};
      for (int64_t group = 0; group < groups_; ++group)
        size = larger(size, magnitude(at(k, group)) * inverse_sizes_[group]);
      sizes[k] = std::max({sizes[k], size[0], size[1], size[2], size[3]});
    }
    return poison[0] + poison[1] + poison[2] + poison[3] == 0;
  }

  bool is_dense(std::span<const float> factors) const {
    std::array<Counts, kMostGroups> hiding{};
    for (int64_t k = 0; k < format_.depth; ++k) {
      const float least = std::abs(factors[k]) > kLeastFactor ? std::abs(factors[k]) * kHidingSize : 0;
      for (int64_t group = 0; group < groups_; ++group)
        hiding[group] -= magnitude(at(k, group)) * inverse_sizes_[group] < least;
    }
    for (int64_t column = 0; column < groups_ * kColumns; ++column) {
      const bool all_zero = inverse_sizes_[column / kColumns][column % kColumns] == 0;
      if (!all_zero && hiding[column / kColumns][column % kColumns] * kDepthPerHidingWeight > format_.depth)
        return false;
    }
    return true;
  }

  void pair(std::span<const float> factors) const {
    std::vector<Columns> evened(kBlockDepth * groups_);
    for (int64_t block = 0; block < std::ssize(format_.blocks); ++block) {
      const Range depth = format_.blocks[block].depth;
      std::array<Columns, kMostGroups> squares{};
      for (int64_t k = 0; k < depth.size(); ++k) {
        const float inverse = 1 / factors[depth.begin + k];
        for (int64_t group = 0; group < groups_; ++group) {
          const Columns weight = at(depth.begin + k, group) * inverse_sizes_[group] * inverse;
          evened[k * groups_ + group] = weight;
          squares[group] += weight * weight;
        }
      }
      auto* const terms = reinterpret_cast<Columns*>(weights_ + format_.column_terms(matrix_, column_, block));
      std::array<Columns, kMostGroups> to_unit{};
      for (int64_t column = 0; column < groups_ * kColumns; ++column) {
        const auto [group, lane] = std::div(column, kColumns);
        const float size = power_below(std::sqrt(2 * squares[group][lane] / static_cast<float>(depth.size())));
        to_unit[group][lane] = 1 / size;
        terms[groups_ + group][lane] = squares[group][lane] == 0 ? 0 : size / inverse_sizes_[group][lane];
      }
      for (int64_t k = 0; k < depth.size(); ++k) {
        for (int64_t group = 0; group < groups_; ++group) {
          at(depth.begin + place_of(k, depth.size()), group) = evened[k * groups_ + group] * to_unit[group];
        }
      }
      for (int64_t group = 0; group < groups_; ++group) terms[group] = correction(depth, group);
    }
  }

 private:
  static constexpr size_t kMostGroups = 16;

  Columns& at(int64_t k, int64_t group) const { return rows_[k * groups_ + group]; }

  /// The three depths of one step lie together.
  static int64_t place_of(int64_t k, int64_t block_depth) {
    const int64_t chunk = k - k % kPairedChunk;
    return chunk + kPairedChunk > block_depth ? k : chunk + k % kPairedThird * 3 + k % kPairedChunk / kPairedThird;
  }

  Columns correction(Range depth, int64_t group) const {
    Columns total{};
    for (int64_t chunk = depth.begin; chunk + kPairedChunk <= depth.end; chunk += kPairedChunk) {
      Columns sum{};
      for (int64_t k = chunk; k < chunk + kPairedChunk; k += 3) sum += at(k, group) * at(k + 1, group);
      total -= sum;
    }
    return total;
  }

  const PairedFormat& format_;
  float* weights_;
  int64_t matrix_;
  int64_t column_;
  int64_t groups_;
  Columns* rows_;
  std::array<Columns, kMostGroups> inverse_sizes_{};  // Of each column's largest weight; zero if all are zero.
};

}  // namespace

PairedFormat::PairedFormat(int64_t matrices, int64_t runs, int64_t run_length, int64_t padded_columns,
                           PanelShape panels)
    : matrices(matrices), depth(runs * run_length), padded_columns(padded_columns), panels(panels), row_terms(0) {
  for (int64_t run = 0; run < depth; run += run_length) {
    // Even blocks of whole chunks, the last with whatever is over.
    const int64_t chunks = ceil_div(run_length, kPairedChunk);
    const int64_t count = ceil_div(run_length, kBlockDepth);
    for (int64_t block = 0; block < count; ++block) {
      const Range part = Range{0, chunks}.part(block, count);
      blocks.push_back(
          {{run + part.begin * kPairedChunk, run + std::min(part.end * kPairedChunk, run_length)}, row_terms});
      row_terms += round_up(blocks.back().depth.size(), panels.lanes);
    }
  }
  row_elements = row_terms + round_up(2 * std::ssize(blocks), panels.lanes);
}

void pair_weights(const PairedFormat& format, float* weights, int threads) {
  std::vector<Panel> panels;
  for (int64_t matrix = 0; matrix < format.matrices; ++matrix) {
    for (int64_t column = 0; column < format.padded_columns; column += format.panels.width()) {
      panels.emplace_back(format, weights, matrix, column);
    }
  }
  const int64_t count = format.matrices * format.depth;
  std::vector<float> factors(count * threads);
  const auto of_panel = [&](int64_t panel, int64_t member) {
    const int64_t matrix = panel / (std::ssize(panels) / format.matrices);
    return std::span(factors).subspan(member * count + matrix * format.depth, format.depth);
  };
  Team team(threads);
  std::atomic<bool> suitable = true;
  team.parallel_for(std::ssize(panels), [&](int64_t panel, int member) {
    if (!panels[panel].measure(of_panel(panel, member))) suitable = false;
  });
  std::minstd_rand signs;  // NOLINT(bugprone-random-generator-seed): the same bits on every run.
  for (int64_t index = 0; index < count; ++index) {
    float size = 0;
    for (int member = 0; member < threads; ++member) size = std::max(size, factors[member * count + index]);
    factors[index] = power_below(std::max(size, kLeastFactor)) * (signs() > std::minstd_rand::max() / 2 ? 1.0F : -1.0F);
  }
  team.parallel_for(std::ssize(panels), [&](int64_t panel, int) {
    if (suitable && !panels[panel].is_dense(of_panel(panel, 0))) suitable = false;
  });
  weights[format.verdict()] = suitable ? 1 : 0;
  if (!suitable) return;

  team.parallel_for(std::ssize(panels), [&](int64_t panel, int) { panels[panel].pair(of_panel(panel, 0)); });
  std::fill(weights + format.depth_factors(0), weights + format.verdict(), 0.0F);
  for (int64_t matrix = 0; matrix < format.matrices; ++matrix) {
    for (const auto& [depth, row_offset] : format.blocks) {
      std::copy_n(&factors[matrix * format.depth + depth.begin], depth.size(),
                  weights + format.depth_factors(matrix) + row_offset);
    }
  }
}

}  // namespace fusewright::native
