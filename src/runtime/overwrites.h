#pragma once

#include "runtime/kernel.h"

namespace fusewright::runtime {

/// Answers `Plan::can_overwrite` for a list of launches.
class Overwrites {
 public:
  /// A launch is given as its kernels.
  Overwrites(std::span<const std::vector<const KernelOutline*>> launches, std::span<const Buffer> buffers);

  bool allows(std::optional<size_t> input, size_t output) const;

 private:
  /// The last launch that reads an input, or the first that writes an output.
  struct Touch {
    int launch = -1;
    const KernelOutline* kernel = nullptr;  // Null if several in that launch do.
    BufferId buffer = 0;
  };

  std::vector<Touch> last_reads_;
  std::vector<Touch> first_writes_;
  int last_that_may_fail_ = -1;
};

}  // namespace fusewright::runtime
