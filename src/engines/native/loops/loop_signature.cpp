#include <algorithm>
#include <bit>
#include <utility>

#include "engines/native/loops/loop_generator.h"

namespace fusewright::native {

LoopSignature::LoopSignature(const LoopNest& nest) : key_("loop") {
  // The caller's ranges bound the outermost row axis and the columns, so their extents are no part of the code.
  bool outermost_row_axis = true;
  for (size_t axis = 0; axis < nest.axes.size(); ++axis) {
    key_ += nest.axes[axis].reduced ? " r" : " k";
    const bool inner_row_axis = nest.is_row_axis(axis) && !std::exchange(outermost_row_axis, false);
    if (nest.axes[axis].reduced || inner_row_axis) add(nest.axes[axis].extent);
  }
  for (const LoopNest::Op& op : nest.ops) {
    key_ += fmt::format("; {}{} {} {} {} {} {}", static_cast<int>(op.kind), op.touches_memory() ? "m" : "",
                        static_cast<int>(op.type), prim::name_of(op.scalar_op), fmt::join(op.operands, ","),
                        std::bit_cast<uint64_t>(op.number), op.integer);
    for (const Dim stride : op.strides) add(stride);
    for (const LoopNest::IndexedAxis& axis : op.indexed) {
      add(axis.extent);
      add(axis.stride);
    }
  }
  for (const LoopNest::Op& op : nest.ops) {
    of_op_.push_back(std::ssize(parameters_));
    if (!op.strides.empty()) parameters_.insert(parameters_.end(), {op.buffer, op.offset});
  }
}

int64_t LoopSignature::parameter_of(Dim dim) const { return std::ranges::find(parameters_, dim) - parameters_.begin(); }

void LoopSignature::add(Dim dim) {
  if (!dim.is_static() && parameter_of(dim) == std::ssize(parameters_)) parameters_.push_back(dim);
  key_ += dim.is_static() ? fmt::format(" {}", dim) : fmt::format(" ${}", parameter_of(dim));
}

}  // namespace fusewright::native
