#include "engines/native/native_engine.h"

#include <utility>

#include "base/check.h"
#include "cache/model_cache.h"
#include "engines/native/cache_identity.h"
#include "engines/native/codegen/object_code.h"
#include "engines/native/gpu/gpu_engine.h"
#include "engines/native/kernels/products.h"
#include "engines/native/lowering/cpu_backend.h"
#include "engines/native/lowering/pipeline.h"
#include "runtime/launch_plan.h"

namespace fusewright {
namespace native {
namespace {

/// What the last cache can be counted on to hold.
constexpr size_t kCachedModelBytes = size_t{8} << 20;

size_t literal_bytes(const prim::Program& program) {
  size_t bytes = 0;
  for (const prim::Instruction& instruction : program.instructions) {
    if (const auto* const literal = instruction.as<prim::Literal>()) bytes += literal->value.tensor.bytes();
  }
  return bytes;
}

class NativeExecutable final : public Executable {
 public:
  NativeExecutable(runtime::KernelGraph graph, PrecisionByLayer layers, std::vector<Tensor> constants, Trace& trace,
                   int threads, runtime::ArenaPool& arenas)
      : graph_(std::move(graph)),
        layers_(std::move(layers)),
        constants_(std::move(constants)),
        threads_(threads),
        arenas_(arenas) {
    chains_ = runtime::form_chains(
        graph_, [&](const runtime::Kernel& kernel) { return trace.allow_rewrite("chain", graph_.label_of(kernel)); });
  }

  std::unique_ptr<Plan> bind(const SizeValues& sizes) const override {
    return runtime::make_launch_plan(graph_, chains_, sizes, threads_, arenas_);
  }

  PrecisionByLayer layers() const override { return layers_; }

 private:
  runtime::KernelGraph graph_;
  PrecisionByLayer layers_;
  std::vector<Tensor> constants_;  // Those that the weight store does not keep.
  std::vector<runtime::Chain> chains_;
  int threads_;
  runtime::ArenaPool& arenas_;
};

class NativeEngine final : public Engine {
 public:
  explicit NativeEngine(EngineSettings settings) : settings_(std::move(settings)) {}

  std::vector<Precision> lower_precisions() const override { return native::lower_precisions(target_); }

  std::unique_ptr<Executable> compile(Cluster cluster, Trace& trace) override {
    if (std::exchange(settings_.cache, false)) {
      cache_ = {cache::Folder(settings_.cache_dir), cache_identity(cluster.graph, describe_machine(target_)),
                settings_.warm_cache, threads_};
    }
    CodeLibrary code(target_);
    CpuBackend backend(code, cluster.is_in_loop && literal_bytes(cluster.program) <= kCachedModelBytes);
    Compilation compilation{backend, weights_, trace, cluster.precisions, threads_, settings_.poll};
    Compiled compiled = compile_to_kernels(cluster.program, compilation);
    cache_.save_during([&] { code.compile(cache_, threads_, settings_.poll); });
    return std::make_unique<NativeExecutable>(compiled.take_graph<runtime::Kernel>(), std::move(compiled.layers),
                                              weights_.take_passing(), trace, threads_, arenas_);
  }

 private:
  const Target& target_ = chosen_target();
  EngineSettings settings_;  // The first compilation opens the cache, and clears the wish for it.
  int threads_ = settings_.threads;
  cache::ModelCache cache_;
  WeightStore weights_{cache_, threads_};
  runtime::ArenaPool arenas_;
};

}  // namespace
}  // namespace native

std::unique_ptr<Engine> make_native_engine(const EngineSettings& settings) {
  if (!settings.device.is_cpu()) return native::gpu::make_gpu_engine(settings);
  return std::make_unique<native::NativeEngine>(settings);
}

std::vector<std::string> runnable_instruction_sets() {
  std::vector<std::string> names;
  for (const native::Target& target : native::runnable_targets()) names.emplace_back(target.name);
  return names;
}

std::string chosen_instruction_set() { return std::string(native::chosen_target().name); }

int64_t generated_routine_count() { return native::CodeLibrary::generated_count(); }

}  // namespace fusewright
