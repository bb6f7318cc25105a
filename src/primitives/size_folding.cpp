#include "primitives/size_folding.h"

#include <algorithm>
#include <limits>

#include "primitives/constant_folding.h"
#include "primitives/interpreter.h"
#include "primitives/views.h"

namespace fusewright::prim {
namespace {

/// The most elements in a `Sizes`. The data of a `Gather`, which is repeated for each index, may have the square.
constexpr int64_t kMostSizes = 64;
/// Enough to test a shape. Longer comparisons are masks, whose guards would pin the size that they test.
constexpr int64_t kMostComparisons = 8;

bool holds_sizes(DType type) { return type == DType::Int64 || type == DType::Int32 || type == DType::Bool; }

bool has_at_most(const Instruction& instruction, int64_t limit) {
  int64_t count = 1;
  return std::ranges::all_of(instruction.shape, [&](Dim dim) {
    return dim.is_static() && dim.hint() <= limit && (count *= dim.hint()) <= limit;
  });
}

/// Dims wrap as int64 does, so they stand for an int32 only within its range.
bool fits(DType type, Dim dim) {
  using Limits = std::numeric_limits<int32_t>;
  return type != DType::Int32 || (guard_less_equal(Limits::min(), dim) && guard_less_equal(dim, Limits::max()));
}

Dim truncated_quotient(Dim a, Dim b) {
  const int64_t a_sign = guard_less(a, 0) ? -1 : 1;
  const int64_t b_sign = guard_less(b, 0) ? -1 : 1;
  return floor_div(a * a_sign, b * b_sign) * (a_sign * b_sign);
}

/// An op of one operand ignores `b`. Nothing if dims cannot express the op.
std::optional<Dim> compute_size(ScalarOp op, Dim a, Dim b) {
  switch (op) {
    case ScalarOp::Cast:
      return a;
    case ScalarOp::Neg:
      return -a;
    case ScalarOp::Abs:
      return max(a, -a);
    case ScalarOp::Add:
      return a + b;
    case ScalarOp::Sub:
      return a - b;
    case ScalarOp::Mul:
      return a * b;
    case ScalarOp::Div:
      return truncated_quotient(a, b);
    case ScalarOp::Rem:
      return guard_equal(b, 0) ? 0 : a - truncated_quotient(a, b) * b;
    case ScalarOp::Min:
      return min(a, b);
    case ScalarOp::Max:
      return max(a, b);
    case ScalarOp::Equal:
      return Dim(guard_equal(a, b) ? 1 : 0);
    case ScalarOp::Less:
      return Dim(guard_less(a, b) ? 1 : 0);
    case ScalarOp::LessEqual:
      return Dim(guard_less_equal(a, b) ? 1 : 0);
    default:
      return std::nullopt;
  }
}

std::optional<Dims> map_sizes(ScalarOp op, std::span<const Dims> operands) {
  Dims result;
  for (size_t index = 0; index < operands[0].size(); ++index) {
    const Dim first = operands[0][index];
    const std::optional<Dim> element =
        op == ScalarOp::Select ? operands[first != 0 ? 1 : 2][index] : compute_size(op, first, operands.back()[index]);
    if (!element) return std::nullopt;
    result.push_back(*element);
  }
  return result;
}

std::optional<Dims> reduce_sizes(ScalarOp op, const Dims& elements, const Dims& from, const Dims& to) {
  std::vector<std::optional<Dim>> totals(product(to).hint());
  for (int64_t index = 0; index < std::ssize(elements); ++index) {
    int64_t target = 0;
    int64_t stride = std::ssize(elements);
    for (size_t axis = 0; axis < from.size(); ++axis) {
      stride /= from[axis].hint();
      target = target * to[axis].hint() + index / stride % to[axis].hint();
    }
    std::optional<Dim>& total = totals[target];
    total = total ? compute_size(op, *total, elements[index]) : elements[index];
  }
  Dims result;
  for (const std::optional<Dim>& total : totals) result.push_back(total.value());
  return result;
}

/// How many leading operands hold the elements that the instruction moves; the rest are indices. Zero if it does more
/// than move elements.
size_t moved_operands(const Instruction& instruction) {
  if (const auto* const scatter = instruction.as<Scatter>()) return scatter->combine ? 0 : 2;
  if (instruction.as<Concat>() != nullptr || instruction.as<Pad>() != nullptr) return instruction.operands.size();
  return instruction.only_rearranges() || instruction.as<Gather>() != nullptr ? 1 : 0;
}

/// Numbers the elements, and has the interpreter move the numbers.
std::optional<Dims> move_sizes(Builder& builder, const Instruction& instruction, std::span<const Dims> operands) {
  const size_t moved = moved_operands(instruction);
  if (moved == 0) return std::nullopt;
  Dims slots;
  std::vector<Array> arrays;
  for (size_t operand = 0; operand < operands.size(); ++operand) {
    const Tensor numbers(DType::Int64, hints(Value(&builder, instruction.operands[operand]).shape()));
    for (size_t index = 0; const Dim element : operands[operand]) {
      if (operand >= moved && !element.is_static()) return std::nullopt;
      numbers.as<int64_t>()[index++] = operand < moved ? std::ssize(slots) : element.hint();
      slots.push_back(element);
    }
    arrays.emplace_back(numbers);
  }
  Team alone(1);
  const Array result = evaluate(instruction, arrays, DType::Int64, &Dim::hint, alone);
  std::vector<int64_t> numbers(result.elements());
  result.read<int64_t>(0, numbers);
  Dims elements(numbers.size());
  std::ranges::transform(numbers, elements.begin(), [&](int64_t number) { return slots[number]; });
  return elements;
}

std::optional<Dims> fold_elements(Builder& builder, const Instruction& instruction) {
  if (!holds_sizes(instruction.type) || !has_at_most(instruction, kMostSizes * kMostSizes)) return std::nullopt;
  if (const auto* const sizes = instruction.as<Sizes>()) return sizes->elements;
  if (const auto* const literal = instruction.as<Literal>()) {
    return to_dims(elements_of<int64_t>(literal->value.tensor));
  }

  const std::vector<Value> values = builder.values(instruction.operands);
  std::vector<Dims> operands;
  for (const Value value : values) {
    std::optional<Dims> elements = fold_elements(builder, value.instruction());
    if (!elements) return std::nullopt;
    operands.push_back(*std::move(elements));
  }
  if (const auto* const map = instruction.as<Map>()) return map_sizes(map->op, operands);
  if (const auto* const reduce = instruction.as<Reduce>()) {
    return reduce_sizes(reduce->op, operands[0], values[0].shape(), instruction.shape);
  }
  return move_sizes(builder, instruction, operands);
}

bool reads_only_sizes_and_literals(Builder& builder, const Instruction& instruction) {
  bool symbolic = false;
  for (const ValueId operand : instruction.operands) {
    const Value source = static_source({&builder, operand});
    if (!source) return false;
    symbolic |= source.instruction().as<Sizes>() != nullptr;
  }
  return symbolic;
}

}  // namespace

std::optional<Dims> symbolic_elements(Value value) {
  return static_source(value) ? fold_elements(value.builder(), value.instruction()) : std::nullopt;
}

Value fold_sizes(Builder& builder, const Instruction& instruction) {
  const bool is_bool = instruction.type == DType::Bool;
  if (!has_at_most(instruction, is_bool ? kMostComparisons : kMostSizes) || !is_static(instruction) ||
      is_broadcast(instruction) || !reads_only_sizes_and_literals(builder, instruction)) {
    return {};
  }
  std::optional<Dims> elements = fold_elements(builder, instruction);
  if (!elements || !std::ranges::all_of(*elements, [&](Dim dim) { return fits(instruction.type, dim); })) return {};
  if (is_bool) {
    for (Dim& element : *elements) element = guard_equal(element, 0) ? 0 : 1;
  }
  return builder.add(Sizes{*std::move(elements)}, {}, instruction.type, instruction.shape);
}

}  // namespace fusewright::prim
