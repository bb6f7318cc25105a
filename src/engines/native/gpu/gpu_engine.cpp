#include "engines/native/gpu/gpu_engine.h"

#include <charconv>
#include <utility>

#include "base/check.h"
#include "engines/native/cache_identity.h"
#include "engines/native/gpu/find_attention.h"
#include "engines/native/gpu/gpu_backend.h"
#include "engines/native/gpu/libraries/libraries.h"
#include "engines/native/gpu/runtime/gpu_plan.h"
#include "engines/native/lowering/pipeline.h"

namespace fusewright::native::gpu {
namespace {

/// An H100's, for a GPU that is not there.
constexpr int kAssumedMultiprocessors = 132;

Machine find_machine(const EngineSettings& settings) {
  const cuda::Gpu* const gpu = settings.architecture ? nullptr : &cuda::gpu(settings.device);
  const Machine machine = gpu != nullptr ? Machine{gpu->architecture, gpu->multiprocessors}
                                         : Machine{*settings.architecture, kAssumedMultiprocessors};
  if (machine.architecture < Machine::kOldestArchitecture) {
    fail("the native engine needs a GPU of sm_{} or later, not sm_{}", Machine::kOldestArchitecture,
         machine.architecture);
  }
  return machine;
}

double least_library_operations(const EngineSettings& settings) {
  double operations = Libraries::kUsualLeastOperations;
  for (const auto& [key, text] : settings.options) {
    if (key != "library_threshold") fail("unknown option '{}' of the native engine: it has library_threshold", key);
    const char* const end = text.data() + text.size();
    if (text.empty() || std::from_chars(text.data(), end, operations).ptr != end || !(operations >= 0))
      fail("library_threshold must be a number of operations, not '{}'", text);
  }
  return operations;
}

/// What a model's executables share.
struct Shared {
  explicit Shared(EngineSettings given) : settings(std::move(given)) {}
  ~Shared() {
    workspaces.clear();
    cuda::trim_idle_memory();
  }

  bool can_run() const { return !settings.architecture; }

  EngineSettings settings;
  Machine machine = find_machine(settings);
  Workspaces workspaces{settings.device};
  /// Binding may compile, and so shares the rest with `Engine::compile`.
  std::mutex mutex;
  cache::ModelCache cache;
  Libraries libraries{can_run() ? std::optional(settings.device) : std::nullopt, least_library_operations(settings)};
  CodeStore code{settings.device, machine, cache, settings.threads};
};

class GpuExecutable final : public Executable {
 public:
  GpuExecutable(KernelGraph graph, PrecisionByLayer layers, std::vector<cuda::Owner> constants, Trace& trace,
                Shared& shared)
      : graph_(std::move(graph)), layers_(std::move(layers)), constants_(std::move(constants)), shared_(shared) {
    launches_ = form_launches(
        graph_, [&](const Kernel& kernel) { return trace.allow_rewrite("side-by-side", graph_.label_of(kernel)); });
    codes_.resize(launches_.size());
  }

  /// Generates code for the launches whose schedules these sizes are the first to ask for.
  std::unique_ptr<Plan> bind(const SizeValues& sizes) const override {
    std::vector<ScheduledLaunch> scheduled;
    scheduled.reserve(launches_.size());
    for (const Launch& launch : launches_) scheduled.emplace_back(launch, graph_, sizes, shared_.machine);
    std::optional<CommandList> commands;
    if (shared_.can_run()) commands.emplace(graph_, scheduled, codes_for(scheduled), sizes);
    return make_gpu_plan(graph_, std::move(scheduled), std::move(commands), sizes, shared_.machine, shared_.workspaces);
  }

  Device device() const override { return shared_.can_run() ? shared_.settings.device : Device(); }
  PrecisionByLayer layers() const override { return layers_; }

 private:
  std::vector<const LaunchCode*> codes_for(const std::vector<ScheduledLaunch>& scheduled) const {
    const std::scoped_lock lock(shared_.mutex);
    std::vector<const LaunchCode*> codes;
    std::vector<const ScheduledLaunch*> missing;
    std::vector<LaunchCode*> places;
    for (const ScheduledLaunch& launch : scheduled) {
      LaunchCode& code = codes_[codes.size()][launch.key()];
      codes.push_back(&code);
      if (code.module) continue;
      missing.push_back(&launch);
      places.push_back(&code);
    }
    if (missing.empty()) return codes;
    for (size_t index = 0; LaunchCode& code : shared_.code.load(missing, shared_.settings.poll))
      *places[index++] = std::move(code);
    return codes;
  }

  KernelGraph graph_;
  PrecisionByLayer layers_;
  std::vector<cuda::Owner> constants_;
  Shared& shared_;
  std::vector<Launch> launches_;
  mutable std::vector<std::map<std::string, LaunchCode>> codes_;  // By launch and key.
};

class GpuEngine final : public Engine {
 public:
  explicit GpuEngine(const EngineSettings& settings) : shared_(settings) {}

  std::vector<Precision> lower_precisions() const override {
    return {kLowerPrecisions.begin(), kLowerPrecisions.end()};
  }

  std::unique_ptr<Executable> compile(Cluster cluster, Trace& trace) override {
    const std::scoped_lock lock(shared_.mutex);
    EngineSettings& settings = shared_.settings;
    if (std::exchange(settings.cache, false) && shared_.can_run()) {
      int version = 0;
      cuda::driver().version(&version);
      const std::string machine = fmt::format("sm_{} {}", shared_.machine.architecture, version);
      shared_.cache = {cache::Folder(settings.cache_dir), cache_identity(cluster.graph, machine), settings.warm_cache,
                       settings.threads};
    }
    GpuBackend backend(shared_.machine, shared_.libraries);
    Compilation compilation{backend, weights_, trace, cluster.precisions, settings.threads, settings.poll};
    Compiled compiled = compile_to_kernels(cluster.program, compilation);
    KernelGraph graph = compiled.take_graph<Kernel>();
    fuse_attention(graph, shared_.machine, shared_.libraries, trace);
    std::vector<cuda::Owner> constants;
    if (shared_.can_run()) constants = upload_constants(graph);
    weights_.take_passing();
    return std::make_unique<GpuExecutable>(std::move(graph), std::move(compiled.layers), std::move(constants), trace,
                                           shared_);
  }

 private:
  /// Points the constants that kernels read to copies on the GPU, which last as long as some executable holds them.
  std::vector<cuda::Owner> upload_constants(KernelGraph& graph) {
    constexpr int64_t kAlignment = 256;
    const Device device = shared_.settings.device;
    std::map<const std::byte*, cuda::Owner> copies;
    std::vector<std::pair<const std::byte*, int64_t>> missing;
    std::set<BufferId> used;
    int64_t total = 0;
    for (const std::unique_ptr<Kernel>& kernel : graph.kernels) {
      for (const runtime::Use& read : kernel->reads) {
        const runtime::Buffer& buffer = graph.buffers[read.buffer];
        if (buffer.kind != runtime::Buffer::Kind::Constant || !used.insert(read.buffer).second) continue;
        const auto [copy, is_new] = copies.try_emplace(buffer.data);
        if (const auto known = uploaded_.find(buffer.data); known != uploaded_.end())
          copy->second = known->second.lock();
        if (is_new && !copy->second)
          total += round_up(missing.emplace_back(buffer.data, buffer.bytes({})).second, kAlignment);
      }
    }
    const cuda::Owner block = missing.empty() ? nullptr : cuda::allocate_lasting(device, total);
    for (auto* place = static_cast<std::byte*>(block.get()); const auto& [source, bytes] : missing) {
      cuda::copy(device, place, source, bytes);
      copies[source] = {block, std::exchange(place, place + round_up(bytes, kAlignment))};
      if (!weights_.is_passing(source)) uploaded_[source] = copies[source];
    }
    // Runs on any stream may read them.
    if (block) cuda::synchronize(device);
    std::vector<cuda::Owner> held;
    for (const BufferId id : used) {
      const std::byte*& data = graph.buffers[id].data;
      data = static_cast<const std::byte*>(held.emplace_back(copies.at(data)).get());
    }
    return held;
  }

  Shared shared_;
  WeightStore weights_{shared_.cache, shared_.settings.threads};
  std::map<const std::byte*, std::weak_ptr<void>> uploaded_;  // By their place in the weight store.
};

}  // namespace

std::unique_ptr<Engine> make_gpu_engine(const EngineSettings& settings) {
  return std::make_unique<GpuEngine>(settings);
}

std::string architecture_name(const EngineSettings& settings) {
  return fmt::format("sm_{}", find_machine(settings).architecture);
}

}  // namespace fusewright::native::gpu
