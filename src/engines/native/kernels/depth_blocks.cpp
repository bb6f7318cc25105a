#include "engines/native/kernels/depth_blocks.h"

#include <algorithm>

namespace fusewright::native {
namespace {

/// Long runs of adjacent elements are split, and short ones gathered.
void cut_in_place(const BoundLayout& layout, int64_t element_bytes, DepthBlocks& cut) {
  const int64_t elements = layout.innermost().stride == 1 ? layout.innermost().extent : 1;
  const int64_t runs = layout.count() / elements;
  const int64_t length = ceil_div(elements * element_bytes, kWord);
  const int64_t pieces = ceil_div(length, kDepthBlock);
  const int64_t blocks = pieces > 1 ? runs * pieces : std::min(runs, ceil_div(runs * length, kDepthBlock));
  for (int64_t run = 0; run < runs; ++run) {
    for (int64_t piece = 0; piece < pieces; ++piece) {
      cut.run_offsets.push_back(layout.offset(run * elements) * element_bytes +
                                Range{0, length}.part(piece, pieces).begin * kWord);
    }
  }
  for (int64_t block = 0, k = 0; block < blocks; ++block) {
    const Range members = Range{0, runs * pieces}.part(block, blocks);
    const int64_t run_length = Range{0, length}.part(block % pieces, pieces).size();
    cut.blocks.push_back({{k, k + members.size() * run_length}, members.begin, members.size(), run_length});
    k = cut.blocks.back().depth.end;
  }
}

void cut_for_slabs(int64_t words, DepthBlocks& cut) {
  const int64_t blocks = ceil_div(words, kDepthBlock);
  for (int64_t block = 0; block < blocks; ++block) {
    const Range depth = Range{0, words}.part(block, blocks);
    cut.blocks.push_back({depth, block, 1, depth.size()});
    cut.run_offsets.push_back((depth.begin - cut.blocks[block - block % kBlocksPerSlab].depth.begin) * kWord);
  }
}

void adopt_blocks(const ScaledFormat& format, DepthBlocks& cut) {
  for (const ScaledFormat::Block& block : format.blocks) {
    cut.blocks.push_back({block.words, std::ssize(cut.run_offsets), 1, block.words.size(), block.paired_words});
    cut.run_offsets.push_back(block.row_offset * kWord);
  }
}

}  // namespace

DepthBlocks::DepthBlocks(const Contraction& contraction, const SizeValues& sizes) {
  if (contraction.scaled) {
    adopt_blocks(*contraction.scaled, *this);
  } else if (contraction.turns_a) {
    cut_for_slabs(sizes(count_of(contraction.depth)), *this);
  } else {
    cut_in_place(BoundLayout(contraction.depth, sizes), contraction.element_bytes(), *this);
  }
  for (DepthBlock& block : blocks) {
    block.bytes = {contraction.products.weight_bytes(block.depth.begin),
                   contraction.products.weight_bytes(block.depth.end)};
    words = block.depth.end;
    longest = std::max(longest, block.depth.size());
    multiplications += block.depth.size() - block.paired_length / 3;
  }
}

}  // namespace fusewright::native
