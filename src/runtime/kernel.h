#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/numbers.h"
#include "runtime/lookahead.h"
#include "sizes/size_context.h"

namespace fusewright::runtime {

/// An index into `KernelGraph::buffers`.
using BufferId = int;

struct Buffer {
  enum class Kind : uint8_t { Temporary, Input, Output, Constant };
  Kind kind;
  DType type;
  Dim elements;
  int index = 0;                    ///< Which input or output.
  const std::byte* data = nullptr;  ///< A constant's elements.

  /// Throws `Error` if that is absurdly many.
  int64_t bytes(const SizeValues& sizes) const {
    return count_elements({sizes(elements)}) * static_cast<int64_t>(size_of(type));
  }
};

/// What one thread's call of a kernel works on.
struct Frame {
  std::byte* const* buffers;  ///< By `BufferId`.
  std::byte* scratch;         ///< The thread's own, aligned to a cache line.
  Lookahead& lookahead;

  /// For a part of a kernel that has its scratch this many bytes further on.
  Frame beyond(int64_t bytes) const { return {buffers, scratch + bytes, lookahead}; }
};

/// A kernel with its sizes settled: a grid of independent cells, any rectangle of which can be computed on its own.
/// The bits of a result do not depend on how the grid is cut.
class BoundKernel {
 public:
  virtual ~BoundKernel() = default;
  virtual void run(const Frame& frame, Range rows, Range columns) const = 0;

  /// For a kernel with a `window`: the rows of that buffer, of `window_row_bytes` each, that these rows read.
  virtual Range window_rows(Range /*rows*/) const { return {}; }
  int64_t window_row_bytes = 0;

  int64_t rows = 1;
  int64_t columns = 1;
  int64_t scratch_bytes = 0;
  /// A rough time on one core, which decides how finely the grid is cut.
  double cycles = 0;
  /// Floating-point operations in contractions.
  double operations = 0;
  /// Bytes that every row of a group of `sharing_rows` reads in full, so that thin bands of rows cost more.
  int64_t shared_bytes = 0;
  int64_t sharing_rows = 1;
  /// A band of fewer rows, unless it is such a group, would repeat too much of what other bands do.
  int64_t least_band = 1;
  /// Whether cutting between columns moves less data than cutting between rows.
  bool prefers_column_cuts = false;
};

/// A kernel's reading or writing of a buffer.
struct Use {
  BufferId buffer;
  /// Whether the buffer divides evenly among the kernel's rows, each touching only its own part.
  bool by_rows = false;
  /// A bound on the elements touched, where that may be far from all.
  std::optional<Dim> most_elements;
};

struct Derivation;

/// One step of a program, for all sizes of a variant, as far as it is the same on any processor.
class KernelOutline {
 public:
  virtual ~KernelOutline() = default;
  virtual std::string describe(const SizeValues& sizes) const = 0;

  template <class Visit>
  void for_each_use(const Visit& visit) const {
    for (const Use& use : reads) visit(use);
    for (const Use& use : writes) visit(use);
  }

  Dim rows = 1;
  std::vector<Use> reads;
  std::vector<Use> writes;
  /// Pairs of an input and an output that may be the same memory, since it reads each element before it writes that.
  std::vector<std::pair<BufferId, BufferId>> overwritable;
  bool may_fail = false;  ///< Whether it checks indices.
  std::set<int> origins;  ///< Indices into `KernelGraph::origins`.
  /// Those of its origins that are `KernelContents::stitched`, and `recomputed`.
  std::set<int> stitched;
  std::set<int> recomputed;
  std::set<std::pair<int, BufferId>> results;  ///< Each of its writes, after the origin that makes it.
  /// The origin that its time counts towards, if it is part of a layer whose precision can change.
  std::optional<int> layer;
  std::vector<int> stages;                       ///< Indices into the derivation's stages.
  std::shared_ptr<const Derivation> derivation;  ///< May be null.
};

/// One that runs on the CPU.
class Kernel : public KernelOutline {
 public:
  virtual std::unique_ptr<BoundKernel> bind(const SizeValues& sizes) const = 0;

  /// A buffer that it reads only through a window, which moves forward as its own rows do.
  std::optional<BufferId> window;
};

struct Borders;

/// Kernels in an order that respects their uses. Several may write one buffer, each its own part.
template <class SomeKernel>
struct GraphOf {
  std::vector<Buffer> buffers;
  std::vector<std::unique_ptr<SomeKernel>> kernels;
  std::vector<std::string> origins;
  std::shared_ptr<const Borders> borders;

  /// That of the last node that the kernel computes.
  std::string_view label_of(const KernelOutline& kernel) const {
    const int origin = *kernel.origins.rbegin();
    return origin < 0 ? std::string_view() : origins[origin];
  }
};
using KernelGraph = GraphOf<Kernel>;

}  // namespace fusewright::runtime
