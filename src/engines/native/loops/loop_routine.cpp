#include "engines/native/loops/loop_routine.h"

#include <algorithm>
#include <cstring>

#include "engines/native/loops/loop_passes.h"
#include "engines/native/loops/loop_walk.h"
#include "engines/native/loops/streams.h"

namespace fusewright::native {
namespace {

/// A loop kernel's grid has one column for this many of the nest's.
constexpr int64_t kColumnsPerCell = kWidestStep;
/// A block of rows stays in the first-level cache from pass to pass.
constexpr int64_t kPointsPerBlock = 1536;

/// What all rows reduce stays in a core's cache up to this size.
constexpr int64_t kMostRereadBytes = 128 << 10;

/// How many columns a band of rows takes at a time: few if each row reduces the same large matrix, as in a matmul.
int64_t strip_columns(const LoopNest& nest, const SizeValues& sizes, int64_t step) {
  const int64_t columns = sizes(nest.columns());
  const size_t rank = nest.axes.size();
  if (columns <= kColumnsPerCell || rank < 3 || !nest.axes[rank - 2].reduced || !nest.is_row_axis(rank - 3))
    return columns;
  const auto reread = std::ranges::find_if(nest.ops, [&](const LoopNest::Op& op) {
    return op.touches_memory() && op.strides[rank - 3] == 0 && op.strides[rank - 2] != 0 && op.strides.back() != 0;
  });
  if (reread == nest.ops.end()) return columns;
  const int64_t column_bytes = sizes(nest.axes[rank - 2].extent) * static_cast<int64_t>(size_of(reread->type));
  return std::max<int64_t>(kMostRereadBytes / std::max<int64_t>(column_bytes * step, 1), 1) * step;
}

class BoundLoopKernel final : public runtime::BoundKernel {
 public:
  BoundLoopKernel(const LoopRoutine& routine, const SizeValues& sizes, int64_t nest_rows, int64_t points, int64_t step)
      : loop_(routine.bind(sizes)),
        nest_columns_(sizes(routine.nest().columns())),
        strip_columns_(strip_columns(routine.nest(), sizes, step)) {
    rows = points == 0 ? 0 : nest_rows;
    columns = ceil_div(nest_columns_, kColumnsPerCell);
    scratch_bytes = loop_.scratch_bytes();
    // Rows whose results lie between each other's would share every cache line.
    prefers_column_cuts = std::ranges::any_of(routine.nest().ops, [&](const LoopNest::Op& op) {
      return op.kind == LoopNest::Op::Kind::Store && sizes(op.strides.back()) > 1;
    });
    constexpr double kCyclesPerRow = 10;
    cycles = static_cast<double>(points) * routine.cycles_per_point() + static_cast<double>(rows) * kCyclesPerRow;
  }

  void run(const runtime::Frame& frame, Range band, Range cells) const override {
    const int64_t end = std::min(cells.end * kColumnsPerCell, nest_columns_);
    for (int64_t first = cells.begin * kColumnsPerCell; first < end; first += strip_columns_)
      loop_.run(frame, band, {first, std::min(first + strip_columns_, end)});
  }

 private:
  BoundLoop loop_;
  int64_t nest_columns_;
  int64_t strip_columns_;
};

class LoopKernel final : public runtime::Kernel {
 public:
  LoopKernel(LoopNest nest, std::span<const runtime::Buffer> buffers, CodeLibrary& code)
      : routine_(std::move(nest), code),
        points_(routine_.nest().points()),
        step_(wide_step(routine_.nest(), code.target())) {
    rows = routine_.nest().rows();
    record_uses(routine_.nest(), buffers, *this);
    overwritable = find_overwritable(routine_.nest(), buffers);
  }

  std::unique_ptr<runtime::BoundKernel> bind(const SizeValues& sizes) const override {
    return std::make_unique<BoundLoopKernel>(routine_, sizes, sizes(rows), sizes(points_), step_);
  }

  std::string describe(const SizeValues& sizes) const override { return describe_loop(routine_.nest(), sizes); }

 private:
  LoopRoutine routine_;
  Dim points_;
  int64_t step_;  // The columns of the routine's widest step.
};

}  // namespace

void BoundLoop::report_bad_index(int64_t fault, const runtime::Frame& frame) const {
  BadIndex bad{};
  std::memcpy(&bad, frame.scratch, sizeof bad);
  fail_bad_index(nest_->ops[fault - 1].origin, bad.index, bad.extent);
}

LoopRoutine::LoopRoutine(LoopNest nest, CodeLibrary& code)
    : nest_(std::make_shared<const LoopNest>(std::move(nest))),
      cycles_per_point_(cycles_per_vector(*nest_) / code.target().lanes) {
  const LoopPasses plan(*nest_);
  scratch_rows_ = plan.scratch_rows;
  carried_slots_ = plan.carried_slots;
  const LoopSignature signature(*nest_);
  parameters_ = signature.parameters();
  routine_ = code.request(signature.key(), [nest = nest_, signature] { generate_loop(*nest, signature); });
}

BoundLoop LoopRoutine::bind(const SizeValues& sizes) const {
  BoundLoop loop;
  loop.nest_ = nest_.get();
  loop.routine_ = routine_;
  loop.parameters_ = sizes(parameters_);
  if (carried_slots_ > 0 && !waits_for_memory(*nest_)) {
    int64_t row_points = 1;
    for (const auto& [extent, reduced] : nest_->axes) row_points *= reduced ? std::max<int64_t>(sizes(extent), 1) : 1;
    const int64_t fitting = kPointsPerBlock / row_points;
    loop.block_rows_ = std::clamp<int64_t>(fitting, 1, kMostBlockRows);
  }
  loop.scratch_bytes_ = kCacheLine + carried_slots_ * kMostBlockRows * int64_t{sizeof(int64_t)} +
                        loop.block_rows_ * scratch_rows_ * (sizes(nest_->axes.back().extent) + kWidestStep) * kWord;
  return loop;
}

std::unique_ptr<runtime::Kernel> make_loop_kernel(LoopNest nest, std::span<const runtime::Buffer> buffers,
                                                  CodeLibrary& code) {
  choose_streams(nest, buffers);
  return std::make_unique<LoopKernel>(std::move(nest), buffers, code);
}

}  // namespace fusewright::native
