#include "engines/native/lowering/pipeline.h"

#include "engines/native/lowering/derive.h"
#include "engines/native/lowering/lower.h"
#include "engines/native/lowering/make_kernels.h"
#include "engines/native/lowering/recompute.h"
#include "engines/native/lowering/siblings.h"
#include "primitives/needed_rows.h"
#include "primitives/rewrite.h"

namespace fusewright::native {
namespace {

std::string describe(const StageGraph& graph, std::span<const FusedGroup> groups) {
  std::string text;
  for (const FusedGroup& group : groups) {
    text += fmt::format("loop over {}\n", fusewright::to_string(group.count));
    for (const int stage : group.stages) text += "  " + to_string(graph, graph.stages[stage]);
  }
  return text;
}

}  // namespace

Compiled compile_to_kernels(const prim::Program& program, Compilation& compilation) {
  Trace& trace = compilation.trace;
  compilation.weights.begin_compilation();
  prim::Program rewritten = prim::rewrite(program, trace);
  // Statistics are steadier over all rows.
  if (!compilation.precisions.observer) rewritten = prim::keep_needed_rows(std::move(rewritten), trace);
  trace.after_pass("rewriting", [&] { return prim::to_string(rewritten); });
  StageGraph stages = lower(rewritten, compilation);
  trace.after_pass("layout", [&] {
    std::string text;
    for (const Stage& stage : stages.stages) text += to_string(stages, stage);
    return text;
  });
  std::vector<FusedGroup> groups = fuse(stages, compilation.backend, trace);
  if (compilation.backend.regroups_loops()) {
    groups = merge_siblings(stages, std::move(groups), trace);
    recompute_cheap_values(stages, groups, trace);
  }
  trace.after_pass("fusion", [&] { return describe(stages, groups); });
  Compiled compiled{.layers = stages.layers};
  std::shared_ptr<const runtime::Derivation> derivation;
  if (compilation.precisions.keeps_derivation)
    derivation = std::make_shared<const runtime::Derivation>(derive(rewritten, stages, groups));
  compiled.graph = make_kernels(std::move(stages), groups, compilation);
  for (const auto& kernel : compiled.graph.kernels) kernel->derivation = derivation;
  compilation.weights.release_sources();
  return compiled;
}

}  // namespace fusewright::native
