#include <algorithm>
#include <array>
#include <atomic>
#include <numeric>
#include <random>

#include "base/thread_pool.h"
#include "engines/native/kernels/column_encoding.h"
#include "primitives/array.h"

namespace fusewright::native {
namespace {

/// Weights this far below their column's largest count as hiding an input, and one in 16 may.
constexpr float kHidingSize = 0x1p-13F;
constexpr int64_t kDepthPerHidingWeight = 16;
/// A depth index whose weights are all this far below their columns' largest is dead.
constexpr float kLeastFactor = 0x1p-100F;
/// Below float32 and without statistics, this share of the weights' unevenness moves to A. Half would be best for even
/// activations, and all of it for activations that are large just where weights are small.
constexpr float kEvening = 0.6F;

/// Weights that were once float16 have a few zeros by chance. More than one in this many are there by design.
constexpr int64_t kWeightsPerChanceZero = 1 << 16;

/// What decides whether float32 weights may be paired. Dead depth indices and columns of zeros do not count.
struct Census {
  int64_t weights = 0;
  int64_t zeros = 0;
  bool has_sparse_column = false;
  /// With one sign, the plain sum keeps a row of infinities infinite, which pairing does not.
  bool has_both_signs = false;
};

bool suits_pairing(std::span<const Census> parts) {
  int64_t spare_weights = 0;
  for (const Census& part : parts) spare_weights += part.weights - part.zeros * kWeightsPerChanceZero;
  return spare_weights >= 0 && std::ranges::none_of(parts, &Census::has_sparse_column) &&
         std::ranges::any_of(parts, &Census::has_both_signs);
}

/// One panel of one matrix, plainly packed.
class Panel {
 public:
  Panel(const ScaledFormat& format, const float* plain, int64_t matrix, int64_t column)
      : format_(format),
        matrix_(matrix),
        column_(column),
        groups_(std::min(format.panels.width(), format.padded_columns - column) / kColumnsTogether),
        rows_(reinterpret_cast<const Columns*>(plain + (matrix * format.padded_columns + column) * format.depth)) {}

  /// Raises each depth index's size to that of its weights here, relative to their columns. False if one is not finite.
  bool measure(std::span<float> sizes) {
    std::array<Columns, kMostGroups> largest{};
    ColumnWords poison{};
    for (int64_t k = 0; k < format_.depth; ++k) {
      for (int64_t group = 0; group < groups_; ++group) {
        largest[group] = larger(largest[group], magnitude(at(k, group)));
        poison |= ~(magnitude(at(k, group)) < INFINITY);
      }
    }
    if ((poison[0] | poison[1] | poison[2] | poison[3]) != 0) return false;
    for (int64_t column = 0; column < groups_ * kColumnsTogether; ++column) {
      const auto [group, lane] = std::div(column, kColumnsTogether);
      inverse_sizes_[group][lane] = largest[group][lane] == 0 ? 0 : 1 / power_below(largest[group][lane]);
    }
    for (int64_t k = 0; k < format_.depth; ++k) {
      Columns size{};
      for (int64_t group = 0; group < groups_; ++group) size = larger(size, magnitude(relative(k, group)));
      sizes[k] = std::max({sizes[k], size[0], size[1], size[2], size[3]});
    }
    return true;
  }

  void take_census(std::span<const float> factors, Census& census) const {
    std::array<ColumnWords, kMostGroups> hiding{};
    std::array<ColumnWords, kMostGroups> zeros{};
    std::array<ColumnWords, kMostGroups> negative{};
    int64_t live_depth = 0;
    for (int64_t k = 0; k < format_.depth; ++k) {
      if (std::abs(factors[k]) <= kLeastFactor) continue;
      ++live_depth;
      for (int64_t group = 0; group < groups_; ++group) {
        hiding[group] -= magnitude(relative(k, group)) < std::abs(factors[k]) * kHidingSize;
        zeros[group] -= at(k, group) == 0;
        negative[group] -= at(k, group) < 0;
      }
    }
    for (int64_t column = 0; column < groups_ * kColumnsTogether; ++column) {
      const auto [group, lane] = std::div(column, kColumnsTogether);
      if (inverse_sizes_[group][lane] == 0) continue;
      census.weights += live_depth;
      census.zeros += zeros[group][lane];
      census.has_sparse_column |= hiding[group][lane] * kDepthPerHidingWeight > format_.depth;
      census.has_both_signs |= negative[group][lane] != 0 && negative[group][lane] != live_depth;
    }
  }

  /// The sum of the squares at one depth index.
  double squares(int64_t k) const {
    double sum = 0;
    for (int64_t group = 0; group < groups_; ++group) {
      for (int lane = 0; lane < kColumnsTogether; ++lane)
        sum += static_cast<double>(at(k, group)[lane]) * at(k, group)[lane];
    }
    return sum;
  }

  void write_starts(std::span<const float> mean, float* scaled) const {
    std::array<double, kMostGroups * kColumnsTogether> sums{};
    for (int64_t k = 0; k < format_.depth; ++k) {
      for (int64_t column = 0; column < groups_ * kColumnsTogether; ++column) {
        sums[column] += static_cast<double>(mean[k]) * at(k, column / kColumnsTogether)[column % kColumnsTogether];
      }
    }
    std::copy_n(sums.begin(), groups_ * kColumnsTogether, scaled + format_.column_starts(matrix_) + column_);
  }

  /// Each group of columns is read before it is written, and written where it was if the format is float32.
  void encode(std::span<const float> factors, float* scaled) const {
    const int64_t group_bytes = kColumnsTogether * format_.products.weight_bytes(1);
    std::byte* const panel = reinterpret_cast<std::byte*>(scaled) + format_.panel_offset(matrix_, column_);
    std::vector<Columns> evened;
    std::vector<float> inverse_factors;
    for (int64_t index = 0; index < std::ssize(format_.blocks); ++index) {
      const ScaledFormat::Block& block = format_.blocks[index];
      auto* const terms = reinterpret_cast<Columns*>(scaled + format_.column_terms(matrix_, column_, index));
      inverse_factors.clear();
      for (const float factor : factors.subspan(block.depth.begin, block.depth.size()))
        inverse_factors.push_back(1 / factor);
      for (int64_t group = 0; group < groups_; ++group) {
        evened.resize(block.depth.size());
        for (int64_t k = 0; k < block.depth.size(); ++k)
          evened[k] = relative(block.depth.begin + k, group) * inverse_factors[k];
        const auto [correction, scale] = encode_columns(
            format_, block, evened, panel + (block.words.begin * groups_ + group) * group_bytes, groups_ * group_bytes);
        terms[group] = correction;
        terms[groups_ + group] = scale == 0 ? scale : scale / inverse_sizes_[group];
      }
    }
  }

 private:
  static constexpr size_t kMostGroups = 16;

  Columns at(int64_t k, int64_t group) const { return rows_[k * groups_ + group]; }
  Columns relative(int64_t k, int64_t group) const { return at(k, group) * inverse_sizes_[group]; }

  const ScaledFormat& format_;
  int64_t matrix_;
  int64_t column_;
  int64_t groups_;
  const Columns* rows_;
  std::array<Columns, kMostGroups> inverse_sizes_{};  // Of each column's largest weight; zero if all are zero.
};

/// Rounding errs by the norm of A's row times that of B's column. These factors make that least: the root of the
/// weights' size over the input's. A channel that the samples hardly moved is taken as only somewhat quiet.
void balance_factors(std::span<const Panel> panels, std::span<const float> deviation, std::span<float> factors,
                     Team& team) {
  constexpr double kQuietOfMedian = 0.1;
  constexpr double kQuietOfMean = 0.003;
  constexpr double kLeastRatio = 1e-24;
  std::vector<double> variances(deviation.size());
  std::ranges::transform(deviation, variances.begin(), [](double value) { return value * value; });
  const auto middle = variances.begin() + std::ssize(variances) / 2;
  std::ranges::nth_element(variances, middle);
  const double quiet =
      kQuietOfMedian * *middle + std::numeric_limits<float>::min() +
      kQuietOfMean * std::reduce(variances.begin(), variances.end()) / static_cast<double>(variances.size());
  std::vector<double> ratios(deviation.size());
  prim::for_each_chunk(team, std::ssize(ratios), kPairedChunk, [&](Range depth) {
    for (const Panel& panel : panels) {
      for (int64_t k = depth.begin; k < depth.end; ++k) ratios[k] += panel.squares(k);
    }
    for (int64_t k = depth.begin; k < depth.end; ++k) ratios[k] /= std::pow(double{deviation[k]}, 2) + quiet;
  });
  const double most = std::ranges::max(ratios);
  std::ranges::transform(ratios, factors.begin(), [&](double ratio) {
    return static_cast<float>(std::pow(most > 0 ? std::max(ratio / most, kLeastRatio) : 1, 0.25));
  });
}

}  // namespace

void scale_weights(const ScaledFormat& format, const float* plain, const DepthStatistics& statistics, float* scaled,
                   int threads) {
  std::vector<Panel> panels;
  for (int64_t matrix = 0; matrix < format.matrices; ++matrix) {
    for (int64_t column = 0; column < format.padded_columns; column += format.panels.width()) {
      panels.emplace_back(format, plain, matrix, column);
    }
  }
  const int64_t count = format.matrices * format.depth;
  std::vector<float> factors(count * threads);
  const int64_t per_matrix = std::ssize(panels) / format.matrices;
  const auto of_matrix = [&](auto& all, int64_t matrix) {
    return std::span(all).subspan(matrix * format.depth, format.depth);
  };
  const auto of_panel = [&](int64_t panel, int64_t member) {
    return of_matrix(factors, member * format.matrices + panel / per_matrix);
  };
  Team team(threads);
  std::atomic<bool> suitable = true;
  team.parallel_for(std::ssize(panels), [&](int64_t panel, int member) {
    if (!panels[panel].measure(of_panel(panel, member))) suitable = false;
  });
  const bool exact = format.products.precision == Precision::Float32;
  std::minstd_rand signs;  // NOLINT(bugprone-random-generator-seed): the same bits on every run.
  for (int64_t index = 0; index < count; ++index) {
    float size = kLeastFactor;
    for (int member = 0; member < threads; ++member) size = std::max(size, factors[member * count + index]);
    factors[index] =
        exact ? power_below(size) * (signs() > std::minstd_rand::max() / 2 ? 1.0F : -1.0F) : std::pow(size, kEvening);
  }
  if (exact && suitable) {
    std::vector<Census> census(panels.size());
    team.parallel_for(std::ssize(panels),
                      [&](int64_t panel, int) { panels[panel].take_census(of_panel(panel, 0), census[panel]); });
    suitable = suits_pairing(census);
  }
  scaled[format.verdict()] = suitable ? 1 : 0;
  if (!suitable) return;

  const bool centres = !statistics.mean.empty();
  for (int64_t matrix = 0; centres && matrix < format.matrices; ++matrix) {
    balance_factors(std::span(panels).subspan(matrix * per_matrix, per_matrix), of_matrix(statistics.deviation, matrix),
                    of_matrix(factors, matrix), team);
  }
  std::fill(scaled + format.column_starts(0), scaled + format.verdict(), 0.0F);
  team.parallel_for(std::ssize(panels), [&](int64_t panel, int) {
    if (centres) panels[panel].write_starts(of_matrix(statistics.mean, panel / per_matrix), scaled);
    panels[panel].encode(of_panel(panel, 0), scaled);
  });
  for (int64_t matrix = 0; matrix < format.matrices; ++matrix) {
    for (const ScaledFormat::Block& block : format.blocks) {
      for (int64_t k = 0; k < block.depth.size(); ++k) {
        const int64_t index = matrix * format.depth + block.depth.begin + k;
        scaled[format.depth_factors(matrix) + block.factor_offset + k] = factors[index];
        if (centres)
          scaled[format.depth_shifts(matrix) + block.factor_offset + k] = -statistics.mean[index] * factors[index];
      }
    }
  }
}

}  // namespace fusewright::native
