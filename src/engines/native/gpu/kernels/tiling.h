#pragma once

#include "engines/native/codegen/target.h"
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
  /// In a *round* each warp does one step. The operands of this many lie in shared memory, or are on their way there.
  int stages;
  int resident_blocks;

  int slices() const { return kBlockWarps / (rows.warps * columns.warps); }
  int tile_words() const { return rows.lines() * columns.lines(); }
  /// Of the sums in shared memory. The rows that a warp stores at once then meet different banks.
  int pitch() const { return columns.lines() + 8; }
  int slice_words() const { return rows.lines() * pitch(); }
  int64_t sums_bytes() const { return kWord * slices() * slice_words(); }
  std::string key() const;
};

/// A contraction at one set of sizes, as far as its tiling depends on it.
struct TilingProblem {
  struct Side {
    int64_t lines;
    int64_t square_bytes;  ///< Of one step.
    bool has_vectors;
    bool operator==(const Side&) const = default;
  };
  int64_t batches;
  Side rows;
  Side columns;
  int64_t steps;
  bool splits_operands;
  bool operator==(const TilingProblem&) const = default;
};

int64_t count_tiles(const TilingProblem& problem, const Tiling& tiling);
/// The one that a model of the machine expects to be fastest. It does not depend on any timing.
Tiling choose_tiling(const TilingProblem& problem, const Machine& machine);

}  // namespace fusewright::native::gpu
