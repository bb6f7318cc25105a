#include "flow/compiled_model.h"

#include "flow/clusters/stage_compiler.h"

namespace fusewright::flow {
namespace {

/// Code for fixed sizes is the best for a few of them. A stage with more variants than this meets ever new ones.
constexpr int64_t kUsualVariants = 8;

}  // namespace

CompiledModel::CompiledModel(const Compiler& compiler, const LayerPrecisions& precisions, Results results)
    : compiler_(compiler), precisions_(precisions), results_(results), stages_(compiler.model.position_count()) {}

CompiledModel::~CompiledModel() {
  for (const std::atomic<Stage*>& stage : stages_) delete stage.load();
}

Stage& CompiledModel::stage(const Region& region, size_t first) {
  std::atomic<Stage*>& entry = stages_[region.position(first)];
  Stage* present = entry;
  if (present != nullptr) return *present;
  auto made = std::make_unique<Stage>([this, &region, first](std::span<const Slot> slots, SizeHistory& history) {
    return compile(region, first, slots, history);
  });
  return entry.compare_exchange_strong(present, made.get()) ? *made.release() : *present;
}

std::shared_ptr<const Variant> CompiledModel::compile(const Region& region, size_t first, std::span<const Slot> slots,
                                                      SizeHistory& history) {
  const Graph& graph = compiler_.model.graph();
  for (const auto& file : graph.files) file->require_unchanged();
  const auto compile_program = [&](LoweredStage& stage, prim::Program program) {
    const std::scoped_lock lock(compiler_.engine_mutex);
    Trace trace = compiler_.trace;
    Dump* const dump = compiler_.dump ? &*compiler_.dump : nullptr;
    CompiledStage compiled = compile_stage(
        {graph, region, compiler_.lineup, settings(), precisions_, *pool_, trace, dump}, stage, std::move(program));
    ++variant_count_;
    return compiled;
  };
  if (history.count_variant() > kUsualVariants) has_many_sizes_ = true;
  LoweredStage stage = lower_stage({graph, region, first, slots, history, has_many_sizes_}, settings().poll);
  return std::make_shared<const Variant>(region, std::move(stage), results_, compile_program);
}

}  // namespace fusewright::flow
