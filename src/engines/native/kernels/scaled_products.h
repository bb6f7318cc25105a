#pragma once

#include "engines/native/codegen/code_library.h"
#include "engines/native/kernels/panels.h"
#include "engines/native/kernels/products.h"

/// The operands of paired products and of every precision below float32.
///
/// Each depth index of the weights is divided by a factor that evens them out, and A is multiplied by it, which tames
/// outlier channels. If A's mean is known, it is taken out first, and its exact product with the weights is added to
/// the result. Then, for each block of depth, every row of A and every column of B gets a scale of its own, and the
/// block's sum is multiplied by both as it joins the float32 result. So no row affects another, and NaN and infinity
/// travel in the scale.
///
/// - int16: a row's or column's L2 norm is at most `kMostInt16Norm`, so by Cauchy-Schwarz no sum overflows.
/// - int8: columns span -127 to 127, and rows 0 to 255 with a zero point.
/// - Paired float32 rounds well only if a and b are alike in size, so both get unit mean square, exactly, by powers of
///   two, and signs that vary along the depth keep the extra terms from piling up. A result then errs, as the plain sum
///   does, by a few roundings of its row's size times its column's. The plain sum does better only where weights near
///   zero hide large inputs, so weights with more such entries than chance gives are not paired.
namespace fusewright::native {

/// The root of 2^31, less room for the rounding of the norm itself.
constexpr float kMostInt16Norm = 46338;

/// Where everything lies for a stack of matrices.
struct ScaledFormat {
  struct Block {
    Range depth;
    /// Its place in a panel. Word j of each vector holds, from the low bits up, element j of successive vectors of
    /// depth.
    Range words;
    int64_t paired_words;
    int64_t row_offset;     ///< In words, in a scaled row.
    int64_t factor_offset;  ///< Among a matrix's depth factors, and among its shifts.
  };

  /// The depth is `runs` runs of `run_length`; no block spans two.
  ScaledFormat(Products products, int64_t matrices, int64_t runs, int64_t run_length, int64_t padded_columns,
               PanelShape panels);

  Products products;
  int64_t matrices;
  int64_t depth;
  int64_t padded_columns;
  PanelShape panels;
  std::vector<Block> blocks;
  /// A scaled row of A holds the blocks and then, from this word on, each block's correction and scale.
  int64_t row_terms = 0;
  int64_t row_words = 0;

  int64_t panel_depth() const { return blocks.back().words.end; }
  /// The bytes from the start of the panels to the one whose first column is this.
  int64_t panel_offset(int64_t matrix, int64_t column) const {
    return (matrix * padded_columns + column) * products.weight_bytes(panel_depth());
  }
  /// The largest magnitude of an int16 element. Those that are paired must leave room for their sum.
  float most_int16() const { return products.paired ? INT16_MAX / 2 : INT16_MAX; }

  // The weights' buffer holds the panels and then the following, at these offsets in words.
  /// A panel's corrections and then its scales, for one block. `column` is the panel's first.
  int64_t column_terms(int64_t matrix, int64_t column, int64_t block) const {
    const int64_t width = std::min(panels.width(), padded_columns - column);
    return panel_words_ + 2 * ((matrix * padded_columns + column) * std::ssize(blocks) + block * width);
  }
  /// What each column's result starts from, below float32.
  int64_t column_starts(int64_t matrix) const {
    return panel_words_ + (2 * matrices * std::ssize(blocks) + matrix) * padded_columns;
  }
  /// What A is multiplied by at each depth index, and what is then added to it below float32.
  int64_t depth_factors(int64_t matrix) const { return column_starts(matrices) + 2 * matrix * factor_count_; }
  int64_t depth_shifts(int64_t matrix) const { return depth_factors(matrix) + factor_count_; }
  /// Nonzero if the weights could be put in this format.
  int64_t verdict() const { return depth_factors(matrices); }
  int64_t weight_words() const { return verdict() + 1; }

 private:
  int64_t panel_words_ = 0;
  int64_t factor_count_ = 0;
};

/// The mean and the standard deviation of A, by matrix and depth index. Both are empty if they are unknown.
struct DepthStatistics {
  std::vector<float> mean;
  std::vector<float> deviation;
};

/// Turns plainly packed panels into the format and sets its verdict. Weights that are not finite, or that would round
/// badly if paired in float32, are refused, and only the verdict is written. For float32, `plain` may be `scaled`.
void scale_weights(const ScaledFormat& format, const float* plain, const DepthStatistics& statistics, float* scaled,
                   int threads);

/// The left operand of a contraction, to be scaled for these weights.
struct RowScaling {
  Access rows;
  Run groups;    ///< One for each matrix.
  Layout depth;  ///< Its innermost run has stride one.
  BufferId weights;
  BufferId scaled;  ///< Rows of `groups.extent * format.row_words`.
  ScaledFormat format;
};

std::unique_ptr<runtime::Kernel> make_row_scaling_kernel(RowScaling scaling, std::span<const runtime::Buffer> buffers,
                                                         CodeLibrary& code);

}  // namespace fusewright::native
