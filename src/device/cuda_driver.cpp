#include "device/cuda_driver.h"

#include <dlfcn.h>

#include "base/check.h"

namespace fusewright::cuda {
namespace {

template <class Function>
void find(void* library, Function& function) {
  if (!function.find_in(library)) fail("NVIDIA's driver lacks {}: it must be for CUDA 12.3 or later", function.name);
}

Driver load_driver() {
  void* const library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail("cannot use CUDA without NVIDIA's driver: {}", dlerror());
  Driver loaded;
#define FUSEWRIGHT_FIND(name, ...) find(library, loaded.name);
  FUSEWRIGHT_CUDA_FUNCTIONS(FUSEWRIGHT_FIND)
#undef FUSEWRIGHT_FIND
  return loaded;
}

}  // namespace

const Driver& driver() {
  static const Driver kDriver = load_driver();
  return kDriver;
}

void report_failure(const char* function, int status) {
  const char* text = nullptr;
  driver().error_text.unchecked(status, &text);
  fail("CUDA's {} failed: {} (error {})", function, text == nullptr ? "unknown error" : text, status);
}

}  // namespace fusewright::cuda
