#pragma once

#include "engines/native/kernels/contraction.h"

namespace fusewright::native {

/// The depth summed in registers before it is added to the result. It bounds the weights in use, and the rounding.
constexpr int64_t kDepthBlock = 256;
/// A transposed left operand is turned in slabs of this many blocks, which then lie side by side in each row.
constexpr int64_t kBlocksPerSlab = 2;

/// What one call of a register tile sums.
struct DepthBlock {
  Range depth;        ///< In words.
  int64_t first_run;  ///< In `DepthBlocks::run_offsets`.
  int64_t run_count;
  int64_t run_length;
  int64_t paired_length = 0;
  Range bytes;  ///< In a column of B.
};

/// A contraction's depth, cut into blocks of about equal length.
struct DepthBlocks {
  DepthBlocks(const Contraction& contraction, const SizeValues& sizes);

  std::vector<DepthBlock> blocks;
  std::vector<int64_t> run_offsets;  ///< Bytes into a row of A.
  int64_t words = 0;
  int64_t longest = 0;          ///< The words of a block.
  int64_t multiplications = 0;  ///< For each result.
};

}  // namespace fusewright::native
