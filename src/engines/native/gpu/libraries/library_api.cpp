#include "engines/native/gpu/libraries/library_api.h"

#include <dlfcn.h>

#include "base/check.h"
#include "engines/packages.h"

namespace fusewright::cuda {
namespace {

struct Source {
  const char* package;
  const char* file;
};

/// A package's copy comes first, since PyTorch and JAX need that one to answer to the name.
void* open_first(std::initializer_list<Source> sources) {
  for (const auto& [package, file] : sources) {
    const std::optional<std::filesystem::path> folder = find_package_folder(package);
    if (void* const library = folder ? dlopen((*folder / "lib" / file).c_str(), RTLD_LAZY) : nullptr) return library;
  }
  for (const Source& source : sources) {
    if (void* const library = dlopen(source.file, RTLD_LAZY)) return library;
  }
  return nullptr;
}

#define FUSEWRIGHT_FIND(name, ...) &&api.name.find_in(library)

std::optional<Cublas> load_cublas() {
  void* const library = open_first({{"nvidia.cu13", "libcublasLt.so.13"}, {"nvidia.cublas", "libcublasLt.so.12"}});
  Cublas api;
  return library != nullptr FUSEWRIGHT_CUBLAS_FUNCTIONS(FUSEWRIGHT_FIND) ? std::optional(api) : std::nullopt;
}

std::optional<Cudnn> load_cudnn() {
  void* const library = open_first({{"nvidia.cudnn", "libcudnn.so.9"}});
  // It compiles its attention with NVRTC, which it looks for by name, and not where pip puts it.
  if (library != nullptr) open_first({{"nvidia.cu13", "libnvrtc.so.13"}, {"nvidia.cuda_nvrtc", "libnvrtc.so.12"}});
  Cudnn api;
  return library != nullptr FUSEWRIGHT_CUDNN_FUNCTIONS(FUSEWRIGHT_FIND) ? std::optional(api) : std::nullopt;
}

#undef FUSEWRIGHT_FIND

}  // namespace

void report_library_failure(const char* function, int status) { fail("{} failed with status {}", function, status); }

const Cublas* cublas() {
  static const std::optional<Cublas> kApi = load_cublas();
  return kApi ? &*kApi : nullptr;
}

const Cudnn* cudnn() {
  // cuDNN asks for cuBLASLt by its name alone.
  static const std::optional<Cudnn> kApi = cublas() != nullptr ? load_cudnn() : std::nullopt;
  return kApi ? &*kApi : nullptr;
}

}  // namespace fusewright::cuda
