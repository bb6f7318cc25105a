#include "engines/native/kernels/block_packer.h"

namespace fusewright::native {

BlockPacker::BlockPacker(const Packing& packing, const SizeValues& sizes)
    : packer_(packing, sizes),
      buffer_(packing.matrices.buffer),
      panel_bytes_(packing.panels.width() * kWord),
      column_stride_(sizes(packing.columns.stride)),
      depth_stride_(sizes(packing.depth[0].stride)) {}

void BlockPacker::pack(const runtime::Frame& frame, const Packer::Block& block, std::byte* to) const {
  packer_.pack(frame.buffers[buffer_], block, reinterpret_cast<float*>(to));
}

void BlockPacker::aim_prefetch(const runtime::Frame& frame, const Packer::Block& block, int64_t call, int64_t calls,
                               TileArguments& tile) const {
  const auto [matrix, columns, depth] = block;
  const std::byte* const next_strip = packer_.element(frame.buffers[buffer_], matrix, columns.end);
  const int64_t line_bytes = columns.size() * kWord;
  const int64_t read = depth.size() * panel_bytes_;
  if (column_stride_ != 1) {
    // A strip of a whole transposed matrix is one stretch of memory.
    const int64_t share = column_stride_ == packer_.depth() ? depth.size() * line_bytes / calls : 0;
    tile.prefetch = next_strip + depth.begin * line_bytes + call * share;
    tile.prefetch_step = prefetch_step(share, read);
    return;
  }
  // Each call goes down the next block, one cache line wide.
  const int64_t pitch = depth_stride_ * kWord;
  const auto [turn, line] = std::div(call, ceil_div(line_bytes, kCacheLine));
  const int64_t first = turn * read / kBytesPerPrefetch;
  const std::byte* const next = depth.end == packer_.depth() ? next_strip : next_strip - line_bytes + depth.end * pitch;
  tile.prefetch = next + (first < depth.size() ? first * pitch + line * kCacheLine : 0);
  tile.prefetch_step = first < depth.size() ? pitch : 0;
}

}  // namespace fusewright::native
