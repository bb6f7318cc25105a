#pragma once

#include "engines/native/kernels/simple_epilogue.h"
#include "engines/native/loops/loop_routine.h"

namespace fusewright::native {

/// A call to the loop takes about this many sums, which share its start and still lie in the first-level cache.
constexpr int64_t kSumsPerEpilogueCall = 1536;

struct BoundEpilogue {
  std::optional<BoundSimpleEpilogue> simple;
  BoundLoop general;
};

/// What a kernel does with each tile of its sums: in registers if that is simple, and otherwise by a loop of its own
/// while the tile is in the first-level cache. Both give the same bits.
class Epilogue {
 public:
  /// With `ragged`, some tiles end in part of a vector, which only the loop can store.
  Epilogue(const LoopNest& nest, bool ragged, CodeLibrary& code)
      : simple_(SimpleEpilogue::recognize(nest)), summary_(nest.ops.size() > 2 ? " + " + summarize(nest) : "") {
    if (!simple_ || ragged) general_.emplace(nest, code);
  }

  const std::string& summary() const { return summary_; }
  double cycles_per_point() const { return simple_ ? 0 : general_->cycles_per_point(); }

  BoundEpilogue bind(const SizeValues& sizes) const {
    BoundEpilogue bound;
    if (simple_) bound.simple.emplace(*simple_, sizes);
    if (general_) bound.general = general_->bind(sizes);
    return bound;
  }

 private:
  std::optional<SimpleEpilogue> simple_;
  std::optional<LoopRoutine> general_;
  std::string summary_;
};

}  // namespace fusewright::native
