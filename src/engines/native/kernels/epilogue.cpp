#include "engines/native/kernels/epilogue.h"

namespace fusewright::native {
namespace {

constexpr int64_t kDistantBytes = 1 << 20;

std::vector<DistantMatrix> distant_matrices(const LoopNest& nest, const SizeValues& sizes) {
  std::vector<DistantMatrix> matrices;
  for (const LoopNest::Op& op : nest.ops) {
    if (!op.touches_memory() || !op.indexed.empty() || op.strides.size() < 2 || op.strides.back() != 1) continue;
    Layout rows;
    for (size_t axis = 0; axis + 1 < nest.axes.size(); ++axis)
      rows.push_back({nest.axes[axis].extent, op.strides[axis]});
    rows = coalesce(rows);
    const auto element_bytes = static_cast<int64_t>(size_of(op.type));
    if (rows.size() == 1 && rows[0].stride != 0 && sizes(nest.points()) * element_bytes >= kDistantBytes)
      matrices.push_back({op.buffer, element_bytes, sizes(op.offset), sizes(rows[0].stride)});
  }
  return matrices;
}

}  // namespace

BoundEpilogue Epilogue::bind(const SizeValues& sizes) const {
  BoundEpilogue bound;
  if (simple_) bound.simple.emplace(*simple_, sizes);
  if (general_) {
    bound.general = general_->bind(sizes);
    bound.distant = distant_matrices(general_->nest(), sizes);
  }
  return bound;
}

}  // namespace fusewright::native
