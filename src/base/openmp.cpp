#include "base/openmp.h"

#include <dlfcn.h>

#include <utility>

namespace fusewright {
namespace {

thread_local const OpenMp* current_runtime = nullptr;

}  // namespace

std::optional<OpenMp> OpenMp::of_library(const std::filesystem::path& library) {
  // The handle stays open, and so keeps the functions valid.
  void* const handle = dlopen(library.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) return std::nullopt;
  const OpenMp found{reinterpret_cast<decltype(parallel)>(dlsym(handle, "GOMP_parallel")),
                     reinterpret_cast<decltype(thread_number)>(dlsym(handle, "omp_get_thread_num"))};
  return found.parallel != nullptr && found.thread_number != nullptr ? std::optional(found) : std::nullopt;
}

OpenMpScope::OpenMpScope(const OpenMp* runtime) : outer_(std::exchange(current_runtime, runtime)) {}

OpenMpScope::~OpenMpScope() { current_runtime = outer_; }

const OpenMp* OpenMpScope::current() { return current_runtime; }

}  // namespace fusewright
