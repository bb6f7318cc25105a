#include "engines/native/lowering/lower.h"

#include <algorithm>

#include "base/check.h"
#include "engines/native/codegen/lanes.h"
#include "engines/native/lowering/backend.h"
#include "engines/native/lowering/concat_growth.h"
#include "primitives/ancestry.h"
#include "primitives/elements.h"
#include "primitives/signs.h"

namespace fusewright::native {
namespace {

using runtime::Buffer;

struct Reordering {
  Strided data;
  AxisOrder order;
  Strided copy;
};

class Lowering {
 public:
  Lowering(const prim::Program& program, StageGraph& graph, Compilation& compilation)
      : program_(program),
        builder_(graph, compilation),
        backend_(compilation.backend),
        is_output_(program.instructions.size()),
        outgoing_(prim::values_behind(program, program.outputs,
                                      [&](prim::ValueId id) { return program[id].as<prim::Map>() == nullptr; })),
        is_non_negative_(prim::find_non_negative(program)),
        values_(program.instructions.size()),
        concat_growth_(find_concat_growth(program)) {
    for (const prim::ValueId output : program.outputs) is_output_[output] = true;
    for (const prim::Instruction& instruction : program.instructions) {
      if (instruction.as<prim::Reshape>() != nullptr) next_shapes_.emplace(instruction.operands[0], &instruction.shape);
    }
  }

  void run() {
    for (id_ = 0; id_ < std::ssize(program_.instructions); ++id_) {
      const prim::Instruction& instruction = program_[id_];
      builder_.compilation.poll();
      builder_.origin = instruction.origin;
      builder_.instruction = id_;
      type_ = instruction.type;
      shape_ = instruction.shape;
      if (keep_coded(instruction)) continue;
      operands_.clear();
      const bool is_layer = instruction.as<prim::MatMul>() != nullptr || instruction.as<prim::Conv>() != nullptr;
      if (!is_layer) operands_ = values_of(instruction.operands);
      values_[id_] = std::visit([&](const auto& operation) { return lower(operation); }, instruction.operation);
      builder_.graph.borders.name(instruction.names, *values_[id_], builder_.graph.stages);
    }
    builder_.instruction = -1;
    for (int index = 0; index < std::ssize(program_.outputs); ++index) {
      builder_.origin = program_[program_.outputs[index]].origin;
      deliver(value_of(program_.outputs[index]), index);
    }
    builder_.graph.places = std::move(values_);
  }

 private:
  /// Quantised values and their views stay codes until something needs more.
  bool keep_coded(const prim::Instruction& instruction) {
    std::optional<Coded> coded;
    if (const auto* const form = instruction.as<prim::Dequantize>()) {
      coded = make_coded(builder_, *form, values_of(instruction.operands), shape_);
    } else if (const Coded* const source = instruction.operands.empty() ? nullptr : coded_of(instruction.operands[0])) {
      if (const auto* const view = instruction.as<prim::View>()) coded = viewed(*source, *view, shape_);
      if (instruction.as<prim::Reshape>() != nullptr) coded = reshaped(builder_, *source, shape_);
    }
    if (coded) coded_.emplace(id_, *coded);
    return coded.has_value();
  }

  const Coded* coded_of(prim::ValueId id) const {
    const auto found = coded_.find(id);
    return found == coded_.end() ? nullptr : &found->second;
  }

  const Strided& value_of(prim::ValueId id) {
    if (values_[id]) return *values_[id];
    const prim::Instruction& instruction = program_[id];
    const Coded& coded = coded_.at(id);
    if (coded.is_element_wise() || instruction.as<prim::Dequantize>() != nullptr) {
      builder_.graph.borders.name(instruction.names, values_[id].emplace(decode(builder_, coded)),
                                  builder_.graph.stages);
      return *values_[id];
    }
    return values_[id].emplace(
        viewed(value_of(instruction.operands[0]), *instruction.as<prim::View>(), instruction.shape));
  }

  std::vector<Strided> values_of(std::span<const prim::ValueId> ids) {
    std::vector<Strided> values;
    for (const prim::ValueId id : ids) values.push_back(value_of(id));
    return values;
  }

  LayerOperand layer_operand(size_t index) {
    const prim::ValueId id = program_[id_].operands[index];
    return {[this, id] { return value_of(id); }, coded_of(id), source_of(id), is_non_negative_[id]};
  }

  std::optional<LayerOperand::Source> source_of(prim::ValueId id) {
    const prim::Instruction& instruction = program_[id];
    if (const auto* const view = instruction.as<prim::View>()) {
      std::optional<LayerOperand::Source> source = source_of(instruction.operands[0]);
      if (source) source->values = viewed(source->values, *view, instruction.shape);
      return source;
    }
    const auto* const map = instruction.as<prim::Map>();
    if (map == nullptr || instruction.type != DType::Float32) return std::nullopt;
    const Strided first = value_of(instruction.operands[0]);
    if (map->op == prim::ScalarOp::Cast && (first.type == DType::Float16 || first.type == DType::BFloat16))
      return {{first}};
    if (map->op != prim::ScalarOp::Mul) return std::nullopt;
    const Strided factor = compacted(value_of(instruction.operands[1]));
    if (factor.moving_axes() > 0 || builder_.static_constant(factor) == nullptr) return std::nullopt;
    return {{first, factor}};
  }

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

  Strided lower(const prim::Map& map) { return builder_.map(map.op, type_, operands_); }
  static Strided lower(const prim::Dequantize& /*form*/) {
    internal_error("quantised values are decoded where they are used");
  }

  Strided lower(const prim::Reduce& reduce) {
    return builder_.reduce(reduce.op, operands_, reduce.axes, operands_[0].order());
  }

  /// Where a concatenation is made. The one being lowered decides the order of a new buffer.
  Strided room_for(prim::ValueId id) {
    const auto [last, parts_in_place, outer, start] = concat_growth_.at(id);
    if (const auto known = concat_buffers_.find(last); known != concat_buffers_.end()) return known->second;
    const Dims& shape = program_[last].shape;
    if (outer) {
      const int axis = program_[*outer].as<prim::Concat>()->axis;
      return part_of(room_for(*outer), axis, start, shape[axis]);
    }
    AxisOrder order = builder_.leading_order(operands_);
    // An output must end up row-major, which is free unless the innermost axis changes.
    if (is_output_[last] && innermost_axis(shape, order) == innermost_axis(shape, row_major(shape.size()))) {
      order = row_major(shape.size());
    }
    return concat_buffers_[last] = builder_.temporary(type_, shape, order);
  }

  Strided lower(const prim::Concat& concat) {
    const Strided whole = room_for(id_);
    Dim start = 0;
    for (size_t index = 0; index < operands_.size(); ++index) {
      const Dim count = operands_[index].shape[concat.axis];
      const Strided place = part_of(whole, concat.axis, start, count);
      if (index >= concat_growth_.at(id_).parts_in_place && operands_[index] != place)
        builder_.copy(operands_[index], place);
      start = start + count;
    }
    return part_of(whole, concat.axis, 0, start);
  }

  Strided lower(const prim::Pad& pad) {
    // An axis that grows from size one follows the axis before it, so that merging the two is free.
    AxisOrder order = operands_[0].order();
    for (int axis = 1; axis < std::ssize(shape_); ++axis) {
      if (operands_[0].shape[axis] != 1 || shape_[axis] == 1) continue;
      std::erase(order, axis);
      order.insert(std::ranges::find(order, axis - 1) + 1, axis);
    }
    // Padding copies in any case, so it spares a reshape its own copy unless that takes a transpose.
    const Strided planned = dense_in(operands_[0].buffer, type_, shape_, order);
    if (const auto next = next_shapes_.find(id_); next != next_shapes_.end() && !reshaped(planned, *next->second)) {
      const AxisOrder wanted = order_for_reshape(planned, *next->second);
      if (innermost_axis(shape_, wanted) == innermost_axis(shape_, order)) order = wanted;
    }
    return builder_.padded(operands_[0], pad.before, pad.after, operands_[1], order);
  }

  /// Where each index serves a whole axis of a gather's data, such as an image's channels, a copy with that axis
  /// innermost turns the gathers into plain loads.
  Strided with_shared_axis_innermost(const Strided& data) {
    const auto is_shared = [&](int axis) {
      return axis < std::ssize(shape_) && data.moves(axis) && data.shape[axis].hint() >= kLongAxis &&
             std::none_of(operands_.begin() + 1, operands_.end(), [&](const Strided& x) { return x.moves(axis); });
    };
    const Strided distinct = compacted(data);
    AxisOrder order = distinct.order();
    const auto shared = std::ranges::find_if(order, is_shared);
    if (shared == order.end() || innermost_axis(distinct.shape, order) < std::ssize(shape_) ||
        2 * product(shape_).hint() < product(distinct.shape).hint()) {
      return data;
    }
    std::rotate(shared, shared + 1, order.end());
    return reordered_once(data, order);
  }

  Strided reordered_once(const Strided& data, const AxisOrder& order) {
    if (!last_gathered_ || last_gathered_->data != data || last_gathered_->order != order)
      last_gathered_ = Reordering{data, order, builder_.reordered(data, order)};
    return last_gathered_->copy;
  }

  /// Whether a gather lengthens the lines of an output. That must end up row-major, which costs less beforehand.
  bool widens_output(const Strided& data) const {
    return std::ranges::binary_search(outgoing_, id_) && operands_[1].moves(shape_.size() - 1) &&
           shape_.back().hint() >= 2 * data.shape.back().hint();
  }

  /// Constant indices that go along the data's innermost axis in small steps, as when an image is resized. They come as
  /// int32 if they are known to be in range. Nothing for any other indices.
  std::optional<Strided> nearby_indices(const Strided& data) {
    const Strided& index = operands_[1];
    const Constant* const table = builder_.static_constant(index);
    if (operands_.size() != 2 || table == nullptr || index.moving_axes() != 1 ||
        (data.strides.back() != 1 && !widens_output(data)) || !backend_.gathers_by_vectors(data.type)) {
      return std::nullopt;
    }
    const Access walk = compacted(index).access(row_major(index.rank()));
    const int64_t count = walk.layout[0].extent.hint();
    const auto at = [&](int64_t place) {
      return prim::load_element<int64_t>(table->tensor, walk.offset.hint() + place * walk.layout[0].stride.hint());
    };
    bool rises = count >= kLongAxis;
    for (int64_t place = 1; rises && place < count; ++place) rises = at(place - 1) <= at(place);
    if (!rises || at(0) < 0 || at(count - 1) - at(0) > ir::kMostNearGatherStep * count) return std::nullopt;
    const Dim extent = data.shape.back();
    if (!extent.is_static() || at(count - 1) >= std::min<int64_t>(extent.hint(), INT32_MAX)) return index;
    const BufferId narrow =
        builder_.derived_constant(*table, "indices " + describe_walk(walk), DType::Int32, count, [&](std::byte* bytes) {
          const Tensor elements(DType::Int32, {count}, bytes);
          for (int64_t place = 0; place < count; ++place) prim::store_element(elements, place, at(place));
        });
    return expanded(dense_in(narrow, DType::Int32, compacted(index).shape, row_major(index.rank())), index.shape);
  }

  Strided lower(const prim::Gather& /*gather*/) {
    Stage stage{.kind = Stage::Kind::Gather, .count = product(shape_)};
    Strided& data = operands_[0];
    if (builder_.static_constant(data) != nullptr) {
      // With the indexed axes of a table outermost, each index selects adjacent elements.
      AxisOrder order = row_major(data.rank());
      std::ranges::rotate(order, order.begin() + std::ssize(shape_));
      data = builder_.reordered(data, order);
    } else if (const std::optional<Strided> indices = nearby_indices(data)) {
      if (data.strides.back() != 1) data = reordered_once(data, row_major(data.rank()));
      operands_[1] = *indices;
    } else if (!backend_.walks_crosswise()) {
      data = with_shared_axis_innermost(data);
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

  Strided lower(const prim::MatMul& /*matmul*/) {
    return backend_.matmul(builder_, layer_operand(0), layer_operand(1));
  }
  Strided lower(const prim::Conv& conv) {
    return backend_.conv(builder_, conv, layer_operand(0), layer_operand(1), shape_);
  }
  Strided lower(const prim::Scatter& scatter) { return lower_ordered(scatter); }
  Strided lower(const prim::Scan& scan) { return lower_ordered(scan); }
  Strided lower(const prim::Sort& sort) { return lower_ordered(sort); }

  Strided lower_ordered(const prim::Operation& operation) {
    // The zeros that a gradient is scattered into may be as large as a whole table of embeddings.
    const bool scatters = std::holds_alternative<prim::Scatter>(operation);
    if (scatters && operands_[0].moving_axes() == 0) operands_[0] = compacted(operands_[0]);
    for (Strided& operand : std::span(operands_).first(scatters ? 2 : 1))
      operand = builder_.dense(operand, row_major(operand.rank()));
    Strided result = builder_.temporary(type_, shape_, row_major(shape_.size()));
    backend_.add_ordered(builder_, operation, operands_, result);
    return result;
  }

  const prim::Program& program_;
  StageBuilder builder_;
  Backend& backend_;
  std::vector<bool> is_output_;
  std::vector<prim::ValueId> outgoing_;  // The outputs, and what reaches them through maps alone. Sorted.
  std::vector<bool> is_non_negative_;
  std::vector<std::optional<Strided>> values_;
  std::map<prim::ValueId, Coded> coded_;
  std::map<prim::ValueId, const Dims*> next_shapes_;  // What a value is first reshaped to.
  std::map<prim::ValueId, ConcatGrowth> concat_growth_;
  std::map<prim::ValueId, Strided> concat_buffers_;  // By the last of each series.
  std::optional<Reordering> last_gathered_;          // The taps of a filter share it.
  // Of the instruction being lowered:
  prim::ValueId id_ = 0;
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
