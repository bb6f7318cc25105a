#include "engines/native/loops/nest_arithmetic.h"

#include <algorithm>

#include "engines/native/codegen/maths.h"

namespace fusewright::native {

using ir::Value;
using prim::ScalarOp;

namespace {

using Op = LoopNest::Op;

bool is_cast(const Op& op) { return op.kind == Op::Kind::Map && op.scalar_op == ScalarOp::Cast; }

bool is_zero_or_one(const LoopNest& nest, int index) {
  const Op& op = nest.ops[index];
  return op.type == DType::Bool || (is_cast(op) && is_zero_or_one(nest, op.operands[0]));
}

/// Whether rounding to float16 would change nothing. Arithmetic on float16 is not rounded until it is cast or stored.
bool fits_float16(const LoopNest& nest, int index, int depth = 4) {
  const Op& op = nest.ops[index];
  if (is_zero_or_one(nest, index) || (op.type == DType::Float16 && (op.kind == Op::Kind::Load || is_cast(op))))
    return true;
  if (depth == 0 || !is_float(op.type) || (op.kind != Op::Kind::Map && op.kind != Op::Kind::Reduce)) return false;
  const auto fits = [&](int operand) { return fits_float16(nest, operand, depth - 1); };
  const bool masks = op.kind == Op::Kind::Map && op.scalar_op == ScalarOp::Mul &&
                     std::ranges::any_of(op.operands, [&](int operand) { return is_zero_or_one(nest, operand); });
  const bool chooses =
      op.scalar_op == ScalarOp::Min || op.scalar_op == ScalarOp::Max || op.scalar_op == ScalarOp::Select;
  return (masks || chooses || (is_cast(op) && op.type == DType::Float32)) && std::ranges::all_of(op.operands, fits);
}

}  // namespace

Value NestArithmetic::map(int op) {
  const LoopNest::Op& map = nest_.ops[op];
  if (map.scalar_op == ScalarOp::Add || map.scalar_op == ScalarOp::Sub) {
    const int a = map.operands[0];
    const int b = map.operands[1];
    const bool subtract = map.scalar_op == ScalarOp::Sub;
    if (is_fusable_product(b)) return fused_product(b, subtract, value(a));
    if (is_fusable_product(a)) return fused_product(a, false, subtract ? -value(b) : value(b));
  }
  if (map.scalar_op == ScalarOp::Cast && map.type == DType::Float16 && fits_float16(nest_, map.operands[0]))
    return ir::convert(value(map.operands[0]), DType::Float32);
  std::vector<Value> operands;
  operands.reserve(map.operands.size());
  for (const int operand : map.operands) operands.push_back(value(operand));
  if (map.scalar_op == ScalarOp::Bitcast) return ir::bitcast(operands[0], nest_.ops[map.operands[0]].type, map.type);
  return ir::apply(map.scalar_op, map.type, operands);
}

Value NestArithmetic::accumulate(int reduction, Value before) {
  const LoopNest::Op& op = nest_.ops[reduction];
  return op.scalar_op == ScalarOp::Add && is_fusable_product(op.operands[0])
             ? fused_product(op.operands[0], false, before)
             : combine(reduction, before, value(op.operands[0]));
}

Value NestArithmetic::identity(int reduction) const {
  return ir::identity(nest_.ops[reduction].scalar_op, nest_.ops[reduction].type);
}

Value NestArithmetic::combine(int reduction, Value a, Value b) const {
  return ir::apply(nest_.ops[reduction].scalar_op, nest_.ops[reduction].type, {{a, b}});
}

Value NestArithmetic::fold(int reduction, Value x, int lanes) const {
  for (int half = x.lanes() / 2; half >= lanes; half /= 2) {
    x = combine(reduction, ir::take_lanes(x, 0, half), ir::take_lanes(x, half, half));
  }
  return x;
}

Value NestArithmetic::first_bad(Value bad, Value indices) {
  Value culprit = 0;
  for (int lane = indices.lanes() - 1; lane >= 0; --lane) {
    culprit = ir::select(ir::take_lanes(bad, lane, 1), ir::take_lanes(indices, lane, 1), culprit);
  }
  return culprit;
}

/// Only a product with one use skips its rounding: two uses, such as x and max(x), must see the same bits.
bool NestArithmetic::is_fusable_product(int op) const {
  const LoopNest::Op& map = nest_.ops[op];
  const LoopPasses::Facts& facts = plan_.facts[op];
  return map.kind == LoopNest::Op::Kind::Map && map.scalar_op == ScalarOp::Mul && is_float(map.type) &&
         facts.uses == 1 && !map.is_shared && facts.kept_from_pass < 0;
}

Value NestArithmetic::fused_product(int product, bool negate, Value addend) {
  const Value a = value(nest_.ops[product].operands[0]);
  const Value b = value(nest_.ops[product].operands[1]);
  return ir::multiply_add(negate ? -a : a, b, addend);
}

}  // namespace fusewright::native
