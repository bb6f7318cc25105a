#include "engines/xla/clients.h"

#include <dlfcn.h>

#include <cstdlib>
#include <mutex>
#include <protozero/pbf_writer.hpp>

#include "base/check.h"
#include "device/device.h"
#include "engines/packages.h"

namespace fusewright::xla {
namespace {

namespace fs = std::filesystem;

/// For the settings that XLA takes only from the environment, when it starts.
class EnvironmentScope {
 public:
  EnvironmentScope(const char* name, const std::string& value) : name_(name) {
    if (const char* const outer = std::getenv(name)) outer_ = outer;
    setenv(name, value.c_str(), 1);
  }
  ~EnvironmentScope() { outer_ ? setenv(name_, outer_->c_str(), 1) : unsetenv(name_); }
  EnvironmentScope(const EnvironmentScope&) = delete;
  EnvironmentScope& operator=(const EnvironmentScope&) = delete;

 private:
  const char* name_;
  std::optional<std::string> outer_;
};

fs::path find_plugin(const EngineSettings& settings) {
  if (const auto named = settings.options.find("library"); named != settings.options.end()) return named->second;
  const bool is_cpu = settings.device.is_cpu();
  const std::optional<fs::path> folder =
      find_package_folder(is_cpu ? "xla_plugins.xla_cpu_pjrt" : "jax_plugins.xla_cuda13");
  if (!folder) {
    fail("engine 'xla' needs XLA's plug-in for {}: pip install '{}', or name its file in the option 'library'",
         is_cpu ? "the CPU" : "CUDA", is_cpu ? "fusewright[xla]" : "fusewright[xla-cuda]");
  }
  return *folder / (is_cpu ? "xla_cpu_pjrt.so" : "xla_cuda_plugin.so");
}

pjrt::Handle create_client(const pjrt::Plugin& plugin, const EngineSettings& settings) {
  using Kind = pjrt::Option::Kind;
  const bool is_cpu = settings.device.is_cpu();
  const std::string_view name = is_cpu ? "cpu_device_count" : "preallocate";
  const pjrt::Option option{
      {sizeof option}, name.data(), name.size(), is_cpu ? Kind::Integer : Kind::Flag, is_cpu ? 1 : 0};
  std::optional<EnvironmentScope> threads;
  if (is_cpu) threads.emplace("PJRT_NPROC", std::to_string(settings.threads));
  return plugin.call(pjrt::Entry::CreateClient, pjrt::CreateClient{.options = &option, .option_count = 1}).client;
}

struct Loaded {
  pjrt::Plugin plugin;
  /// By threads, which are zero for the one that serves all GPUs.
  std::map<int, pjrt::Handle> handles;
  /// By threads and device.
  std::map<std::pair<int, int>, pjrt::Client> clients;
};

}  // namespace

const pjrt::Client& client_for(const EngineSettings& settings) {
  const fs::path path = find_plugin(settings);
  const Device device = settings.device;
  if (!device.is_cpu()) {
    cuda::gpu(device);
    // cuDNN looks for it by name, and not where pip puts it.
    dlopen((path.parent_path() / "../../nvidia/cu13/lib/libnvrtc.so.13").c_str(), RTLD_NOW | RTLD_LOCAL);
  }

  static std::mutex mutex;
  static auto* const kPlugins = new std::map<fs::path, Loaded>;  // Outlives the models that are released at exit.
  const std::scoped_lock lock(mutex);
  std::optional<EnvironmentScope> quiet;
  if (std::getenv("TF_CPP_MIN_LOG_LEVEL") == nullptr) quiet.emplace("TF_CPP_MIN_LOG_LEVEL", "2");
  if (!kPlugins->contains(path)) kPlugins->emplace(path, Loaded{pjrt::Plugin(path)});
  Loaded& loaded = kPlugins->at(path);
  loaded.plugin.require_same_process();
  const int threads = device.is_cpu() ? settings.threads : 0;
  pjrt::Handle& handle = loaded.handles[threads];
  if (handle == nullptr) handle = create_client(loaded.plugin, settings);
  return loaded.clients.try_emplace({threads, device.index}, loaded.plugin, handle, device.index).first->second;
}

std::string compile_options(Device device) {
  enum Field : uint8_t {
    kBuildOptions = 3,
    kOverrides = 7,
    // Of the build options,
    kOrdinal = 1,
    kReplicas = 4,
    kPartitions = 5,
    kAssignment = 9,
    // of their assignment of devices,
    kReplicaCount = 1,
    kComputationCount = 2,
    kComputation = 3,
    kDevices = 1,
    // and of an override.
    kName = 1,
    kValue = 2,
    kFlag = 2,
  };
  std::string bytes;
  protozero::pbf_writer options(bytes);
  {
    protozero::pbf_writer build(options, kBuildOptions);
    build.add_int64(kOrdinal, device.index);
    build.add_int64(kReplicas, 1);
    build.add_int64(kPartitions, 1);
    protozero::pbf_writer assignment(build, kAssignment);
    assignment.add_int32(kReplicaCount, 1);
    assignment.add_int32(kComputationCount, 1);
    protozero::pbf_writer(assignment, kComputation).add_int64(kDevices, device.index);
  }
  // The first would drop a cast to a narrower type and back, and the others would lose NaN.
  for (const char* const name :
       {"xla_allow_excess_precision", "xla_cpu_enable_fast_min_max", "xla_gpu_enable_fast_min_max"}) {
    protozero::pbf_writer entry(options, kOverrides);
    entry.add_string(kName, name);
    protozero::pbf_writer(entry, kValue).add_bool(kFlag, false);
  }
  return bytes;
}

}  // namespace fusewright::xla
