#pragma once

#include <dlfcn.h>

#include <array>
#include <cstddef>
#include <cstdint>

/// What we use of the driver API of CUDA 12.3 and later. The driver is loaded on first use, so that building needs no
/// CUDA; a test compares these declarations with NVIDIA's.
namespace fusewright::cuda {

/// A context, stream, event, module, function, link, graph, node or executable graph.
using Handle = void*;
using DevicePointer = unsigned long long;  // NOLINT(google-runtime-int): the driver's own type.
using StreamId = DevicePointer;

constexpr int kOutOfMemory = 2;
// Attributes of devices,
constexpr int kMultiprocessorCount = 16;
constexpr int kCapabilityMajor = 75;
constexpr int kCapabilityMinor = 76;
// of functions,
constexpr int kMostDynamicSharedBytes = 8;
// of pointers,
constexpr int kMemoryType = 2;
// and of launches.
constexpr int kProgrammaticSerialization = 6;
// Options of the linker, and its kind of input.
constexpr int kErrorLogBuffer = 5;
constexpr int kErrorLogBytes = 6;
constexpr int kPtxInput = 1;
// Flags.
constexpr unsigned kNonBlockingStream = 1;
constexpr unsigned kEventWithoutTiming = 2;
constexpr unsigned kHostMemoryMapped = 2;
constexpr int kRelaxedCapture = 2;

struct LaunchAttribute {
  int id;
  alignas(8) std::array<int, 16> value;
};

struct LaunchShape {
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned shared_bytes;
};

struct LaunchConfig {
  LaunchShape shape;
  Handle stream;
  LaunchAttribute* attributes;
  unsigned attribute_count;
};

struct KernelNode {
  Handle function;
  LaunchShape shape;
  void** parameters;
  void** extra;
  Handle kernel;
  Handle context;
};

/// Calls `F(our name, the driver's symbol, parameter types...)` for each function.
#define FUSEWRIGHT_CUDA_FUNCTIONS(F)                                                                                   \
  F(initialise, cuInit, unsigned)                                                                                      \
  F(error_text, cuGetErrorString, int, const char**)                                                                   \
  F(version, cuDriverGetVersion, int*)                                                                                 \
  F(device_count, cuDeviceGetCount, int*)                                                                              \
  F(device, cuDeviceGet, int*, int)                                                                                    \
  F(device_name, cuDeviceGetName, char*, int, int)                                                                     \
  F(device_attribute, cuDeviceGetAttribute, int*, int, int)                                                            \
  F(retain_context, cuDevicePrimaryCtxRetain, Handle*, int)                                                            \
  F(push_context, cuCtxPushCurrent_v2, Handle)                                                                         \
  F(pop_context, cuCtxPopCurrent_v2, Handle*)                                                                          \
  F(synchronize_context, cuCtxSynchronize)                                                                             \
  F(allocate, cuMemAlloc_v2, DevicePointer*, size_t)                                                                   \
  F(free, cuMemFree_v2, DevicePointer)                                                                                 \
  F(allocate_host, cuMemHostAlloc, void**, size_t, unsigned)                                                           \
  F(free_host, cuMemFreeHost, void*)                                                                                   \
  F(pointer_attributes, cuPointerGetAttributes, unsigned, int*, void**, DevicePointer)                                 \
  F(copy, cuMemcpyAsync, DevicePointer, DevicePointer, size_t, Handle)                                                 \
  F(fill, cuMemsetD8Async, DevicePointer, unsigned char, size_t, Handle)                                               \
  F(create_stream, cuStreamCreate, Handle*, unsigned)                                                                  \
  F(destroy_stream, cuStreamDestroy_v2, Handle)                                                                        \
  F(stream_id, cuStreamGetId, Handle, StreamId*)                                                                       \
  F(synchronize, cuStreamSynchronize, Handle)                                                                          \
  F(wait_for_event, cuStreamWaitEvent, Handle, Handle, unsigned)                                                       \
  F(create_event, cuEventCreate, Handle*, unsigned)                                                                    \
  F(destroy_event, cuEventDestroy_v2, Handle)                                                                          \
  F(record_event, cuEventRecord, Handle, Handle)                                                                       \
  F(query_event, cuEventQuery, Handle)                                                                                 \
  F(wait_on_host, cuEventSynchronize, Handle)                                                                          \
  F(elapsed_milliseconds, cuEventElapsedTime, float*, Handle, Handle)                                                  \
  F(create_link, cuLinkCreate_v2, unsigned, int*, void**, Handle*)                                                     \
  F(add_to_link, cuLinkAddData_v2, Handle, int, void*, size_t, const char*, unsigned, int*, void**)                    \
  F(complete_link, cuLinkComplete, Handle, void**, size_t*)                                                            \
  F(destroy_link, cuLinkDestroy, Handle)                                                                               \
  F(load_module, cuModuleLoadData, Handle*, const void*)                                                               \
  F(unload_module, cuModuleUnload, Handle)                                                                             \
  F(find_function, cuModuleGetFunction, Handle*, Handle, const char*)                                                  \
  F(set_function_attribute, cuFuncSetAttribute, Handle, int, int)                                                      \
  F(launch, cuLaunchKernelEx, const LaunchConfig*, Handle, void**, void**)                                             \
  F(begin_capture, cuStreamBeginCapture_v2, Handle, int)                                                               \
  F(capture_state, cuStreamGetCaptureInfo_v3, Handle, int*, uint64_t*, Handle*, const Handle**, const void**, size_t*) \
  F(end_capture, cuStreamEndCapture, Handle, Handle*)                                                                  \
  F(instantiate, cuGraphInstantiateWithFlags, Handle*, Handle, unsigned long long) /* NOLINT(google-runtime-int)*/     \
  F(update_node, cuGraphExecKernelNodeSetParams_v2, Handle, Handle, const KernelNode*)                                 \
  F(launch_graph, cuGraphLaunch, Handle, Handle)                                                                       \
  F(destroy_executable, cuGraphExecDestroy, Handle)                                                                    \
  F(destroy_graph, cuGraphDestroy, Handle)

/// Throws `Error` with the driver's own words.
[[noreturn]] void report_failure(const char* function, int status);

/// A call throws `Error` if it fails; `unchecked` returns the status, for destructors.
template <auto report, class... Parameters>
struct CheckedFunction {
  const char* name;
  int (*unchecked)(Parameters...) = nullptr;

  void operator()(Parameters... arguments) const {
    if (const int status = unchecked(arguments...); status != 0) report(name, status);
  }
  bool find_in(void* library) {
    unchecked = reinterpret_cast<decltype(unchecked)>(dlsym(library, name));
    return unchecked != nullptr;
  }
};

struct Driver {
#define FUSEWRIGHT_MEMBER(name, symbol, ...) CheckedFunction<report_failure __VA_OPT__(, ) __VA_ARGS__> name{#symbol};
  FUSEWRIGHT_CUDA_FUNCTIONS(FUSEWRIGHT_MEMBER)
#undef FUSEWRIGHT_MEMBER
};

/// Throws `Error` if this machine has none, or too old a one.
const Driver& driver();

inline DevicePointer address_of(const void* pointer) { return reinterpret_cast<DevicePointer>(pointer); }

}  // namespace fusewright::cuda
