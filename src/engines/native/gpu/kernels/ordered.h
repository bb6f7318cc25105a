#pragma once

#include "engines/native/gpu/kernels/kernel.h"
#include "primitives/program.h"

/// The primitives whose elements depend on each other. None of their results depends on the order of the threads.
namespace fusewright::native::gpu {

/// Elements that lie side by side.
struct Dense {
  BufferId buffer;
  Dim offset;
  DType type;
};

/// Along the middle axis of [outer, length, inner].
struct Scan {
  prim::ScalarOp op;
  Dense from;
  Dense to;
  Dim outer;
  Dim length;
  Dim inner;
};
std::unique_ptr<Kernel> make_scan_kernel(const Scan& scan);

/// One pass of a stable merge sort of each row's positions: `ways` sorted runs at a time become one.
struct Merge {
  static constexpr int kWaysAtOnce = 8;

  Dense keys;
  bool descending;
  std::optional<Dense> from;  ///< Nothing for runs of one.
  Dense to;
  Dim rows;
  Dim length;
  Dim kept;     ///< The length of the rows of `to`, which takes only the first positions.
  int64_t run;  ///< A power of two.
  int ways;     ///< A multiple of `kWaysAtOnce`.
};
std::unique_ptr<Kernel> make_merge_kernel(const Merge& merge);

/// Each element of the result looks up the updates for its row, and takes them in order.
struct Scatter {
  std::optional<prim::ScalarOp> combine;
  Dense data;
  Dense updates;
  Dense targets;  ///< The row that each update goes to.
  Dense order;    ///< The updates, stably sorted by that.
  Dense to;
  Dim elements;
  Dim row_length;
  Dim update_count;
};
std::unique_ptr<Kernel> make_scatter_kernel(const Scatter& scatter);

}  // namespace fusewright::native::gpu
