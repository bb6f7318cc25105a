#include "engines/native/kernels/simple_epilogue.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <ranges>

namespace fusewright::native {

using Op = LoopNest::Op;
using prim::ScalarOp;

std::optional<SimpleEpilogue> SimpleEpilogue::recognize(const LoopNest& nest) {
  const bool only_stores = nest.ops.size() == 2 && nest.ops[0].kind == Op::Kind::Tile;
  const DType type = only_stores ? nest.ops[0].type : DType::Float32;
  const auto as_operand = [&](const Op& op, Op::Kind kind) -> std::optional<Operand> {
    if (op.kind != kind || op.type != type || !op.indexed.empty() || op.strides.back() != 1) return std::nullopt;
    return Operand{op.buffer, op.offset, nest.axes.size() == 2 ? op.strides[0] : 0};
  };
  const std::optional<Operand> result = as_operand(nest.ops.back(), Op::Kind::Store);
  if (nest.axes.size() > 2 || !result || std::ranges::count(nest.ops, Op::Kind::Store, &Op::kind) != 1)
    return std::nullopt;

  // From the store back to the tile.
  SimpleEpilogue epilogue{.result = *result};
  const Op* op = &nest.ops[nest.ops.back().operands[0]];
  for (const auto& [extremum, bound] :
       {std::pair(ScalarOp::Min, &epilogue.high), std::pair(ScalarOp::Max, &epilogue.low)}) {
    if (op->kind != Op::Kind::Map || op->scalar_op != extremum) continue;
    const Op& limit = nest.ops[op->operands[1]];
    if (limit.kind != Op::Kind::Constant || std::isnan(limit.number)) return std::nullopt;
    *bound = static_cast<float>(limit.number);
    op = &nest.ops[op->operands[0]];
  }
  while (op->kind == Op::Kind::Map && op->scalar_op == ScalarOp::Add && epilogue.addends.size() < kMostAddends) {
    const int side = nest.ops[op->operands[0]].kind == Op::Kind::Load ? 0 : 1;
    const std::optional<Operand> addend = as_operand(nest.ops[op->operands[side]], Op::Kind::Load);
    if (!addend) return std::nullopt;
    epilogue.addends.insert(epilogue.addends.begin(), *addend);
    op = &nest.ops[op->operands[1 - side]];
  }
  return op->kind == Op::Kind::Tile ? std::optional(epilogue) : std::nullopt;
}

BoundSimpleEpilogue::BoundSimpleEpilogue(const SimpleEpilogue& epilogue, const SizeValues& sizes) {
  const auto bind = [&](const SimpleEpilogue::Operand& operand) {
    return Operand{operand.buffer, sizes(operand.offset) * kWord, sizes(operand.pitch) * kWord};
  };
  result_ = bind(epilogue.result);
  for (const SimpleEpilogue::Operand& addend : epilogue.addends) {
    addends_[constants_.addend_count] = bind(addend);
    constants_.addends[constants_.addend_count].pitch = addends_[constants_.addend_count].pitch;
    ++constants_.addend_count;
  }
  const SimpleEpilogue unclamped{};
  constants_.clamps = epilogue.low != unclamped.low || epilogue.high != unclamped.high ? 1 : 0;
  constants_.low = epilogue.low;
  constants_.high = epilogue.high;
}

void for_each_addend(ir::Address finish, const std::function<void(ir::Address start, ir::Value pitch)>& body) {
  using Addend = FinishArguments::Addend;
  const ir::Value count = ir::load(finish + int64_t{offsetof(FinishArguments, addend_count)}, DType::Int64);
  ir::for_loop(0, count, 1, [&](ir::Value index) {
    const ir::Address addend = finish + int64_t{offsetof(FinishArguments, addends)} + index * int64_t{sizeof(Addend)};
    body(ir::load_address(addend + int64_t{offsetof(Addend, start)}),
         ir::load(addend + int64_t{offsetof(Addend, pitch)}, DType::Int64));
  });
}

void generate_simple_epilogue(ir::Address finish, std::span<const TileSum> sums, ir::Value mask) {
  const auto field = [&](size_t offset) { return finish + static_cast<int64_t>(offset); };
  const int lanes = ir::target().lanes;
  for_each_addend(finish, [&](ir::Address start, ir::Value pitch) {
    for (const auto& [sum, row, column_bytes] : sums) {
      sum.set(sum.get() + ir::load(start + row * pitch + column_bytes, DType::Float32, lanes, mask));
    }
  });
  ir::when(ir::load(field(offsetof(FinishArguments, clamps)), DType::Int64) > 0, [&] {
    const ir::Value low = ir::load_spread(field(offsetof(FinishArguments, low)), DType::Float32);
    const ir::Value high = ir::load_spread(field(offsetof(FinishArguments, high)), DType::Float32);
    for (const TileSum& sum : sums) sum.value.set(ir::min(high, ir::max(low, sum.value.get())));
  });
}

void finish_and_store(ir::Address finish, std::span<const TileSum> sums, ir::Address results, ir::Value pitch,
                      ir::Value mask) {
  generate_simple_epilogue(finish, sums, mask);
  for (const auto& [sum, row, column_bytes] : std::views::reverse(sums))
    ir::store(results + row * pitch + column_bytes, sum.get(), mask);
}

}  // namespace fusewright::native
