#include "primitives/constant_folding.h"

#include <algorithm>

#include "primitives/interpreter.h"
#include "primitives/views.h"
#include "primitives/widening.h"

namespace fusewright::prim {
namespace {

/// A fold may take this much memory, or `kAllowedGrowth` times what its operands do. That widens float16 weights, but
/// does not dequantise int8 ones.
constexpr size_t kAllowedBytes = size_t{1} << 20;
constexpr size_t kAllowedGrowth = 2;

bool all_static(const Dims& dims) { return std::ranges::all_of(dims, &Dim::is_static); }

size_t bytes_of(const Instruction& instruction) {
  return count_elements(hints(instruction.shape)) * size_of(instruction.type);
}

/// The constant under the value, if `static_source` finds a literal.
const Constant* constant_under(Value value) {
  const Value source = static_source(value);
  const Literal* const literal = source ? source.instruction().as<Literal>() : nullptr;
  return literal != nullptr ? &literal->value : nullptr;
}

/// The size of the largest tensor that folding the instruction would have to write or go through.
size_t cost_in_bytes(const Instruction& instruction, std::span<const Value> operands) {
  size_t bytes = bytes_of(instruction.as<Reduce>() != nullptr ? operands[0].instruction() : instruction);
  for (Value value : operands) {
    for (; value.instruction().only_rearranges(); value = value.operand(0)) {
      if (value.instruction().as<Reshape>() != nullptr) bytes = std::max(bytes, bytes_of(value.instruction()));
    }
  }
  return bytes;
}

bool is_worth_folding(const Instruction& instruction, std::span<const Value> operands) {
  // Codes that are not a matrix are no layer's weights.
  const auto is_long = [](Dim dim) { return dim != 1; };
  if (instruction.as<Dequantize>() != nullptr && std::ranges::count_if(instruction.shape, is_long) > 1) return false;
  size_t stored = 0;
  for (const Value operand : operands) stored += constant_under(operand)->tensor.bytes();
  if (instruction.only_rearranges()) {
    return stored <= kSmallLiteralBytes && !is_broadcast(instruction) &&
           cost_in_bytes(instruction, operands) <= kSmallLiteralBytes;
  }
  return cost_in_bytes(instruction, operands) <= std::max(kAllowedBytes, kAllowedGrowth * stored);
}

Array evaluate_constant(Builder& builder, const Instruction& instruction, Team& team) {
  std::vector<Array> operands;
  operands.reserve(instruction.operands.size());
  for (const ValueId id : instruction.operands) {
    operands.push_back(evaluate_constant(builder, Value(&builder, id).instruction(), team));
  }
  const Map* const map = instruction.as<Map>();
  if (map != nullptr && map->op == ScalarOp::Cast && instruction.type == DType::Float32) {
    const Array& source = operands[0];
    if (const auto wide = widened_to_float32(source.dense(source.type(), source.shape(), team))) return Array(*wide);
  }
  return evaluate(instruction, operands, instruction.type, &Dim::hint, team);
}

/// Whether the value is a constant or sizes, perhaps broadcast to a symbolic shape.
bool repeats_known_elements(Value value) {
  return static_cast<bool>(static_source(value.instruction().as<View>() != nullptr ? value.operand(0) : value));
}

}  // namespace

bool is_static(const Instruction& instruction) {
  if (!all_static(instruction.shape)) return false;
  if (const auto* const view = instruction.as<View>()) return all_static(view->starts);
  if (const auto* const pad = instruction.as<Pad>()) return all_static(pad->before) && all_static(pad->after);
  if (const auto* const conv = instruction.as<Conv>()) return all_static(conv->before) && all_static(conv->after);
  return true;
}

Value static_source(Value value) {
  constexpr int kLongestChain = 8;  // Keeps building linear in time.
  for (int depth = 0; depth <= kLongestChain; ++depth, value = value.operand(0)) {
    const Instruction& instruction = value.instruction();
    if (!is_static(instruction)) break;
    if (instruction.as<Literal>() != nullptr || instruction.as<Sizes>() != nullptr) return value;
    if (!instruction.only_rearranges()) break;
  }
  return {};
}

Value fold_constants(Builder& builder, const Instruction& instruction) {
  if (instruction.operands.empty() && instruction.as<Iota>() == nullptr) return {};
  if (instruction.type == DType::Complex128) return {};
  const std::vector<Value> operands = builder.values(instruction.operands);
  if (instruction.as<Map>() != nullptr && std::ranges::all_of(operands, repeats_known_elements)) {
    if (const Value once = map_before_broadcast(builder, instruction)) return once;
  }
  if (!is_static(instruction) || !std::ranges::all_of(operands, constant_under) ||
      !is_worth_folding(instruction, operands)) {
    return {};
  }

  Team alone(1);
  const Array result = evaluate_constant(builder, instruction, alone);
  for (const Value operand : operands) {
    const Constant& constant = *constant_under(operand);
    if (constant.tensor.bytes() > kSmallLiteralBytes) constant.release_pages();
  }
  return builder.literal({result.dense(instruction.type, result.shape(), alone)});
}

}  // namespace fusewright::prim
