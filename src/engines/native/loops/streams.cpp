#include "engines/native/loops/streams.h"

#include <algorithm>

namespace fusewright::native {
namespace {

using Op = LoopNest::Op;
using runtime::Buffer;

/// Fetching ahead slows what stays in the last cache, and storing past it slows what could have stayed there.
constexpr int64_t kBytesWorthFetching = 16 << 20;
constexpr int64_t kBytesBeyondCaches = 24 << 20;

}  // namespace

void choose_streams(LoopNest& nest, std::span<const Buffer> buffers) {
  const auto is_stream = [](const Op& op) {
    return op.touches_memory() && op.indexed.empty() && op.strides.back() == 1 &&
           std::ranges::count(op.strides, Dim(0)) == 0;
  };
  int64_t bytes = 0;
  for (const Op& op : nest.ops) {
    if (is_stream(op))
      bytes +=
          std::min(nest.points().hint(), buffers[op.buffer].elements.hint()) * static_cast<int64_t>(size_of(op.type));
  }
  for (Op& op : nest.ops) {
    if (!is_stream(op)) continue;
    // A temporary may lie in a thread's scratch.
    op.is_streamed = op.kind == Op::Kind::Load
                         ? bytes >= kBytesWorthFetching
                         : bytes >= kBytesBeyondCaches && buffers[op.buffer].kind == Buffer::Kind::Output;
  }
}

bool waits_for_memory(const LoopNest& nest) {
  constexpr double kCyclesPerStreamedByte = 2;  // In each lane of a vector.
  double bytes = 0;
  for (const Op& op : nest.ops) bytes += op.is_streamed ? static_cast<double>(size_of(op.type)) : 0;
  return cycles_per_vector(nest) < bytes * kCyclesPerStreamedByte;
}

}  // namespace fusewright::native
