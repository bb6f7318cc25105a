#pragma once

#include <mutex>

#include "cache/model_cache.h"
#include "device/device.h"
#include "engines/native/gpu/runtime/launches.h"

namespace fusewright::native::gpu {

/// Has the driver compile a kernel. Needs a `ContextScope`, as does `Module::load`.
std::string assemble(std::string ptx);

struct Module {
  void load(Device device, const Machine& machine);

  std::string binary;
  cuda::Owner loaded;
  cuda::Handle function = nullptr;
};

/// The code of one launch, for all sizes that give it the same schedule.
struct LaunchCode {
  Signature signature;
  std::shared_ptr<const Module> module;
};

std::string generate_ptx(const ScheduledLaunch& launch, const Machine& machine);

/// The code that one model has loaded on one GPU. Launches that emit the same kernel share it. Not thread-safe.
class CodeStore {
 public:
  CodeStore(Device device, const Machine& machine, cache::ModelCache& cache, int threads)
      : device_(device), machine_(machine), cache_(cache), threads_(threads) {}

  /// Compiles, in parallel, what neither the store nor the cache has. Calls `poll`, which may throw, on this thread
  /// alone.
  std::vector<LaunchCode> load(std::span<const ScheduledLaunch* const> launches, const std::function<void()>& poll);

 private:
  Device device_;
  Machine machine_;
  cache::ModelCache& cache_;
  int threads_;
  std::map<cache::Digest, std::shared_ptr<Module>> modules_;
};

}  // namespace fusewright::native::gpu
