#include "engines/native/kernels/turned_operand.h"

#include <algorithm>

#include "engines/native/kernels/transpose.h"

namespace fusewright::native {

TurnedOperand::TurnedOperand(const Contraction& contraction, const SizeValues& sizes)
    : buffer_(contraction.a.buffer),
      offset_(sizes(contraction.a.offset)),
      rows_(contraction.a.layout, sizes),
      group_stride_(sizes(contraction.groups.stride)),
      depth_stride_(BoundLayout(contraction.depth, sizes).innermost().stride) {}

void TurnedOperand::turn(const runtime::Frame& frame, const Slab& slab, std::byte* to) const {
  const int64_t line_length = rows_.innermost().extent;
  for (int64_t row = slab.rows.begin, end = 0; row < slab.rows.end; row = end) {
    end = std::min(slab.rows.end, row - row % line_length + line_length);
    transpose_words(element(frame, slab, row), depth_stride_, to + (row - slab.rows.begin) * kPitch, kPitch / kWord,
                    slab.depth.size(), end - row);
  }
}

std::span<const std::byte> TurnedOperand::source(const runtime::Frame& frame, const Slab& slab) const {
  const int64_t elements = slab.rows.size() == depth_stride_ ? slab.depth.size() * depth_stride_ : 0;
  return {element(frame, slab, slab.rows.begin), static_cast<size_t>(elements * kWord)};
}

const std::byte* TurnedOperand::element(const runtime::Frame& frame, const Slab& slab, int64_t row) const {
  return frame.buffers[buffer_] +
         (offset_ + rows_.offset(row) + slab.group * group_stride_ + slab.depth.begin * depth_stride_) * kWord;
}

}  // namespace fusewright::native
