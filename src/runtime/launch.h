#pragma once

#include <functional>

#include "runtime/kernel.h"

namespace fusewright::runtime {

/// Work that needs no barrier: one kernel cut into rectangles, or part of a chain cut into bands of rows.
///
/// The first steps may be a feeder, which makes the buffer that the next step slides a window over. For each band it
/// makes only the rows that the window has not reached before, so that this buffer too stays in cache.
struct Launch {
  struct Step {
    const Kernel* kernel;
    std::unique_ptr<BoundKernel> bound;
  };
  /// A buffer of which only the present band exists, in the thread's scratch.
  struct LocalBuffer {
    BufferId buffer;
    bool of_feeder;
    int64_t row_bytes;
    int64_t offset;
  };
  /// A buffer that the launch works through from start to end as it goes through its rows.
  struct Stream {
    BufferId buffer;
    int64_t bytes;
  };
  /// Takes the rows that a step has just made, and the thread's table of buffers.
  using AfterStep = std::function<void(const Launch&, const Step&, Range rows, std::byte* const* buffers)>;

  std::vector<Step> steps;
  size_t feeder_steps = 0;
  int64_t row_parts = 1;
  int64_t column_parts = 1;
  bool goes_along_rows = false;  ///< Whether successive tasks share their rows, rather than their columns.
  int64_t bands_per_task = 1;
  std::vector<LocalBuffer> locals;  ///< Sorted by buffer.
  int64_t local_bytes = 0;
  std::vector<Stream> streams;  ///< Those worth fetching a band ahead.
  double operations = 0;

  const BoundKernel& first_after_feeder() const { return *steps[feeder_steps].bound; }
  int64_t tasks() const { return row_parts * column_parts; }
  int64_t bands() const { return row_parts * bands_per_task; }
  Range band(int64_t index) const { return Range{0, first_after_feeder().rows}.part(index, bands()); }
  /// Null if the buffer is not local.
  const LocalBuffer* find_local(BufferId buffer) const;
  int64_t scratch_bytes() const;
  double cycles() const;
  /// `buffers` is the thread's own table, in which the local buffers are set here. Each step's time is added to
  /// `step_seconds`, if that is given.
  void run_task(int64_t task, std::byte** buffers, std::byte* scratch, double* step_seconds = nullptr,
                const AfterStep* after_step = nullptr) const;
};

}  // namespace fusewright::runtime
