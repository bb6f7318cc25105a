#include "engines/native/loops/loop_walk.h"

#include <algorithm>
#include <set>

#include "engines/native/codegen/maths_formats.h"

namespace fusewright::native {
namespace {

using ir::Address;
using ir::address_argument;
using ir::argument;
using ir::Value;
using ir::Variable;
using Op = LoopNest::Op;
using Kind = Op::Kind;

}  // namespace

int wide_step(const LoopNest& nest, const Target& target) {
  const auto long_sums =
      std::ranges::count_if(nest.ops, [](const Op& op) { return op.kind == Kind::Reduce && size_of(op.type) == 8; });
  const int64_t registers = long_sums * 2 * target.wide_lanes() / target.lanes;
  return 2 * registers > target.registers ? target.wide_lanes() / 2 : target.wide_lanes();
}

LoopWalk::LoopWalk(const LoopNest& nest, const LoopSignature& signature)
    : nest_(nest), wide_(wide_step(nest, ir::target())), signature_(signature) {
  scope_.indices.resize(nest.axes.size());
  const Address parameters = address_argument(offsetof(LoopArguments, parameters));
  for (int64_t index = 0; index < std::ssize(signature.parameters()); ++index) {
    parameters_.push_back(ir::load(parameters + 8 * index, DType::Int64));
  }
  scope_.values.resize(nest.ops.size());
  scope_.offsets.resize(nest.ops.size());
  scope_.addresses.resize(nest.ops.size());
  const Address buffers = address_argument(offsetof(LoopArguments, buffers));
  for (int index = 0; index < std::ssize(nest.ops); ++index) {
    const Op& op = nest.ops[index];
    if (op.kind == Kind::Constant) scope_.values[index] = constant(index, parameters);
    if (op.strides.empty()) continue;
    const Value offset = parameters_[signature.parameter_of_op(index) + 1];
    scope_.offsets[index] = op.touches_memory() ? 0 : offset;
    if (!op.touches_memory()) continue;
    scope_.addresses[index] =
        ir::load_address(buffers + parameters_[signature.parameter_of_op(index)] * 8) + offset * bytes_of(op.type);
  }
}

Value LoopWalk::constant(int index, Address parameters) const {
  const Op& op = nest_.ops[index];
  const DType type = ir::register_type(op.type);
  const int64_t parameter = signature_.parameter_of_op(index);
  if (parameter != LoopSignature::kNoParameter) return ir::load(parameters + 8 * parameter, type);
  return is_float(type) ? ir::constant(type, op.number) : ir::integer_constant(type, op.integer);
}

void LoopWalk::at(size_t axis, Value index, const std::function<void()>& body) {
  const Scope outside = scope_;
  scope_.indices[axis] = index;
  for (size_t number = 0; number < nest_.ops.size(); ++number) {
    const Op& op = nest_.ops[number];
    if (op.strides.empty() || op.strides[axis] == 0) continue;
    const Dim dim = op.strides[axis];
    const Value stride = nest_.is_row_axis(axis) ? parameter(dim) : size(dim);
    if (op.touches_memory()) {
      scope_.addresses[number] = scope_.addresses[number] + index * (stride * bytes_of(op.type));
    } else {
      scope_.offsets[number] = scope_.offsets[number] + index * stride;
    }
  }
  body();
  scope_ = outside;
}

void LoopWalk::for_each_line(const std::function<void(Value first, Value end, const AtRow&)>& line_body) {
  std::vector<size_t> axes;
  for (size_t axis = 0; axis < nest_.axes.size(); ++axis) {
    if (nest_.is_row_axis(axis)) axes.push_back(axis);
  }
  const Value end = argument(offsetof(LoopArguments, rows.end));
  scope_.row = rows_begin_;
  if (axes.empty()) {
    line_body(0, 1, [](Value /*row*/, const std::function<void()>& body) { body(); });
    return;
  }
  const auto along_line = [&](Value first_row, Value last_row, Value line_start) {
    line_body(first_row, last_row, [&](Value row, const std::function<void()>& body) {
      scope_.row = row;
      at(axes.back(), row - line_start, body);
    });
  };
  if (axes.size() == 1) {
    along_line(rows_begin_, end, 0);
    return;
  }
  const Value length = size(nest_.axes[axes.back()].extent);
  const Variable next_line(rows_begin_ / length);
  ir::while_loop([&] { return next_line.get() * length < end; },
                 [&] {
                   const Value line = next_line.get();
                   const Value start = line * length;
                   at_line(std::span(axes).first(axes.size() - 1), line,
                           [&] { along_line(ir::max(start, rows_begin_), ir::min(start + length, end), start); });
                   next_line.set(line + 1);
                 });
}

void LoopWalk::at_line(std::span<const size_t> axes, Value line, const std::function<void()>& body) {
  if (axes.size() == 1) {
    at(axes[0], line, body);
    return;
  }
  const Value extent = size(nest_.axes[axes.back()].extent);
  const Value outer = line / extent;
  at(axes.back(), line - outer * extent, [&] { at_line(axes.first(axes.size() - 1), outer, body); });
}

void LoopWalk::along_lanes(Value begin, Value end, const std::function<void()>& body) {
  const int narrow = ir::target().lanes;
  const auto step = [&](Value position, int lanes, Value active) {
    at(nest_.axes.size() - 1, position, [&] {
      scope_.lanes = lanes;
      scope_.active = active;
      scope_.mask = active ? ir::lane_numbers(DType::Int32, lanes) < ir::convert(active, DType::Int32) : Value();
      body();
    });
  };
  Value position = begin;
  for (const int lanes : std::set<int, std::greater<>>{wide_, narrow}) {
    const Value stop = position + ((end - position) & -lanes);
    ir::for_loop(position, stop, lanes, [&](Value first) { step(first, lanes, {}); });
    position = stop;
  }
  ir::when(position < end, [&] { step(position, narrow, end - position); });
}

}  // namespace fusewright::native
