#include "engines/native/lowering/stage_builder.h"

#include <algorithm>
#include <cstring>

#include "engines/native/codegen/lanes.h"
#include "engines/native/lowering/backend.h"

namespace fusewright::native {

using runtime::Buffer;

namespace {

/// For a copy whose destination has very short runs: the order in which its source would fill vectors that are stored
/// with small gaps. Nothing if it lies so already, or no order would.
std::optional<AxisOrder> order_to_interleave(const Strided& from, const Strided& to) {
  AxisOrder order = from.order();
  const auto line = std::ranges::find_if(order, [&](int axis) {
    return from.moves(axis) && from.shape[axis].hint() >= kLongAxis && to.strides[axis].is_static() &&
           ir::loads_by_vectors(to.strides[axis].hint());
  });
  if (line == order.end() || from.is_broadcast() || from.buffer == kOffsetsBuffer ||
      *line == innermost_axis(from.shape, order)) {
    return std::nullopt;
  }
  std::rotate(line, line + 1, order.end());
  return order;
}

}  // namespace

std::string describe_walk(const Access& access) {
  std::string text = fmt::format("@{}", access.offset);
  for (const Run& run : access.layout) text += fmt::format("[{}:{}]", run.extent, run.stride);
  return text;
}

BufferId StageBuilder::add_buffer(Buffer buffer) {
  graph.buffers.push_back(buffer);
  return static_cast<BufferId>(graph.buffers.size()) - 1;
}

Strided StageBuilder::temporary(DType type, const Dims& shape, const AxisOrder& order) {
  return dense_in(add_buffer({Buffer::Kind::Temporary, type, product(shape)}), type, shape, order);
}

Strided StageBuilder::literal(const Constant& constant, const Dims& shape) {
  const BufferId buffer = add_buffer({Buffer::Kind::Constant, constant.tensor.type(), constant.tensor.elements()});
  graph.literals.emplace(buffer, constant);
  return dense_in(buffer, constant.tensor.type(), shape, row_major(shape.size()));
}

const Constant* StageBuilder::static_constant(const Strided& x) const {
  const auto found = graph.literals.find(x.buffer);
  if (found == graph.literals.end() || !x.offset.is_static()) return nullptr;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (x.moves(axis) && !(x.shape[axis].is_static() && x.strides[axis].is_static())) return nullptr;
  }
  return &found->second;
}

BufferId StageBuilder::derived_constant(const Constant& source, const std::string& form, DType type, int64_t elements,
                                        const std::function<void(std::byte*)>& fill) {
  const std::byte* const data =
      compilation.weights.derive(source, form, elements * static_cast<int64_t>(size_of(type)), fill);
  return add_buffer({Buffer::Kind::Constant, type, elements, 0, data});
}

Strided StageBuilder::stored_literal(DType type, const Dims& shape, const std::byte* elements) {
  Strided result = literal({Tensor(type, hints(shape), const_cast<std::byte*>(elements)), nullptr,
                            !compilation.weights.is_passing(elements)},
                           shape);
  graph.buffers[result.buffer].data = elements;
  return result;
}

void StageBuilder::add(Stage stage) {
  stage.origin = origin;
  stage.instruction = instruction;
  graph.stages.push_back(std::move(stage));
}

void StageBuilder::add(std::unique_ptr<runtime::KernelOutline> kernel) {
  Stage stage{.kind = Stage::Kind::Opaque, .write = {kernel->writes[0].buffer}};
  for (const runtime::Use& read : kernel->reads) stage.reads.push_back({read.buffer});
  stage.kernel = std::move(kernel);
  add(std::move(stage));
}

void StageBuilder::add_move(std::unique_ptr<runtime::KernelOutline> kernel) {
  add(std::move(kernel));
  graph.stages.back().only_moves = true;
}

void StageBuilder::add_tiles(const Strided& result, const AxisOrder& order, Dim columns,
                             const std::vector<BufferId>& reads, decltype(Stage::make_kernel) make_kernel) {
  Stage stage{.kind = Stage::Kind::Tiles,
              .count = product(result.shape),
              .write = result.access(order),
              .columns = columns,
              .make_kernel = std::move(make_kernel)};
  for (const BufferId buffer : reads) stage.reads.push_back({buffer});
  add(std::move(stage));
}

AxisOrder StageBuilder::leading_order(std::span<const Strided> operands) const {
  const auto weight = [&](const Strided& x) {
    const bool is_computed = x.buffer != kOffsetsBuffer && graph.buffers[x.buffer].kind == Buffer::Kind::Temporary;
    return std::tuple(x.moving_axes(), is_computed, x.buffer);
  };
  return std::ranges::max_element(operands, {}, weight)->order();
}

Strided StageBuilder::map(prim::ScalarOp op, DType type, std::span<const Strided> operands) {
  const Dims& shape = operands[0].shape;
  const AxisOrder order = leading_order(operands);
  const int lane_axis = innermost_axis(shape, order);
  Stage stage{.kind = Stage::Kind::Map, .count = product(shape), .op = op};
  for (const Strided& operand : operands) {
    const bool crosswise = innermost_axis(shape, operand.order()) != lane_axis && operand.moves(lane_axis);
    const bool stays = compilation.backend.walks_crosswise() && static_constant(operand) == nullptr;
    stage.reads.push_back((crosswise && !stays ? reordered(operand, order) : operand).access(order));
  }
  Strided result = temporary(type, shape, order);
  stage.write = result.access(order);
  add(std::move(stage));
  return result;
}

Strided StageBuilder::reordered(const Strided& x, const AxisOrder& order) {
  if (x.buffer == kOffsetsBuffer || x.moving_axes() < 2) return x;
  return expanded(dense(compacted(x), order), x.shape);
}

void StageBuilder::copy(const Strided& from, const Strided& to) {
  AxisOrder order = to.order();
  if (innermost_axis(from.shape, from.order()) != innermost_axis(to.shape, order)) {
    if (try_transpose(from, to)) {
      graph.borders.note_copy(from, to, graph.stages);
      return;
    }
    // A copy into very short runs goes along its source.
    const Dim run = to.shape[std::max(innermost_axis(to.shape, order), 0)];
    const bool interleaves = run.is_static() && run.hint() <= ir::kMostNearStride;
    if (interleaves && !compilation.backend.walks_crosswise()) {
      if (const std::optional<AxisOrder> by_lines = order_to_interleave(from, to)) {
        copy(reordered(from, *by_lines), to);
        return;
      }
    }
    if ((compilation.backend.walks_crosswise() || interleaves) && !from.is_broadcast()) order = from.order();
  } else if (!from.is_broadcast()) {
    // Walking the source as it was written lets the copy become a store of its producer.
    order = from.order();
  }
  add({.kind = Stage::Kind::Copy,
       .count = product(to.shape),
       .reads = {from.access(order)},
       .write = to.access(order)});
  graph.borders.note_copy(from, to, graph.stages);
}

bool StageBuilder::try_transpose(const Strided& from, const Strided& to) {
  const auto bytes = static_cast<int64_t>(size_of(from.type));
  if (bytes > kWord || from.buffer == kOffsetsBuffer) return false;
  const AxisOrder order = to.order();
  const Access source = from.access(order);
  const Access destination = to.access(order);
  const std::optional<Dims> axes = common_axes({source.layout, destination.layout});
  if (!axes) return false;
  const Strided merged_from{from.buffer, from.type, from.offset, *axes, strides_on(source.layout, *axes)};
  const Strided merged_to{to.buffer, to.type, to.offset, *axes, strides_on(destination.layout, *axes)};
  const auto unit_axis = [](const Strided& x) {
    return static_cast<int>(std::ranges::find(x.strides, Dim(1)) - x.strides.begin());
  };
  const int columns = unit_axis(merged_from);
  const int rows = unit_axis(merged_to);
  if (columns == rows || std::max(columns, rows) == std::ssize(*axes)) return false;
  AxisOrder others = row_major(axes->size());
  std::erase_if(others, [&](int axis) { return axis == rows || axis == columns; });
  std::unique_ptr<runtime::KernelOutline> kernel =
      compilation.backend.make_transposition({merged_from.access(others),
                                              merged_to.access(others),
                                              {(*axes)[rows], merged_from.strides[rows]},
                                              {(*axes)[columns], merged_to.strides[columns]},
                                              bytes});
  if (!kernel) return false;
  add_move(std::move(kernel));
  return true;
}

Strided StageBuilder::dense(const Strided& x, const AxisOrder& order) {
  if (x.is_dense(order) && x.buffer != kOffsetsBuffer) return x;
  const Constant* const constant = static_constant(x);
  if (constant == nullptr || x.is_broadcast()) {
    Strided result = temporary(x.type, x.shape, order);
    copy(x, result);
    return result;
  }
  const Access walk = x.access(order);
  const BoundLayout layout(walk.layout, {});
  const auto size = static_cast<int64_t>(size_of(x.type));
  const auto fill = [&](std::byte* to) {
    const std::byte* const from = static_cast<const std::byte*>(constant->tensor.data()) + walk.offset.hint() * size;
    for (int64_t index = 0; index < layout.count(); ++index) {
      std::memcpy(to + index * size, from + layout.offset(index) * size, size);
    }
  };
  const std::byte* const elements =
      compilation.weights.derive(*constant, describe_walk(walk), layout.count() * size, fill);
  return dense_in(stored_literal(x.type, {layout.count()}, elements).buffer, x.type, x.shape, order);
}

Strided StageBuilder::reshape(const Strided& x, const Dims& shape) {
  if (std::optional<Strided> view = reshaped(x, shape)) return *view;
  return reshaped(dense(x, order_for_reshape(x, shape)), shape).value();
}

Strided StageBuilder::padded(const Strided& x, const Dims& before, const Dims& after, const Strided& fill,
                             const AxisOrder& order) {
  Dims shape = x.shape;
  for (size_t axis = 0; axis < x.rank(); ++axis) shape[axis] = before[axis] + shape[axis] + after[axis];
  Strided result = temporary(x.type, shape, order);
  Strided inside = result;
  for (const int axis : order) {
    const auto fill_slab = [&](Dim start, Dim count) {
      if (count == 0) return;
      const Strided slab = part_of(inside, axis, start, count);
      copy({fill.buffer, fill.type, fill.offset, slab.shape, Dims(x.rank())}, slab);
    };
    fill_slab(0, before[axis]);
    fill_slab(before[axis] + x.shape[axis], after[axis]);
    inside = part_of(inside, axis, before[axis], x.shape[axis]);
  }
  copy(x, inside);
  return result;
}

Strided StageBuilder::reduce(prim::ScalarOp op, std::span<const Strided> factors, std::span<const int> axes,
                             const AxisOrder& order) {
  Dims shape = factors[0].shape;
  for (const int axis : axes) shape[axis] = 1;
  Strided result = temporary(factors[0].type, shape, order);
  Strided spread = result;
  spread.shape = factors[0].shape;
  for (const int axis : axes) spread.strides[axis] = 0;
  Stage stage{.kind = Stage::Kind::Reduce, .count = product(spread.shape), .write = spread.access(order), .op = op};
  for (const Strided& factor : factors) stage.reads.push_back(factor.access(order));
  if (!spread.is_broadcast()) {
    // Nothing is left to fold.
    stage.kind = factors.size() == 1 ? Stage::Kind::Copy : Stage::Kind::Map;
    stage.op = prim::ScalarOp::Mul;
  }
  add(std::move(stage));
  return result;
}

}  // namespace fusewright::native
