#pragma once

#include "engines/native/kernels/panels.h"
#include "engines/native/kernels/register_tile.h"

namespace fusewright::native {

/// The right operand of a contraction that `packs_b`. Blocks come strip by strip, and within a strip by depth.
class BlockPacker {
 public:
  BlockPacker(const Packing& packing, const SizeValues& sizes);

  void pack(const runtime::Frame& frame, const Packer::Block& block, std::byte* to) const;
  /// Makes a tile, one of the `calls` that use this block, prefetch its share of what is packed later.
  void aim_prefetch(const runtime::Frame& frame, const Packer::Block& block, int64_t call, int64_t calls,
                    TileArguments& tile) const;

 private:
  Packer packer_;
  BufferId buffer_;
  int64_t panel_bytes_;  // At one depth.
  int64_t column_stride_;
  int64_t depth_stride_;
};

}  // namespace fusewright::native
