#include "primitives/array_kernels.h"

#include <array>

#include "primitives/scalar_math.h"

namespace fusewright::prim {
namespace {

template <class Wide>
void map_chunk(ScalarOp op, std::span<const Array> operands, const Array& result, Range chunk) {
  std::array<std::array<Wide, kChunk>, 3> buffers;
  for (size_t operand = 0; operand < operands.size(); ++operand) {
    operands[operand].read(chunk.begin, std::span(buffers[operand]).first(chunk.size()));
  }
  const std::span<Wide> a = std::span(buffers[0]).first(chunk.size());
  const std::span<const Wide> b = buffers[operands.size() > 1 ? 1 : 0];
  if (op == ScalarOp::Select) {
    for (size_t i = 0; i < a.size(); ++i) a[i] = a[i] != 0 ? b[i] : buffers[2][i];
  } else if (op == ScalarOp::Not && result.type() == DType::Bool) {
    for (Wide& value : a) value = 1 - value;
  } else {
    for (size_t i = 0; i < a.size(); ++i) a[i] = compute(op, a[i], b[i]);
  }
  result.write(chunk.begin, a);
}

/// Each of these outputs folds `length` consecutive elements of `terms`.
template <class Wide>
void reduce_chunk(ScalarOp op, const Array& terms, int64_t length, const Array& result, Range outputs) {
  std::array<Wide, kChunk> buffer;
  std::array<Wide, kChunk> totals;
  int64_t output = 0;
  int64_t folded = 0;
  for (int64_t first = outputs.begin * length; first < outputs.end * length; first += kChunk) {
    const std::span<Wide> values(buffer.data(), std::min(kChunk, outputs.end * length - first));
    terms.read(first, values);
    for (const Wide value : values) {
      totals[output] = folded == 0 ? value : compute(op, totals[output], value);
      if (++folded == length) {
        folded = 0;
        ++output;
      }
    }
  }
  result.write(outputs.begin, std::span(totals).first(outputs.size()));
}

/// `rows` is the data without its `indexed` axes.
template <class Wide>
void gather_chunk(const Array& rows, std::span<const Array::Axis> indexed, std::span<const Array> indices,
                  const Array& result, Range chunk) {
  std::array<int64_t, kChunk> offsets;
  rows.for_each_run(chunk, [&](int64_t offset, int64_t stride, int64_t done, int64_t length) {
    for (int64_t i = 0; i < length; ++i) offsets[done + i] = offset + i * stride;
  });
  std::array<int64_t, kChunk> positions;
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    indices[axis].read(chunk.begin, std::span(positions).first(chunk.size()));
    for (int64_t i = 0; i < chunk.size(); ++i) {
      offsets[i] += checked_index(positions[i], indexed[axis].size) * indexed[axis].stride;
    }
  }
  std::array<Wide, kChunk> values;
  for (int64_t i = 0; i < chunk.size(); ++i) {
    load_elements<Wide>(rows.type(), rows.address(offsets[i]), 1, {&values[i], 1});
  }
  result.write(chunk.begin, std::span(values).first(chunk.size()));
}

}  // namespace

void run_map(ScalarOp op, std::span<const Array> operands, const Array& result, Team& team) {
  if (op == ScalarOp::Cast) return copy(operands.front(), result, team);
  with_wide_type(operands.back().type(), [&]<class Wide>() {
    for_each_chunk(team, result.elements(), kChunk, [&](Range chunk) { map_chunk<Wide>(op, operands, result, chunk); });
  });
}

void run_reduce(const Reduce& reduce, const Array& operand, const Array& result, Team& team) {
  std::vector<Array::Axis> axes = operand.axes();
  for (const int axis : reduce.axes) {
    axes.push_back(axes[axis]);
    axes[axis].size = 1;
  }
  const Array terms = operand.restrided(0, std::move(axes));
  const int64_t length = terms.elements() / result.elements();
  with_wide_type(operand.type(), [&]<class Wide>() {
    for_each_chunk(team, result.elements(), ceil_div(kChunk, length),
                   [&](Range outputs) { reduce_chunk<Wide>(reduce.op, terms, length, result, outputs); });
  });
}

void run_concat(const Concat& concat, std::span<const Array> parts, const Array& result, Team& team) {
  Shape starts(result.axes().size());
  for (const Array& part : parts) {
    copy(part, result.box(starts, part.shape()), team);
    starts[concat.axis] += part.axes()[concat.axis].size;
  }
}

void run_pad(const Array& data, const Array& fill, const Shape& before, const Array& result, Team& team) {
  copy(fill.restrided(0, {{result.elements(), 0}}), result, team);
  copy(data, result.box(before, data.shape()), team);
}

void run_gather(const Array& data, std::span<const Array> indices, const Array& result, Team& team) {
  const std::span<const Array::Axis> axes = data.axes();
  const Array rows = data.restrided(0, {axes.begin(), axes.end() - std::ssize(indices)});
  with_wide_type(data.type(), [&]<class Wide>() {
    for_each_chunk(team, result.elements(), kChunk,
                   [&](Range chunk) { gather_chunk<Wide>(rows, axes.last(indices.size()), indices, result, chunk); });
  });
}

}  // namespace fusewright::prim
