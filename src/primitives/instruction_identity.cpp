#include "primitives/instruction_identity.h"

#include "base/overloaded.h"
#include "primitives/constant_folding.h"

namespace fusewright::prim {
namespace {

bool is_small(const Literal& literal) { return literal.value.tensor.bytes() <= kSmallLiteralBytes; }

std::string_view content_of(const Literal& literal) {
  return {static_cast<const char*>(literal.value.tensor.data()), literal.value.tensor.bytes()};
}

}  // namespace

size_t InstructionHash::operator()(const Instruction& instruction) const {
  size_t hash = instruction.operation.index();
  const auto mix = [&](size_t value) {
    constexpr size_t kGoldenRatio = 0x9e3779b97f4a7c15;
    hash = (hash ^ (hash >> 32)) * kGoldenRatio + value;
  };
  const auto mix_dims = [&](const Dims& dims) {
    for (const Dim dim : dims) mix(hash_of(dim));
  };
  mix(static_cast<size_t>(instruction.type));
  mix_dims(instruction.shape);
  for (const ValueId operand : instruction.operands) mix(operand);
  std::visit(Overloaded{
                 [&](const Input& input) { mix(input.index); },
                 [&](const Literal& literal) {
                   mix(is_small(literal) ? std::hash<std::string_view>()(content_of(literal))
                                         : std::hash<void*>()(literal.value.tensor.data()));
                 },
                 [&](const Sizes& sizes) { mix_dims(sizes.elements); },
                 [&](const Map& map) { mix(static_cast<size_t>(map.op)); },
                 [&](const View& view) {
                   for (const View::Axis& axis : view.axes) mix(axis.source);
                   mix_dims(view.starts);
                 },
                 [](const auto&) {},
             },
             instruction.operation);
  return hash;
}

bool SameInstruction::operator()(const Instruction& a, const Instruction& b) const {
  if (a.operation.index() != b.operation.index() || a.type != b.type || a.operands != b.operands ||
      a.shape != b.shape) {
    return false;
  }
  return std::visit(Overloaded{
                        [&](const Literal& literal) {
                          const Literal& other = *b.as<Literal>();
                          return is_small(literal) ? content_of(literal) == content_of(other)
                                                   : literal.value.tensor.data() == other.value.tensor.data();
                        },
                        [&]<class Other>(const Other& operation) { return operation == *b.as<Other>(); },
                    },
                    a.operation);
}

}  // namespace fusewright::prim
