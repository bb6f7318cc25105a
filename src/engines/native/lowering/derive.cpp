#include "engines/native/lowering/derive.h"

#include "engines/native/lowering/derive_winograd.h"

namespace fusewright::native {
namespace {

using Role = runtime::Derivation::Stage::Role;

/// The other instructions only place elements, or are done by whatever reads them.
bool computes(const prim::Instruction& instruction) {
  return !instruction.operands.empty() && instruction.as<prim::View>() == nullptr &&
         instruction.as<prim::Reshape>() == nullptr && instruction.as<prim::Concat>() == nullptr &&
         instruction.as<prim::Pad>() == nullptr && instruction.as<prim::Dequantize>() == nullptr;
}

/// The one constant element that a copy reads, if it reads no other.
std::optional<Tensor> fill_of(const StageGraph& graph, const Stage& stage) {
  const Access& read = stage.reads[0];
  const auto literal = graph.literals.find(read.buffer);
  if (stage.kind != Stage::Kind::Copy || literal == graph.literals.end() || literal->second.tensor.elements() != 1)
    return std::nullopt;
  return literal->second.tensor;
}

/// Several operands may be parts of one buffer.
std::optional<prim::ValueId> operand_at(const Access& read, const prim::Instruction& instruction,
                                        const StageGraph& graph) {
  std::optional<prim::ValueId> found;
  for (const prim::ValueId operand : instruction.operands) {
    const std::optional<Strided>& place = graph.places[operand];
    if (place && place->buffer == read.buffer && (!found || place->offset == read.offset)) found = operand;
  }
  return found;
}

/// By instruction, the stage that has `Role::Result`.
std::map<prim::ValueId, const Stage*> find_main_stages(const prim::Program& program, const StageGraph& graph) {
  std::map<prim::ValueId, const Stage*> main_stages;
  for (const Stage& stage : graph.stages) {
    if (stage.instruction < 0 || !computes(program[stage.instruction])) continue;
    const Stage*& main = main_stages[stage.instruction];
    if (main == nullptr || main->kind != Stage::Kind::Tiles) main = &stage;
  }
  return main_stages;
}

}  // namespace

runtime::Derivation derive(const prim::Program& program, const StageGraph& graph, std::span<const FusedGroup> groups) {
  runtime::Derivation derivation{program};
  for (size_t value = 0; value < graph.places.size(); ++value) {
    const std::optional<Strided>& place = graph.places[value];
    derivation.orders.push_back(place ? place->order() : row_major(program.instructions[value].shape.size()));
  }

  const std::map<prim::ValueId, const Stage*> main_stages = find_main_stages(program, graph);
  std::map<BufferId, prim::ValueId> forms;  // The operand that each buffer holds in some form.
  for (const Stage& stage : graph.stages) {
    derivation.stages.push_back({.instruction = stage.instruction, .count = stage.count});
    runtime::Derivation::Stage& derived = derivation.stages.back();
    const runtime::Buffer& written = graph.buffers[stage.write.buffer];
    if (written.kind == runtime::Buffer::Kind::Output) derived.output = written.index;
    if (stage.instruction < 0 || stage.reads.empty()) continue;

    const auto main = main_stages.find(stage.instruction);
    std::optional<prim::ValueId> source = operand_at(stage.reads[0], program[stage.instruction], graph);
    if (!source && forms.contains(stage.reads[0].buffer)) source = forms.at(stage.reads[0].buffer);
    if (main != main_stages.end() && main->second <= &stage) {
      derived.role = main->second == &stage ? Role::Result : Role::Recoding;
      derived.source = stage.instruction;
    } else if (const std::optional<Tensor> fill = fill_of(graph, stage)) {
      derived.role = Role::Fill;
      derived.fill = *fill;
    } else if (source) {
      derived.role = stage.kind == Stage::Kind::Copy || stage.only_moves ? Role::Copy : Role::Recoding;
      forms[stage.write.buffer] = derived.source = *source;
    }
  }
  for (const FusedGroup& group : groups) {
    for (const int stage : group.recomputed) derivation.stages[stage].is_recomputed = true;
  }
  return with_winograd_steps(std::move(derivation), graph.winograd);
}

}  // namespace fusewright::native
