#include "engines/native/loops/loop_routine.h"

#include <algorithm>
#include <cstring>

#include "engines/native/loops/loop_generator.h"
#include "engines/native/loops/loop_passes.h"
#include "engines/native/loops/streams.h"

namespace fusewright::native {
namespace {

/// A loop kernel's grid has one column for this many of the nest's.
constexpr int64_t kColumnsPerCell = kWidestStep;
/// A block of rows stays in the first-level cache from pass to pass.
constexpr int64_t kPointsPerBlock = 1536;

class BoundLoopKernel final : public runtime::BoundKernel {
 public:
  BoundLoopKernel(const LoopRoutine& routine, const SizeValues& sizes, int64_t nest_rows, int64_t points)
      : loop_(routine.bind(sizes)), nest_columns_(sizes(routine.nest().columns())) {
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
    loop_.run(frame, band, {cells.begin * kColumnsPerCell, std::min(cells.end * kColumnsPerCell, nest_columns_)});
  }

 private:
  BoundLoop loop_;
  int64_t nest_columns_;
};

class LoopKernel final : public runtime::Kernel {
 public:
  LoopKernel(LoopNest nest, std::span<const runtime::Buffer> buffers, CodeLibrary& code)
      : routine_(std::move(nest), code), points_(routine_.nest().points()) {
    rows = routine_.nest().rows();
    record_uses(routine_.nest(), buffers, *this);
    overwritable = find_overwritable(routine_.nest(), buffers);
  }

  std::unique_ptr<runtime::BoundKernel> bind(const SizeValues& sizes) const override {
    return std::make_unique<BoundLoopKernel>(routine_, sizes, sizes(rows), sizes(points_));
  }

  std::string describe(const SizeValues& sizes) const override { return describe_loop(routine_.nest(), sizes); }

 private:
  LoopRoutine routine_;
  Dim points_;
};

}  // namespace

void BoundLoop::run(const runtime::Frame& frame, Range rows, Range columns, Tile tile) const {
  const int64_t fault = routine_(LoopArguments{frame.buffers, parameters_.data(), frame.scratch, rows, columns,
                                               tile.data, tile.pitch, block_rows_});
  if (fault != 0) report_bad_index(fault, frame);
}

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
