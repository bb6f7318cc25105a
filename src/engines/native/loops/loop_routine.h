#pragma once

#include "engines/native/codegen/code_library.h"
#include "engines/native/loops/loop_generator.h"

namespace fusewright::native {

/// Part of a contraction's result, for its epilogue: the element of the first row and column asked for, and the bytes
/// from one row to the next.
struct Tile {
  const float* data = nullptr;
  int64_t pitch = 0;
};

/// A nest's routine with its sizes settled.
class BoundLoop {
 public:
  /// Throws `Error` if a gather meets an index out of range. Inline, since a tile that is passed on the stack is read
  /// back wider than it was written, and that waits for every earlier store.
  void run(const runtime::Frame& frame, Range rows, Range columns, Tile tile = {}) const {
    const int64_t fault = routine_(LoopArguments{frame.buffers, parameters_.data(), frame.scratch, rows, columns,
                                                 tile.data, tile.pitch, block_rows_});
    if (fault != 0) report_bad_index(fault, frame);
  }
  int64_t scratch_bytes() const { return scratch_bytes_; }

 private:
  friend class LoopRoutine;
  [[noreturn]] void report_bad_index(int64_t fault, const runtime::Frame& frame) const;

  const LoopNest* nest_ = nullptr;
  Routine routine_;
  std::vector<int64_t> parameters_;
  int64_t scratch_bytes_ = 0;
  int64_t block_rows_ = 1;
};

/// A nest and its code. Buffers, offsets, symbolic sizes, strides between rows and most constants are parameters, so
/// nests of one structure share the code.
class LoopRoutine {
 public:
  LoopRoutine(LoopNest nest, CodeLibrary& code);

  const LoopNest& nest() const { return *nest_; }
  double cycles_per_point() const { return cycles_per_point_; }
  BoundLoop bind(const SizeValues& sizes) const;

 private:
  std::shared_ptr<const LoopNest> nest_;
  Dims parameters_;
  int scratch_rows_ = 0;
  int carried_slots_ = 0;
  double cycles_per_point_;
  Routine routine_;
};

/// A kernel that runs a nest on its own.
std::unique_ptr<runtime::Kernel> make_loop_kernel(LoopNest nest, std::span<const runtime::Buffer> buffers,
                                                  CodeLibrary& code);

}  // namespace fusewright::native
