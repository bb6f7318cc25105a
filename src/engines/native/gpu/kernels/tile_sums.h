#pragma once

#include "engines/native/gpu/kernels/tile_results.h"

namespace fusewright::native::gpu {

/// All that the code of a contraction is made from.
struct TiledCode {
  const Contraction& contraction;
  const Epilogue& epilogue;
  Tiling tiling;
  NestForm form;
  Fragments a;
  Fragments b;

  /// What one slice of the depth takes in shared memory for a round: A's fragments, and then B's.
  int64_t slice_bytes() const { return tiling.rows.warps * a.step_bytes() + tiling.columns.warps * b.step_bytes(); }
  int64_t round_bytes() const { return tiling.slices() * slice_bytes(); }
};

/// Leaves the sums of each slice of the depth at the start of shared memory, as `Tiling` lays them out. A barrier must
/// follow. It waits for the kernel's inputs itself, having started on the weights.
void sum_tile(Emitter& emitter, const TiledCode& code, const TileResults& tile);

}  // namespace fusewright::native::gpu
