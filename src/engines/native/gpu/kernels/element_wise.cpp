#include <algorithm>
#include <deque>

#include "engines/native/gpu/kernels/loops.h"
#include "engines/native/gpu/kernels/nest_point.h"

namespace fusewright::native::gpu {
namespace {

constexpr int kMostLanes = 8;
/// With more ops than this, one point gives a thread enough loads to wait for.
constexpr size_t kFewOps = 24;

// Where an access lies along another axis than the lanes, a warp covers a patch of both, so that each of its accesses
// fills whole sectors either way.
constexpr int kPatchVectors = 4;
constexpr int kPatchRows = kWarpThreads / kPatchVectors;
constexpr int kPatchesAcross = 2;
constexpr int kStepVectors = kPatchVectors * kPatchesAcross;
constexpr int kStepRows = kBlockThreads / kStepVectors;

std::optional<size_t> find_cross_axis(const LoopNest& nest, const SizeValues& sizes) {
  constexpr int64_t kLeastExtent = 16;
  if (sizes(nest.axes.back().extent) < kLeastExtent) return std::nullopt;
  for (const LoopNest::Op& op : nest.ops) {
    if (!op.touches_memory() || op.strides.back() == 0 || op.strides.back() == 1) continue;
    const size_t axis = std::ranges::find(op.strides, Dim(1)) - op.strides.begin();
    if (axis < nest.axes.size() && sizes(nest.axes[axis].extent) >= kLeastExtent) return axis;
  }
  return std::nullopt;
}

/// Each thread takes `steps` vectors.
struct ElementWise {
  const LoopNest& nest;
  const LoopPasses& plan;
  NestForm form;
  std::optional<size_t> cross_axis;
  int steps = 1;

  struct Place {
    std::vector<Value> indices;
    Value is_inside;
  };

  int steps_across() const { return steps > 1 ? 2 : 1; }
  int steps_down() const { return steps / steps_across(); }
  Number vectors_across() const { return parts_of(nest.axes.back().extent, form.lanes); }

  /// The grid of blocks, by axis if there is a cross axis.
  std::vector<Number> grid() const {
    if (!cross_axis) return {parts_of(FlatAxes(nest, false, form.lanes).count(), int64_t{steps} * kBlockThreads)};
    std::vector<Number> extents;
    extents.reserve(nest.axes.size());
    for (const LoopNest::Axis& axis : nest.axes) extents.emplace_back(axis.extent);
    extents[*cross_axis] = parts_of(extents[*cross_axis], int64_t{kStepRows} * steps_down());
    extents.back() = parts_of(vectors_across(), int64_t{kStepVectors} * steps_across());
    return extents;
  }

  std::vector<Place> in_line(Emitter& emitter) const {
    const FlatAxes axes(nest, false, form.lanes);
    const Value count = emitter.size(axes.count());
    std::vector<Place> places;
    for (int step = 0; step < steps; ++step) {
      const Value index = (emitter.block() * steps + step) * kBlockThreads + emitter.thread();
      places.push_back({axes.indices(emitter, ir::min(index, count - 1)), index < count});
    }
    return places;
  }

  std::vector<Place> in_patches(Emitter& emitter) const {
    const std::vector<Value> block = emitter.digits(emitter.block(), grid());
    const std::vector<Value> thread =
        emitter.digits(emitter.thread(),
                       std::array<Number, 4>{kBlockWarps / kPatchesAcross, kPatchesAcross, kPatchRows, kPatchVectors});
    const Value rows = emitter.size(nest.axes[*cross_axis].extent);
    const Value vectors = emitter.size(vectors_across());
    std::vector<Place> places;
    for (int step = 0; step < steps; ++step) {
      const Value row =
          (block[*cross_axis] * steps_down() + step / steps_across()) * kStepRows + thread[0] * kPatchRows + thread[2];
      const Value vector = (block.back() * steps_across() + step % steps_across()) * kStepVectors +
                           thread[1] * kPatchVectors + thread[3];
      Place& place = places.emplace_back(Place{block, (row < rows) & (vector < vectors)});
      place.indices[*cross_axis] = ir::min(row, rows - 1);
      place.indices.back() = ir::min(vector, vectors - 1) * form.lanes;
    }
    return places;
  }

  void operator()(Emitter& emitter) const {
    const std::vector<Place> places = cross_axis ? in_patches(emitter) : in_line(emitter);
    emitter.wait_for_inputs();
    std::deque<NestPoint> points;
    for (const Place& place : places)
      points.emplace_back(NestPoint::Context{emitter, nest, plan, form}, place.indices).load_ahead();
    for (NestPoint& point : points) point.prepare(plan.final_stores);
    for (int step = 0; step < steps; ++step) points[step].store(plan.final_stores, places[step].is_inside);
  }
};

}  // namespace

Schedule schedule_element_wise(const LoopNest& nest, const LoopPasses& plan, const SizeValues& sizes,
                               const Machine& machine) {
  ElementWise code{nest, plan, NestForm(nest, sizes, sizes(nest.axes.back().extent), kMostLanes),
                   find_cross_axis(nest, sizes)};
  const int64_t vectors = FlatAxes(nest, false, code.form.lanes).count()(sizes);
  if (vectors > 4 * busy_threads(machine) && nest.ops.size() <= kFewOps)
    code.steps = code.form.lanes < 4 || code.cross_axis ? 4 : 2;
  int64_t blocks = 1;
  for (const Number& extent : code.grid()) blocks *= extent(sizes);
  return {.key = fmt::format("{} {} {}", code.form.key(), code.cross_axis.value_or(nest.axes.size()), code.steps),
          .emit = code,
          .blocks = blocks,
          .greatest_index = vectors};
}

}  // namespace fusewright::native::gpu
