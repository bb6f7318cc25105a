#include "engines/native/lowering/make_kernels.h"

#include <algorithm>

#include "engines/native/codegen/lanes.h"
#include "engines/native/lowering/backend.h"
#include "primitives/elements.h"

namespace fusewright::native {
namespace {

using Op = LoopNest::Op;
using runtime::Buffer;

/// An innermost axis shorter than this leaves most lanes idle.
constexpr int64_t kShortAxis = 4;
/// Folding fewer elements than this across the lanes costs more than loading them.
constexpr int64_t kShortFold = 16;

/// Writes the stages of one group as a loop nest.
class NestBuilder {
 public:
  NestBuilder(const StageGraph& graph, Dims axes, const std::optional<Layout>& reduction)
      : graph_(graph), axes_(std::move(axes)) {
    const Dims result_strides = reduction ? strides_on(*reduction, axes_) : Dims(axes_.size(), 1);
    for (size_t axis = 0; axis < axes_.size(); ++axis) nest_.axes.push_back({axes_[axis], result_strides[axis] == 0});
  }

  void add(const Stage& stage, bool stored, bool shared) {
    const int result = compute(stage);
    if (stage.kind == Stage::Kind::Map && stage.op == prim::ScalarOp::Mul) nest_.ops[result].is_shared = shared;
    known_.emplace_back(stage.write, result);
    if (stored) push(accessing(Op::Kind::Store, stage.write, {result}));
  }

  /// For a nest whose lanes have no axis of their own.
  void add_unit_axis() {
    nest_.axes.push_back({1});
    for (Op& op : nest_.ops) {
      if (op.kind == Op::Kind::Load || op.kind == Op::Kind::Store)
        op.strides.emplace_back(op.kind == Op::Kind::Store ? 1 : 0);
    }
  }

  /// Where the innermost axis is very short, the lanes go along a longer one: one that needs no gathers, if there is
  /// any. To gather along a kept axis is still the lesser evil beside folding a few lanes.
  void choose_lane_axis() {
    const auto is_short = [&](size_t axis) {
      return nest_.axes[axis].extent.is_static() && nest_.axes[axis].extent.hint() < kShortAxis;
    };
    const size_t last = nest_.axes.size() - 1;
    const auto [extent, reduced] = nest_.axes[last];
    const bool is_short_fold = reduced && extent.is_static() && extent.hint() < kShortFold;
    if (!is_short(last) && !is_short_fold) return;
    std::optional<size_t> chosen;
    for (size_t axis = 0; axis < last && reduced; ++axis) {
      const auto is_near = [&](const Op& op) {
        return op.strides.empty() ||
               (op.strides[axis].is_static() && std::abs(op.strides[axis].hint()) <= ir::kMostNearStride);
      };
      if (!is_short(axis) && !nest_.axes[axis].reduced && (is_short(last) || std::ranges::all_of(nest_.ops, is_near)))
        chosen = axis;
    }
    for (size_t axis = 0; axis < last; ++axis) {
      const auto is_adjacent = [&](const Op& op) {
        return op.strides.empty() || op.strides[axis] == 0 || op.strides[axis] == 1;
      };
      if (!is_short(axis) && std::ranges::all_of(nest_.ops, is_adjacent)) chosen = axis;
    }
    if (!chosen) return;
    const auto move_last = [axis = static_cast<ptrdiff_t>(*chosen)](auto& list) {
      std::rotate(list.begin() + axis, list.begin() + axis + 1, list.end());
    };
    move_last(nest_.axes);
    for (Op& op : nest_.ops) {
      if (!op.strides.empty()) move_last(op.strides);
    }
  }

  LoopNest take() { return std::move(nest_); }

 private:
  int push(Op op) {
    nest_.ops.push_back(std::move(op));
    return static_cast<int>(nest_.ops.size()) - 1;
  }

  Op accessing(Op::Kind kind, const Access& access, std::vector<int> operands) const {
    return {.kind = kind,
            .type = graph_.type_of(access.buffer),
            .operands = std::move(operands),
            .buffer = access.buffer,
            .offset = access.offset,
            .strides = strides_on(access.layout, axes_)};
  }

  int read(const Access& access) {
    const auto known = std::ranges::find(known_, access, &std::pair<Access, int>::first);
    if (known != known_.end()) return known->second;
    Op op = accessing(Op::Kind::Load, access, {});
    const auto literal = graph_.literals.find(access.buffer);
    if (literal != graph_.literals.end() && access.offset.is_static() && op.strides == Dims(axes_.size())) {
      const std::byte* const element = static_cast<const std::byte*>(literal->second.tensor.data()) +
                                       access.offset.hint() * static_cast<int64_t>(size_of(op.type));
      op = is_float(op.type)
               ? Op{.kind = Op::Kind::Constant, .type = op.type, .number = prim::load_number(op.type, element)}
               : Op{.kind = Op::Kind::Constant, .type = op.type, .integer = prim::load_integer(op.type, element)};
    }
    return known_.emplace_back(access, push(std::move(op))).second;
  }

  int compute(const Stage& stage) {
    const DType type = graph_.type_of(stage.write.buffer);
    if (stage.kind == Stage::Kind::Tiles) return push({Op::Kind::Tile, type});
    std::vector<int> operands;
    for (const Access& access : std::span(stage.reads).subspan(stage.kind == Stage::Kind::Gather ? 1 : 0)) {
      operands.push_back(read(access));
    }
    if (stage.kind == Stage::Kind::Copy) return operands[0];
    if (stage.kind == Stage::Kind::Map) return push({Op::Kind::Map, type, operands, stage.op});
    if (stage.kind == Stage::Kind::Reduce) {
      if (operands.size() > 1) operands = {push({Op::Kind::Map, type, operands, prim::ScalarOp::Mul})};
      return push({Op::Kind::Reduce, type, operands, stage.op});
    }
    Op gather = accessing(Op::Kind::Load, stage.reads[0], operands);
    gather.indexed = stage.indexed;
    gather.origin = stage.origin < 0 ? "" : graph_.origins[stage.origin];
    return push(std::move(gather));
  }

  const StageGraph& graph_;
  Dims axes_;
  LoopNest nest_;
  std::vector<std::pair<Access, int>> known_;
};

class KernelMaker {
 public:
  KernelMaker(StageGraph& graph, std::span<const FusedGroup> groups, Compilation& compilation)
      : graph_(graph), compilation_(compilation), readers_(graph.buffers.size()), uses_(graph.buffers.size()) {
    for (const FusedGroup& group : groups) {
      for (const int index : group.stages) {
        for (const Access& read : graph.stages[index].reads) {
          if (read.buffer == kOffsetsBuffer) continue;
          if (!recomputes(group, read.buffer)) readers_[read.buffer].insert(&group);
          if (std::ranges::count(group.recomputed, index) == 0) ++uses_[read.buffer];
        }
      }
    }
    for (const FusedGroup& group : groups) add(group);
    // A layer's conversions may lie in the loops before it.
    for (size_t index = kernels.size(); index-- > 1;) {
      if (!kernels[index - 1]->layer) kernels[index - 1]->layer = kernels[index]->layer;
    }
  }

  std::vector<std::unique_ptr<runtime::KernelOutline>> kernels;

 private:
  bool recomputes(const FusedGroup& group, BufferId buffer) const {
    return std::ranges::any_of(group.recomputed,
                               [&](int index) { return graph_.stages[index].write.buffer == buffer; });
  }

  void add(const FusedGroup& group) {
    compilation_.poll();
    std::vector<int> stages = group.stages;
    const auto found =
        std::ranges::find_if(stages, [&](int index) { return graph_.stages[index].kind >= Stage::Kind::Tiles; });
    if (found != stages.end()) {
      const int index = *found;
      Stage& kernel = graph_.stages[index];
      if (kernel.kind == Stage::Kind::Opaque) {
        finish(std::move(kernel.kernel), stages);
        return;
      }
      if (!group.reduction) {
        finish(kernel.make_kernel(make_nest(stages, &group, &kernel), graph_.buffers), stages);
        return;
      }
      finish(kernel.make_kernel(make_nest({{index}}, nullptr, &kernel), graph_.buffers), {{index}});
      stages.erase(found);
    }
    LoopNest nest = make_nest(stages, &group, nullptr);
    // What is not stored has been recomputed elsewhere, or a contraction has read narrower values in its place.
    prune(nest);
    if (nest.ops.empty()) return;
    for (LoopNest& part : compilation_.backend.divide(std::move(nest), graph_.buffers)) {
      finish(compilation_.backend.make_loop(std::move(part), graph_.buffers), stages);
      for (const int index : group.recomputed) kernels.back()->recomputed.insert(graph_.stages[index].origin);
      kernels.back()->stitched = find_stitched(group);
    }
  }

  /// The origins of the reductions that lead to a stage over the group's whole index.
  std::set<int> find_stitched(const FusedGroup& group) const {
    std::set<int> origins;
    std::set<BufferId> wanted;
    for (size_t place = group.reduction ? group.stages.size() : 0; place-- > 0;) {
      const Stage& stage = graph_.stages[group.stages[place]];
      const bool is_wanted = wanted.contains(stage.write.buffer);
      if (is_wanted && stage.kind == Stage::Kind::Reduce) origins.insert(stage.origin);
      if (!is_wanted && stage.count != group.count) continue;
      for (const Access& read : stage.reads) wanted.insert(read.buffer);
    }
    return origins;
  }

  /// Without a group, everything is stored.
  LoopNest make_nest(std::span<const int> stages, const FusedGroup* group, const Stage* epilogue_of) const {
    const Dims axes = loop_axes(graph_, stages, epilogue_of).value();
    NestBuilder nest(graph_, axes, group == nullptr ? std::nullopt : group->reduction);
    for (const int index : stages) {
      const BufferId result = graph_.stages[index].write.buffer;
      const bool is_wanted = graph_.buffers[result].kind == Buffer::Kind::Output ||
                             readers_[result].size() > readers_[result].count(group);
      nest.add(graph_.stages[index], is_wanted && (group == nullptr || !recomputes(*group, result)), uses_[result] > 1);
    }
    if (epilogue_of == nullptr ? axes.empty() : epilogue_of->columns == 1) {
      nest.add_unit_axis();
    } else if (epilogue_of == nullptr) {
      nest.choose_lane_axis();
    }
    return nest.take();
  }

  void finish(std::unique_ptr<runtime::KernelOutline> kernel, std::span<const int> stages) {
    kernel->stages.assign(stages.begin(), stages.end());
    for (const int index : stages) {
      Stage& stage = graph_.stages[index];
      kernel->origins.insert(stage.origin);
      if (std::ranges::count(kernel->writes, stage.write.buffer, &runtime::Use::buffer) > 0) {
        stage.writer = kernel.get();
        kernel->results.emplace(stage.origin, stage.write.buffer);
      }
      if (stage.kind >= Stage::Kind::Tiles && stage.origin >= 0 &&
          graph_.layers.contains(graph_.origins[stage.origin])) {
        kernel->layer = stage.origin;
      }
    }
    for (const runtime::Use& read : kernel->reads) {
      Buffer& buffer = graph_.buffers[read.buffer];
      if (buffer.kind == Buffer::Kind::Constant && buffer.data == nullptr) {
        buffer.data = compilation_.weights.copy(graph_.literals.at(read.buffer));
      }
    }
    kernels.push_back(std::move(kernel));
  }

  StageGraph& graph_;
  Compilation& compilation_;
  std::vector<std::set<const FusedGroup*>> readers_;  // By buffer.
  std::vector<int> uses_;                             // By buffer.
};

}  // namespace

runtime::GraphOf<runtime::KernelOutline> make_kernels(StageGraph graph, std::span<const FusedGroup> groups,
                                                      Compilation& compilation) {
  KernelMaker maker(graph, groups, compilation);
  std::shared_ptr<const runtime::Borders> borders = graph.borders.finish(graph.stages, graph.buffers);
  return {std::move(graph.buffers), std::move(maker.kernels), std::move(graph.origins), std::move(borders)};
}

}  // namespace fusewright::native
