// The driver's functions for devices, contexts, memory and modules.

#include "driver.h"

#include <algorithm>
#include <mutex>

namespace fusewright::emulator {
namespace {

constexpr int kInvalidValue = 1;

// Not a string, whose destructor would run before the last calls of its thread.
thread_local std::array<char, 1024> last_error{};
thread_local int open_contexts = 0;

void copy_text(std::string_view text, std::span<char> to) { to[text.copy(to.data(), to.size() - 1)] = '\0'; }

}  // namespace

Kernel& Gpu::kernel(Handle function) {
  if (functions[function].expired()) fail("the function's module was unloaded");
  return *functions[function].lock();
}

int call_without_context(const Work& body) {
  // Never destroyed, since tensors are still released at exit.
  static auto* const kState = new std::pair<std::mutex, Gpu>;
  try {
    const std::scoped_lock lock(kState->first);
    body(kState->second);
    return 0;
  } catch (const std::bad_alloc&) {
    copy_text("out of memory", last_error);
    return cuda::kOutOfMemory;
  } catch (const Error& error) {
    copy_text(error.what(), last_error);
    return kInvalidValue;
  }
}

int call(const Work& body) {
  return call_without_context([&](Gpu& gpu) {
    if (open_contexts == 0) fail("this thread has no context");
    body(gpu);
  });
}

}  // namespace fusewright::emulator

namespace fusewright::cuda {

using emulator::call;
using emulator::call_without_context;
using emulator::Gpu;

namespace {

constexpr int kMostSharedBytes = 227 * 1024;

/// Gives `result` its `value`.
template <class Result, class Value>
int answer(Result* result, Value value) {
  *result = value;
  return 0;
}

}  // namespace

extern "C" {

int cuInit(unsigned /*flags*/) { return 0; }
int cuGetErrorString(int /*status*/, const char** text) { return answer(text, emulator::last_error.data()); }
int cuDriverGetVersion(int* version) { return answer(version, 13000); }
int cuDeviceGetCount(int* count) { return answer(count, 1); }
int cuDeviceGet(int* device, int index) { return answer(device, index); }

int cuDeviceGetName(char* name, int size, int /*device*/) {
  emulator::copy_text("Emulated GPU", std::span(name, size));
  return 0;
}

int cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  return call_without_context([&](Gpu&) {
    const std::map<int, int> values = {{kMultiprocessorCount, 132}, {kCapabilityMajor, 9}, {kCapabilityMinor, 0}};
    if (!values.contains(attribute)) fail("the attribute {} is unknown", attribute);
    *value = values.at(attribute);
  });
}

int cuDevicePrimaryCtxRetain(Handle* context, int /*device*/) {
  return call_without_context([&](Gpu& gpu) { *context = &gpu; });
}

int cuCtxPushCurrent_v2(Handle context) {
  return call_without_context([&](Gpu& gpu) {
    if (context != &gpu) fail("the context is not valid");
    ++emulator::open_contexts;
  });
}

int cuCtxPopCurrent_v2(Handle* context) {
  return call([&](Gpu& gpu) {
    *context = &gpu;
    --emulator::open_contexts;
  });
}

int cuMemAlloc_v2(DevicePointer* address, size_t bytes) {
  return call([&](Gpu& gpu) { *address = gpu.memory.allocate(bytes); });
}

int cuMemFree_v2(DevicePointer address) {
  return call([&](Gpu& gpu) { gpu.memory.free(address); });
}

int cuMemHostAlloc(void** address, size_t bytes, unsigned /*flags*/) {
  return call([&](Gpu& gpu) { *address = gpu.memory.allocate_mapped(bytes); });
}

int cuMemFreeHost(void* address) {
  return call([&](Gpu& gpu) { gpu.memory.free_mapped(address); });
}

// No memory of the host's counts as pinned.
int cuPointerGetAttributes(unsigned /*count*/, int* /*attributes*/, void** /*answers*/, DevicePointer /*address*/) {
  return call([](Gpu& /*gpu*/) {});
}

// A link only holds its text, which then stands for machine code.
int cuLinkCreate_v2(unsigned /*count*/, int* /*options*/, void** /*values*/, Handle* link) {
  return call([&](Gpu& gpu) { *link = gpu.links.add(); });
}

int cuLinkAddData_v2(Handle link, int kind, void* data, size_t bytes, const char* /*name*/, unsigned /*count*/,
                     int* /*options*/, void** /*values*/) {
  return call([&](Gpu& gpu) {
    const std::string_view text(static_cast<const char*>(data), bytes);
    if (kind != kPtxInput) fail("the input must be PTX");
    gpu.links[link] += text.substr(0, text.find('\0'));
  });
}

int cuLinkComplete(Handle link, void** image, size_t* bytes) {
  return call([&](Gpu& gpu) {
    *image = gpu.links[link].data();
    *bytes = gpu.links[link].size() + 1;
  });
}

int cuLinkDestroy(Handle link) {
  return call([&](Gpu& gpu) { gpu.links.remove(link); });
}

int cuModuleLoadData(Handle* module, const void* image) {
  return call([&](Gpu& gpu) {
    const auto* text = static_cast<const char*>(image);
    *module = gpu.modules.add(std::make_shared<emulator::Module>(load_module(text, gpu.memory)));
  });
}

int cuModuleUnload(Handle module) {
  return call([&](Gpu& gpu) {
    for (const uint64_t table : gpu.modules[module]->tables) gpu.memory.free(table);
    gpu.modules.remove(module);
  });
}

int cuModuleGetFunction(Handle* function, Handle module, const char* name) {
  return call([&](Gpu& gpu) {
    auto& kernels = gpu.modules[module]->kernels;
    const auto found = std::ranges::find(kernels, std::string_view(name), &emulator::Kernel::name);
    if (found == kernels.end()) fail("the module has no kernel {}", name);
    *function = gpu.functions.add(std::shared_ptr<emulator::Kernel>(gpu.modules[module], &*found));
  });
}

int cuFuncSetAttribute(Handle function, int attribute, int value) {
  return call([&](Gpu& gpu) {
    emulator::Kernel& kernel = gpu.kernel(function);
    if (attribute != kMostDynamicSharedBytes || value > kMostSharedBytes) {
      fail("the attribute {} cannot be {}", attribute, value);
    }
    kernel.max_shared_bytes = value;
  });
}

}  // extern "C"
}  // namespace fusewright::cuda
