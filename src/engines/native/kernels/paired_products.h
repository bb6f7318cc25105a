#pragma once

#include "engines/native/codegen/code_library.h"
#include "engines/native/kernels/panels.h"

/// Winograd's inner product (1968) trades a multiplication for two additions:
///
///     a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1
///
/// and the last two terms belong to A's row and B's column alone. On a core whose adders stand idle during a matmul,
/// pairing two thirds of the depth keeps every pipe busy, for 1.5 times the multiply-add peak, all in float32.
///
/// The sums round well only if a and b are alike in size, so both are scaled, exactly, by powers of two: each depth
/// index by its largest weight, and then, for each block of depth, every row and every column to unit mean square.
/// Signs that vary along the depth keep the extra terms from piling up. A result then errs, as the plain sum does, by
/// a few roundings of its row's size times its column's. The plain sum does better only where weights near zero hide
/// large inputs, so weights with many such entries are not paired. No row affects another.
namespace fusewright::native {

/// The depth is taken in chunks, whose first third pairs with the second. What is left of a block is summed plainly.
constexpr int64_t kPairedThird = 16;
constexpr int64_t kPairedChunk = 3 * kPairedThird;

/// Where everything lies for a stack of matrices.
struct PairedFormat {
  struct Block {
    Range depth;
    int64_t row_offset;  ///< Where it starts in a scaled row.
  };

  /// The depth is `runs` runs of `run_length`; no block spans two.
  PairedFormat(int64_t matrices, int64_t runs, int64_t run_length, int64_t padded_columns, PanelShape panels);

  int64_t matrices;
  int64_t depth;
  int64_t padded_columns;
  PanelShape panels;
  std::vector<Block> blocks;
  /// A scaled row of A holds the blocks and then, from here, each block's correction and scale.
  int64_t row_terms;
  int64_t row_elements;

  // The weights' buffer holds the packed panels and then the following, at these offsets in elements.
  /// A panel's corrections and then its scales, for one block. `column` is the panel's first.
  int64_t column_terms(int64_t matrix, int64_t column, int64_t block) const {
    const int64_t width = std::min(panels.width(), padded_columns - column);
    return matrices * padded_columns * depth +
           2 * ((matrix * padded_columns + column) * std::ssize(blocks) + block * width);
  }
  /// What A is multiplied by at each depth index, laid out as a scaled row.
  int64_t depth_factors(int64_t matrix) const { return column_terms(matrices, 0, 0) + matrix * row_elements; }
  /// Nonzero if the weights were paired.
  int64_t verdict() const { return depth_factors(matrices); }
  int64_t weight_elements() const { return verdict() + 1; }
};

/// Turns plainly packed panels into paired form, in place, unless they would round badly. Sets the verdict.
void pair_weights(const PairedFormat& format, float* weights, int threads);

/// The left operand of a contraction, to be scaled for these weights.
struct RowScaling {
  Access rows;
  Run groups;    ///< One for each matrix.
  Layout depth;  ///< Its innermost run has stride one.
  BufferId weights;
  BufferId scaled;  ///< Rows of `groups.extent * format.row_elements`.
  PairedFormat format;
};

std::unique_ptr<runtime::Kernel> make_row_scaling_kernel(RowScaling scaling, std::span<const runtime::Buffer> buffers,
                                                         CodeLibrary& code);

}  // namespace fusewright::native
