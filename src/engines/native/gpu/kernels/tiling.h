#pragma once

#include "engines/native/gpu/kernels/fragments.h"

namespace fusewright::native::gpu {

/// How a contraction is shared out. A block makes one tile of results. Its warps lie along the rows, along the columns
/// and along the depth, which may also be cut into parts for several blocks.
struct Tiling {
  struct Side {
    int squares;  ///< Of one warp.
    int warps;
    int lines() const { return kSquareSide * squares * warps; }
  };
  Side rows;
  Side columns;
  int parts;
  /// Steps whose operands are in registers at once, all but one of them still on their way.
  int stages;

  int slices() const { return kBlockWarps / (rows.warps * columns.warps); }
  int resident_blocks() const { return rows.squares * columns.squares <= 2 ? 2 : 1; }
  std::string key() const;
};

/// A contraction at one set of sizes, as far as its tiling depends on it.
struct TilingProblem {
  struct Side {
    int64_t lines;
    /// Of one square's step: the registers that a thread holds it in, and the lines of the first cache that the warp's
    /// loads of it meet.
    int registers;
    int cache_lines;
  };
  int64_t batches;
  Side rows;
  Side columns;
  int64_t steps;
  bool splits_operands;
};

/// The one that a model of the machine expects to be fastest. It does not depend on any timing.
Tiling choose_tiling(const TilingProblem& problem, const Machine& machine);

}  // namespace fusewright::native::gpu
