#include "engines/native/loops/long_reductions.h"

#include <algorithm>
#include <map>
#include <utility>

#include "engines/native/codegen/maths_formats.h"
#include "engines/native/loops/loop_generator.h"
#include "engines/native/loops/loop_passes.h"

namespace fusewright::native {
namespace {

using Op = LoopNest::Op;

/// With this many rows the threads have enough to share, and with the lesser number enough to keep passes together.
constexpr int64_t kManyRows = 64;
constexpr int64_t kSomeRows = 8;
/// Less work than this in a row is not worth a second kernel.
constexpr int64_t kLeastPoints = 32 << 10;
/// A piece stays in a core's caches for all rows, and is long enough that its partial results cost little.
constexpr int64_t kPointsPerPiece = 4 << 10;
constexpr int64_t kLeastPieceLength = 32;
/// A strip of columns this long stays in cache from pass to pass, whatever its pitch.
constexpr int64_t kLongestStitchedStrip = 256;

/// The present sizes of a reduction.
struct Proportions {
  int64_t rows;
  int64_t length;  ///< What each result folds.
  int64_t columns;

  bool is_long() const {
    return rows < kManyRows && length >= 2 * kLeastPieceLength &&
           length * columns >= kLeastPoints * std::min(rows, kSomeRows);
  }
};

Proportions proportions_of(const LoopNest& nest) {
  const int64_t rows = nest.rows().hint();
  const int64_t columns = nest.columns().hint();
  return {rows, nest.points().hint() / std::max<int64_t>(rows * columns, 1), columns};
}

/// Partial results are a fraction of the nest's points. Where all operands are broadcast or read through windows, as in
/// a contraction, that may be far more than the operands hold.
bool has_few_partials(const LoopNest& nest, std::span<const runtime::Buffer> buffers) {
  const Dim results = nest.rows() * nest.columns();
  return (results.is_static() && results.hint() <= kManyRows) || std::ranges::any_of(nest.ops, [&](const Op& op) {
           return op.touches_memory() && std::ranges::count(op.strides, Dim(0)) == 0 &&
                  buffers[op.buffer].elements.hint() >= nest.points().hint();
         });
}

/// The reduced axes before `axis` are cut at every index, and that one after each `length`.
struct Cut {
  size_t axis;
  int64_t length;
};

Cut choose_cut(const LoopNest& nest) {
  int64_t wanted = std::max(kLeastPieceLength, kPointsPerPiece / nest.columns().hint());
  const auto outermost = std::ranges::find(nest.axes, true, &LoopNest::Axis::reduced) - nest.axes.begin();
  for (auto axis = std::ssize(nest.axes) - 1;; --axis) {
    const auto [extent, reduced] = nest.axes[axis];
    if (!reduced) continue;
    if (axis > outermost && extent.hint() < 2 * wanted) {
      wanted = ceil_div(wanted, extent.hint());
      continue;
    }
    // Pieces of one length, where there are few.
    const int64_t length = extent.is_static() ? ceil_div(extent.hint(), ceil_div(extent.hint(), wanted)) : wanted;
    return {static_cast<size_t>(axis), axis + 1 == std::ssize(nest.axes) ? round_up(length, kWidestStep) : length};
  }
}

/// The nest with the pieces as its outermost rows, of which there are `counters` axes.
LoopNest in_pieces(const LoopNest& nest, Cut cut, size_t& counters) {
  std::vector<size_t> order;
  for (size_t axis = 0; axis <= cut.axis; ++axis) {
    if (nest.axes[axis].reduced) order.push_back(axis);
  }
  counters = order.size();
  for (size_t axis = 0; axis < nest.axes.size(); ++axis) {
    if (axis >= cut.axis || !nest.axes[axis].reduced) order.push_back(axis);
  }

  const Dim whole = nest.axes[cut.axis].extent;
  LoopNest parts{.ops = nest.ops};
  for (const size_t axis : order) {
    const bool counts = parts.axes.size() < counters;
    const Dim of_cut = counts ? ceil_div(whole, cut.length) : cut.length;
    parts.axes.push_back({axis == cut.axis ? of_cut : nest.axes[axis].extent, nest.axes[axis].reduced && !counts});
  }
  // One axis has been added before the one that is cut.
  if (!exact_div(whole, cut.length)) parts.pieces = {cut.axis + 1, counters - 1, whole};
  for (Op& op : parts.ops) {
    if (op.strides.empty()) continue;
    const Dims strides = std::exchange(op.strides, {});
    for (const size_t axis : order) op.strides.push_back(strides[axis]);
    op.strides[counters - 1] = op.strides[counters - 1] * cut.length;
  }
  return parts;
}

/// Those of a dense buffer with an element for each result.
Dims result_strides(std::span<const LoopNest::Axis> axes) {
  Dims strides(axes.size());
  Dim stride = 1;
  for (size_t axis = axes.size(); axis-- > 0;) {
    if (!axes[axis].reduced) strides[axis] = std::exchange(stride, stride * axes[axis].extent);
  }
  return strides;
}

/// The nest's kept axes after one reduced axis, and the ops that lead from its reductions to the final stores. Each
/// reduction folds its buffer of `partials`.
LoopNest after_pieces(const LoopNest& nest, const LoopPasses& plan, Dim pieces,
                      const std::map<int, BufferId>& partials) {
  LoopNest total{.axes = {{pieces, true}}};
  std::ranges::copy_if(nest.axes, std::back_inserter(total.axes), [](const auto& axis) { return !axis.reduced; });
  Dims strides = result_strides(total.axes);
  strides[0] = nest.rows() * nest.columns();
  std::vector<int> numbers(nest.ops.size());
  for (int index = 0; index < std::ssize(nest.ops); ++index) {
    if (plan.facts[index].varies_by_reduced) continue;
    Op op = nest.ops[index];
    for (int& operand : op.operands) operand = numbers[operand];
    if (op.kind == Op::Kind::Reduce) {
      op.operands = {static_cast<int>(total.ops.size())};
      total.ops.push_back({.kind = Op::Kind::Load,
                           .type = ir::register_type(op.type),
                           .buffer = partials.at(index),
                           .strides = strides});
    } else if (!op.strides.empty()) {
      op.strides = {0};
      for (size_t axis = 0; axis < nest.axes.size(); ++axis) {
        if (!nest.axes[axis].reduced) op.strides.push_back(nest.ops[index].strides[axis]);
      }
    }
    numbers[index] = static_cast<int>(total.ops.size());
    total.ops.push_back(std::move(op));
  }
  prune(total);
  return total;
}

/// Leaves the partial results to `nest`, and returns the nest that folds them.
LoopNest split(LoopNest& nest, std::vector<runtime::Buffer>& buffers) {
  const LoopPasses plan(nest);
  size_t counters = 0;
  LoopNest parts = in_pieces(nest, choose_cut(nest), counters);
  for (const int store : plan.final_stores) parts.ops[store].kind = Op::Kind::Map;  // Nothing needs it then.
  std::map<int, BufferId> partials;
  for (const int index : plan.passes[0]) {
    if (nest.ops[index].kind != Op::Kind::Reduce) continue;
    const DType type = ir::register_type(nest.ops[index].type);
    const BufferId buffer = partials[index] = static_cast<BufferId>(buffers.size());
    buffers.push_back({runtime::Buffer::Kind::Temporary, type, parts.rows() * parts.columns()});
    parts.ops.push_back({.kind = Op::Kind::Store,
                         .type = type,
                         .operands = {index},
                         .buffer = buffer,
                         .strides = result_strides(parts.axes)});
  }
  prune(parts);
  Dim pieces = 1;
  for (size_t axis = 0; axis < counters; ++axis) pieces = pieces * parts.axes[axis].extent;
  LoopNest total = after_pieces(nest, plan, pieces, partials);
  nest = std::move(parts);
  return total;
}

}  // namespace

bool is_too_long_to_stitch(const Layout& reduction) {
  const int64_t results = span_of(reduction).hint() + 1;
  const int64_t columns = reduction.back().stride == 0 ? 1 : reduction.back().extent.hint();
  const Proportions sizes{results / columns, count_of(reduction).hint() / results, columns};
  const bool has_cells = sizes.rows * ceil_div(columns, kWidestStep) >= kSomeRows;
  if (!sizes.is_long()) return false;
  return columns == 1 ? !has_cells && sizes.length >= 2 * kLeastPoints
                      : !has_cells || sizes.length > kLongestStitchedStrip;
}

std::vector<LoopNest> split_long_reduction(LoopNest nest, std::vector<runtime::Buffer>& buffers) {
  const bool can_split = LoopPasses(nest).passes.size() == 1 &&
                         std::ranges::count(nest.ops, Op::Kind::Reduce, &Op::kind) > 0 &&
                         has_few_partials(nest, buffers);
  // A single row of any length may be long the next time.
  const auto may_grow = [](const LoopNest::Axis& axis) { return axis.reduced && !axis.extent.is_static(); };
  bool splits =
      can_split && (proportions_of(nest).is_long() || (nest.rows() == 1 && std::ranges::any_of(nest.axes, may_grow)));
  std::vector<LoopNest> nests;
  for (nests.push_back(std::move(nest)); splits; splits = proportions_of(nests.back()).is_long()) {
    LoopNest total = split(nests.back(), buffers);
    nests.push_back(std::move(total));
  }
  return nests;
}

}  // namespace fusewright::native
