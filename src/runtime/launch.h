#pragma once

#include "runtime/chains.h"

namespace fusewright::runtime {

/// What runs between two barriers: one kernel cut into rectangles, or part of a chain cut into bands of rows.
struct Launch {
  struct Step {
    const Kernel* kernel;
    std::unique_ptr<BoundKernel> bound;
  };
  /// A buffer of which only the present band exists, in the thread's scratch.
  struct LocalBuffer {
    BufferId buffer;
    int64_t row_bytes;
    int64_t offset;
  };

  /// A buffer that the launch works through from start to end as it goes through its rows.
  struct Stream {
    BufferId buffer;
    int64_t bytes;
  };

  std::vector<Step> steps;
  int64_t row_parts = 1;
  int64_t column_parts = 1;
  std::vector<LocalBuffer> locals;
  int64_t local_bytes = 0;
  std::vector<Stream> streams;  ///< Those worth fetching a band ahead.
  double operations = 0;

  int64_t tasks() const { return row_parts * column_parts; }
  bool is_local(BufferId buffer) const;
  int64_t scratch_bytes() const;
  /// `buffers` is the thread's own table, in which the local buffers are set here.
  void run_task(int64_t task, std::byte** buffers, std::byte* scratch) const;
};

/// Binds the chains and cuts them into launches and tasks.
std::vector<Launch> plan_launches(const KernelGraph& graph, std::span<const Chain> chains, const SizeValues& sizes,
                                  int threads);

}  // namespace fusewright::runtime
