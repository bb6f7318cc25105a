#include "engines/native/lowering/lower.h"

#include <algorithm>

#include "engines/native/kernels/serial.h"
#include "engines/native/lowering/concat_growth.h"
#include "engines/native/lowering/lower_contractions.h"

namespace fusewright::native {
namespace {

using runtime::Buffer;

class Lowering {
 public:
  Lowering(const prim::Program& program, StageGraph& graph, Compilation& compilation)
      : program_(program),
        builder_(graph, compilation),
        is_output_(program.instructions.size()),
        concat_growth_(find_concat_growth(program)) {
    for (const prim::ValueId output : program.outputs) is_output_[output] = true;
  }

  void run() {
    for (const prim::Instruction& instruction : program_.instructions) {
      builder_.origin = instruction.origin;
      type_ = instruction.type;
      shape_ = instruction.shape;
      operands_.clear();
      for (const prim::ValueId operand : instruction.operands) operands_.push_back(values_[operand]);
      values_.push_back(std::visit([&](const auto& operation) { return lower(operation); }, instruction.operation));
    }
    for (int index = 0; index < std::ssize(program_.outputs); ++index) {
      builder_.origin = program_[program_.outputs[index]].origin;
      deliver(values_[program_.outputs[index]], index);
    }
  }

 private:
  /// A temporary that is exactly the output is computed in the caller's memory.
  void deliver(const Strided& value, int index) {
    const Dim count = product(value.shape);
    if (count == 0) return;
    const AxisOrder order = row_major(value.rank());
    const Buffer output{Buffer::Kind::Output, value.type, count, index};
    if (value.buffer != kOffsetsBuffer) {
      Buffer& buffer = builder_.graph.buffers[value.buffer];
      if (buffer.kind == Buffer::Kind::Temporary && buffer.elements == count && value.is_dense(order)) {
        buffer = output;
        return;
      }
    }
    builder_.copy(value, dense_in(builder_.add_buffer(output), value.type, value.shape, order));
  }

  bool is_computed(const Strided& x) const {
    return x.buffer != kOffsetsBuffer && builder_.graph.buffers[x.buffer].kind == Buffer::Kind::Temporary;
  }

  /// The order of the operand that has the most axes to order; among those, of the one computed last.
  AxisOrder leading_order(std::span<const Strided> operands) const {
    const auto weight = [&](const Strided& x) { return std::tuple(x.moving_axes(), is_computed(x), x.buffer); };
    return std::ranges::max_element(operands, {}, weight)->order();
  }

  Strided lower(const prim::Input& input) {
    const BufferId buffer = builder_.add_buffer({Buffer::Kind::Input, type_, product(shape_), input.index});
    return dense_in(buffer, type_, shape_, row_major(shape_.size()));
  }

  Strided lower(const prim::Literal& literal) { return builder_.literal(literal.value, shape_); }
  Strided lower(const prim::Iota& /*iota*/) { return {kOffsetsBuffer, DType::Int64, 0, shape_, {1}}; }

  Strided lower(const prim::Sizes& sizes) {
    if (sizes.elements.size() == 1 && type_ == DType::Int64) {
      return {kOffsetsBuffer, type_, sizes.elements[0], shape_, Dims(shape_.size())};
    }
    Strided result = builder_.temporary(type_, shape_, row_major(shape_.size()));
    for (int64_t index = 0; index < std::ssize(sizes.elements); ++index) {
      builder_.add({.kind = Stage::Kind::Map,
                    .count = 1,
                    .reads = {{kOffsetsBuffer, sizes.elements[index]}},
                    .write = {result.buffer, index},
                    .op = prim::ScalarOp::Cast});
    }
    return result;
  }

  Strided lower(const prim::View& view) { return viewed(operands_[0], view, shape_); }
  Strided lower(const prim::Reshape& /*reshape*/) { return builder_.reshape(operands_[0], shape_); }

  Strided lower(const prim::Map& map) {
    const AxisOrder order = leading_order(operands_);
    const int lane_axis = innermost_axis(shape_, order);
    Stage stage{.kind = Stage::Kind::Map, .count = product(shape_), .op = map.op};
    for (const Strided& operand : operands_) {
      const bool crosswise = innermost_axis(shape_, operand.order()) != lane_axis && operand.moves(lane_axis);
      stage.reads.push_back((crosswise ? reordered(operand, order) : operand).access(order));
    }
    Strided result = builder_.temporary(type_, shape_, order);
    stage.write = result.access(order);
    builder_.add(std::move(stage));
    return result;
  }

  /// A copy in `order` that leaves broadcasts as they are.
  Strided reordered(const Strided& x, const AxisOrder& order) {
    Strided compact = x;
    for (size_t axis = 0; axis < x.rank(); ++axis) {
      if (!x.moves(axis)) compact.shape[axis] = 1;
    }
    if (x.buffer == kOffsetsBuffer || compact.moving_axes() < 2) return x;
    Strided result = builder_.dense(compact, order);
    result.shape = x.shape;
    for (size_t axis = 0; axis < x.rank(); ++axis) {
      if (!x.moves(axis)) result.strides[axis] = 0;
    }
    return result;
  }

  Strided lower(const prim::Reduce& reduce) {
    return builder_.reduce(reduce.op, operands_, reduce.axes, operands_[0].order());
  }

  Strided lower(const prim::Concat& concat) {
    const auto [last, parts_in_place] = concat_growth_.at(static_cast<prim::ValueId>(values_.size()));
    if (parts_in_place == 0) {
      AxisOrder order = leading_order(operands_);
      const Dims& shape = program_[last].shape;
      // An output must end up row-major, which is free unless the innermost axis changes.
      if (is_output_[last] && innermost_axis(shape, order) == innermost_axis(shape, row_major(shape.size()))) {
        order = row_major(shape.size());
      }
      concat_buffers_.emplace(last, builder_.temporary(type_, shape, order));
    }
    const Strided& whole = concat_buffers_.at(last);
    Dim start = 0;
    for (size_t index = 0; index < operands_.size(); ++index) {
      const Dim count = operands_[index].shape[concat.axis];
      if (index >= parts_in_place) builder_.copy(operands_[index], part_of(whole, concat.axis, start, count));
      start = start + count;
    }
    return part_of(whole, concat.axis, 0, start);
  }

  Strided lower(const prim::Pad& pad) {
    return builder_.padded(operands_[0], pad.before, pad.after, operands_[1], operands_[0].order());
  }

  Strided lower(const prim::Gather& /*gather*/) {
    Stage stage{.kind = Stage::Kind::Gather, .count = product(shape_)};
    Strided& data = operands_[0];
    if (builder_.static_constant(data) != nullptr) {
      // With the indexed axes of a table outermost, each index selects adjacent elements.
      AxisOrder order = row_major(data.rank());
      std::ranges::rotate(order, order.begin() + std::ssize(shape_));
      data = reordered(data, order);
    }
    for (size_t axis = shape_.size(); axis < data.rank(); ++axis)
      stage.indexed.push_back({data.shape[axis], data.strides[axis]});
    data.shape = shape_;
    data.strides.resize(shape_.size());
    // An axis that only the indices move along is ordered as if the data had its indexed axis there.
    Strided guide = data;
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      if (!data.moves(axis) && operands_[1].moves(axis)) guide.strides[axis] = stage.indexed[0].stride;
    }
    const AxisOrder order = guide.order();
    for (const Strided& operand : operands_) stage.reads.push_back(operand.access(order));
    Strided result = builder_.temporary(type_, shape_, order);
    stage.write = result.access(order);
    builder_.add(std::move(stage));
    return result;
  }

  Strided lower(const prim::MatMul& /*matmul*/) { return lower_matmul(builder_, operands_[0], operands_[1]); }
  Strided lower(const prim::Conv& conv) { return lower_conv(builder_, conv, operands_[0], operands_[1], shape_); }
  Strided lower(const prim::Scatter& scatter) { return lower_serial(scatter); }
  Strided lower(const prim::Scan& scan) { return lower_serial(scan); }
  Strided lower(const prim::Sort& sort) { return lower_serial(sort); }

  Strided lower_serial(prim::Operation operation) {
    const auto as_operand = [](const Strided& x) { return DenseOperand{x.buffer, x.offset, x.type, x.shape}; };
    std::vector<DenseOperand> operands;
    operands.reserve(operands_.size());
    for (const Strided& operand : operands_)
      operands.push_back(as_operand(builder_.dense(operand, row_major(operand.rank()))));
    Strided result = builder_.temporary(type_, shape_, row_major(shape_.size()));
    builder_.add(
        make_serial_kernel(std::move(operation), std::move(operands), as_operand(result), builder_.origin_label()));
    return result;
  }

  const prim::Program& program_;
  StageBuilder builder_;
  std::vector<bool> is_output_;
  std::map<prim::ValueId, ConcatGrowth> concat_growth_;
  std::map<prim::ValueId, Strided> concat_buffers_;  // By the last of each series.
  std::vector<Strided> values_;
  // Of the instruction being lowered:
  DType type_{};
  Dims shape_;
  std::vector<Strided> operands_;
};

}  // namespace

StageGraph lower(const prim::Program& program, Compilation& compilation) {
  StageGraph graph{.origins = program.origins};
  Lowering(program, graph, compilation).run();
  return graph;
}

}  // namespace fusewright::native
