#include "engines/native/lowering/stages.h"

#include <array>

namespace fusewright::native {
namespace {

std::string to_string(const Access& access) {
  std::string text = access.buffer == kOffsetsBuffer ? "offsets" : fmt::format("b{}", access.buffer);
  if (access.offset != 0) text += "+" + fusewright::to_string(access.offset);
  for (const Run& run : access.layout) {
    text += fmt::format("[{}:{}]", fusewright::to_string(run.extent), fusewright::to_string(run.stride));
  }
  return text;
}

}  // namespace

std::string to_string(const StageGraph& graph, const Stage& stage) {
  constexpr std::array kKinds{"copy", "", "reduce-", "gather", "tiles", "kernel"};
  const bool has_op = stage.kind == Stage::Kind::Map || stage.kind == Stage::Kind::Reduce;
  std::string text = fmt::format("{} = {}{}", to_string(stage.write), kKinds.at(static_cast<size_t>(stage.kind)),
                                 has_op ? prim::name_of(stage.op) : "");
  for (const Access& read : stage.reads) text += " " + to_string(read);
  return text + (stage.origin < 0 ? "\n" : fmt::format("  # {}\n", graph.origins[stage.origin]));
}

}  // namespace fusewright::native
