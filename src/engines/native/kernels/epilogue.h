#pragma once

#include "engines/native/kernels/simple_epilogue.h"
#include "engines/native/loops/loop_routine.h"

namespace fusewright::native {

/// A call to the loop takes about this many sums, which share its start and still lie in the first-level cache.
constexpr int64_t kSumsPerEpilogueCall = 1536;

/// A matrix that an epilogue's loop reads or writes, and that is too large to wait for it in a core's caches.
struct DistantMatrix {
  BufferId buffer;
  int64_t element_bytes;
  int64_t offset;
  int64_t pitch;
};

struct BoundEpilogue {
  /// Starts to fetch what the loop will touch for this part of the result. Call it before making those sums.
  void prefetch(const runtime::Frame& frame, Range rows, Range columns) const {
    for (const auto& [buffer, element_bytes, offset, pitch] : distant) {
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        const std::byte* const start = frame.buffers[buffer] + (offset + row * pitch + columns.begin) * element_bytes;
        for (int64_t line = 0; line < columns.size() * element_bytes; line += kCacheLine)
          __builtin_prefetch(start + line, 0, 2);
      }
    }
  }

  std::vector<DistantMatrix> distant;
  std::optional<BoundSimpleEpilogue> simple;
  BoundLoop general;
};

/// What a kernel does with each tile of its sums: in registers if that is simple, and otherwise by a loop of its own
/// while the tile is in the first-level cache. Both give the same bits.
class Epilogue {
 public:
  /// With `ragged`, some tiles end in part of a vector, which the kernel cannot store itself.
  Epilogue(const LoopNest& nest, bool ragged, CodeLibrary& code)
      : simple_(SimpleEpilogue::recognize(nest)), summary_(nest.ops.size() > 2 ? " + " + summarize(nest) : "") {
    if (!simple_ || ragged) general_.emplace(nest, code);
  }

  const std::string& summary() const { return summary_; }
  double cycles_per_point() const { return simple_ ? 0 : general_->cycles_per_point(); }

  BoundEpilogue bind(const SizeValues& sizes) const;

 private:
  std::optional<SimpleEpilogue> simple_;
  std::optional<LoopRoutine> general_;
  std::string summary_;
};

}  // namespace fusewright::native
