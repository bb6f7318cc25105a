#include "engines/native/gpu/kernels/nest_point.h"

#include <algorithm>

#include "engines/native/codegen/maths.h"

namespace fusewright::native::gpu {

using Op = LoopNest::Op;
using Kind = Op::Kind;

NestForm::NestForm(const LoopNest& nest, const SizeValues& sizes, int64_t run, int most_lanes) {
  size_t widest = 1;
  for (const Op& op : nest.ops) {
    if (op.touches_memory() && op.strides.back() == 1) widest = std::max(widest, size_of(op.type));
  }
  lanes = std::min(most_lanes, widest <= 2 ? 8 : widest <= 8 ? 4 : 1);
  while (run % lanes != 0) lanes /= 2;
  const auto divides = [&](Dim dim) { return sizes(dim) % lanes == 0; };
  for (const Op& op : nest.ops) {
    is_aligned.push_back(op.touches_memory() && op.strides.back() == 1 && divides(op.offset) &&
                         std::all_of(op.strides.begin(), op.strides.end() - 1, divides) &&
                         std::ranges::all_of(op.indexed, divides, &LoopNest::IndexedAxis::stride));
  }
}

std::string NestForm::key() const {
  std::string key = std::to_string(lanes);
  for (const bool aligned : is_aligned) key += aligned ? 'a' : '-';
  return key;
}

NestPoint::NestPoint(const Context& context, std::vector<Value> indices, NestPoint* outer)
    : NestArithmetic(context.nest, context.plan),
      context_(context),
      indices_(std::move(indices)),
      outer_(outer),
      values_(context.nest.ops.size()) {
  for (size_t axis = 0; outer != nullptr && axis < indices_.size(); ++axis) {
    if (!indices_[axis]) indices_[axis] = outer->indices_[axis];
  }
}

Value NestPoint::value(int op) {
  if (outer_ != nullptr && !context_.plan.facts[op].varies_by_reduced) return outer_->value(op);
  if (values_[op]) return values_[op];
  const Op& what = context_.nest.ops[op];
  if (what.kind != Kind::Constant) return values_[op] = what.kind == Kind::Load ? load(op) : map(op);
  const DType type = ir::register_type(what.type);
  return is_float(type) ? ir::constant(type, what.number) : ir::integer_constant(type, what.integer);
}

void NestPoint::compute_shared(int passes) {
  for (int op = 0; op < std::ssize(values_); ++op) {
    const LoopPasses::Facts& facts = context_.plan.facts[op];
    if (context_.nest.ops[op].kind != Kind::Store && !facts.varies_by_reduced && facts.reductions_before <= passes)
      value(op);
  }
}

void NestPoint::load_ahead() {
  for (int op = 0; op < std::ssize(values_); ++op) {
    if (context_.nest.ops[op].kind == Kind::Load && context_.nest.ops[op].operands.empty()) value(op);
  }
}

void NestPoint::prepare(std::span<const int> stores) {
  for (const int op : stores) value(context_.nest.ops[op].operands[0]);
}

void NestPoint::store(std::span<const int> stores, Value condition) {
  if (stores.empty()) return;
  prepare(stores);
  ir::when(condition, [&] {
    for (const int op : stores) {
      const Op& what = context_.nest.ops[op];
      const Value stored = value(what.operands[0]);
      ir::store_element(address(op, offset(op, context_.emitter.size(0).type(), false)), what.type,
                        what.strides.back() == 0 ? stored : ir::spread(stored, context_.form.lanes), {});
    }
  });
}

Value NestPoint::offset(int op, DType type, bool each_lane) {
  const Dims& strides = context_.nest.ops[op].strides;
  const auto stride = [&](size_t axis) { return ir::convert(context_.emitter.wide(strides[axis]), type); };
  Value sum = ir::constant(type, 0);
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (strides[axis] != 0) sum = sum + ir::convert(indices_[axis], type) * stride(axis);
  }
  if (strides.back() == 0 || (strides.back() == 1 && !each_lane)) return sum;
  return sum + ir::lane_numbers(type, context_.form.lanes) * stride(strides.size() - 1);
}

Address NestPoint::address(int op, Value offset) {
  const Op& what = context_.nest.ops[op];
  const Address where =
      Emitter::element(context_.emitter.buffer(what.buffer, what.offset, what.type), offset, what.type);
  const bool is_vector = context_.form.is_aligned[op] && offset.lanes() == 1;
  return is_vector ? where.aligned_to(std::min<size_t>(kVectorBytes, context_.form.lanes * size_of(what.type))) : where;
}

Value NestPoint::load(int op) {
  const Op& what = context_.nest.ops[op];
  Emitter& emitter = context_.emitter;
  const DType type = what.touches_memory() ? emitter.size(0).type() : DType::Int64;
  Value chosen = ir::constant(type, 0);
  for (size_t axis = 0; axis < what.indexed.size(); ++axis) {
    chosen = chosen +
             ir::convert(checked_index(op, axis), type) * ir::convert(emitter.wide(what.indexed[axis].stride), type);
  }
  const Value where = offset(op, type, !what.touches_memory() || chosen.lanes() > 1) + chosen;
  if (!what.touches_memory()) return where + emitter.wide(what.offset);
  const bool is_one_element = where.lanes() == 1 && what.strides.back() == 0;
  return ir::load_element(address(op, where), what.type, is_one_element ? 1 : context_.form.lanes, {});
}

Value NestPoint::checked_index(int gather, size_t axis) {
  const Op& what = context_.nest.ops[gather];
  const Value extent = context_.emitter.wide(what.indexed[axis].extent);
  const Value index = value(what.operands[axis]);
  const Value bad = (index < -extent) | (index >= extent);
  ir::when(ir::any_lane(bad), [&] { context_.emitter.report_bad_index(what.origin, first_bad(bad, index), extent); });
  return ir::select(bad, 0, ir::select(index < 0, index + extent, index));
}

std::vector<Value> row_indices(Emitter& emitter, const LoopNest& nest, Value row) {
  std::vector<Number> extents;
  for (size_t axis = 0; axis + 1 < nest.axes.size(); ++axis) extents.emplace_back(nest.axes[axis].extent);
  return emitter.digits(row, extents);
}

NestPoint Epilogue::at(Emitter& emitter, const NestForm& form, Value row, Value column) const {
  std::vector<Value> indices = row_indices(emitter, nest_, row);
  indices.push_back(column);
  return {{emitter, nest_, plan_, form}, std::move(indices)};
}

void Epilogue::prepare(NestPoint& point, Value results) const {
  point.set(static_cast<int>(std::ranges::find(nest_.ops, Kind::Tile, &Op::kind) - nest_.ops.begin()), results);
  point.prepare(plan_.final_stores);
}

}  // namespace fusewright::native::gpu
