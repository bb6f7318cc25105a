#pragma once

#include "engines/native/kernels/depth_blocks.h"

namespace fusewright::native {

/// The left operand of a contraction that `turns_a`, which the tiles read from slabs of some of its rows and depth.
class TurnedOperand {
 public:
  /// The bytes from one row of a slab to the next: an odd number of cache lines.
  static constexpr int64_t kPitch = kBlocksPerSlab * kDepthBlock * kWord + kCacheLine;

  struct Slab {
    int64_t group;
    Range rows;
    Range depth;
  };

  TurnedOperand(const Contraction& contraction, const SizeValues& sizes);

  void turn(const runtime::Frame& frame, const Slab& slab, std::byte* to) const;
  /// The memory that turning it will read, if that is one stretch; else nothing.
  std::span<const std::byte> source(const runtime::Frame& frame, const Slab& slab) const;

 private:
  const std::byte* element(const runtime::Frame& frame, const Slab& slab, int64_t row) const;

  BufferId buffer_;
  int64_t offset_;
  BoundLayout rows_;
  int64_t group_stride_;
  int64_t depth_stride_;
};

}  // namespace fusewright::native
