// A PJRT plug-in for the emulated GPU: the one for the CPU, which FUSEWRIGHT_CPU_PLUGIN names, with a GPU's ways. It
// takes views of device memory, and its results are ready only for a stream that has waited for them.

#include <dlfcn.h>

#include <array>
#include <cstdlib>
#include <vector>

#include "device/cuda_driver.h"
#include "engines/xla/pjrt/api.h"

namespace fusewright::pjrt {
namespace {

using Function = Handle (*)(void*);

struct Functions {
  Table table;
  std::array<Function, static_cast<size_t>(Entry::ViewOfDeviceBuffer) + 1> entries;

  Function& operator[](Entry entry) { return entries[static_cast<size_t>(entry)]; }
};

Functions on_cpu;
/// The end of this thread's last run.
thread_local Handle pending = nullptr;

extern "C" int cuMemcpyAsync(cuda::DevicePointer to, cuda::DevicePointer from, size_t bytes, Handle stream);
extern "C" int cuStreamCreate(Handle* stream, unsigned flags);

Handle finish(Handle event) {
  Subject arguments{{sizeof(Subject)}, event};
  Handle error = on_cpu[Entry::Await](&arguments);
  on_cpu[Entry::DestroyEvent](&arguments);
  return error;
}

Handle create_client(void* arguments) {
  static_cast<CreateClient*>(arguments)->option_count = 0;
  return on_cpu[Entry::CreateClient](arguments);
}

Handle view(void* arguments) {
  constexpr std::array<size_t, 16> kBytesByType{0, 1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 4, 8, 2, 8, 16};
  auto& wanted = *static_cast<ViewOfDeviceBuffer*>(arguments);
  size_t bytes = kBytesByType[wanted.type];
  for (size_t axis = 0; axis < wanted.rank; ++axis) bytes *= wanted.shape[axis];
  std::vector<std::byte> elements(bytes);
  if (cuMemcpyAsync(cuda::address_of(elements.data()), cuda::address_of(wanted.data), bytes, wanted.stream) != 0)
    std::abort();
  BufferFromHost copy{{sizeof copy},        wanted.client, elements.data(), wanted.type,
                      wanted.shape,         wanted.rank,   nullptr,         0,
                      HostUse::UntilCopied, wanted.device};
  if (Handle error = on_cpu[Entry::BufferFromHost](&copy)) return error;
  wanted.buffer = copy.buffer;
  return finish(copy.host_is_free);
}

Handle execute(void* arguments) {
  static_cast<Execute*>(arguments)->done = &pending;
  return on_cpu[Entry::Execute](arguments);
}

Handle entry_stream(StreamExtension::EntryStream* arguments) {
  thread_local Handle stream = nullptr;
  if (stream == nullptr) cuStreamCreate(&stream, cuda::kNonBlockingStream);
  arguments->stream = stream;
  return nullptr;
}

Handle wait_for_buffer(StreamExtension::WaitForBuffer* /*arguments*/) { return finish(pending); }

}  // namespace

extern "C" const Table* GetPjrtApi() {  // NOLINT(readability-identifier-naming): the name that PJRT fixes.
  const char* const path = std::getenv("FUSEWRIGHT_CPU_PLUGIN");
  on_cpu = *reinterpret_cast<const Functions* (*)()>(dlsym(dlopen(path, RTLD_NOW), "GetPjrtApi"))();
  static constexpr StreamExtension kStreams{{sizeof kStreams, StreamExtension::kKind}, entry_stream, wait_for_buffer};
  static Functions ours = on_cpu;
  ours.table.record.extensions = &kStreams.extension;
  ours[Entry::CreateClient] = create_client;
  ours[Entry::ViewOfDeviceBuffer] = view;
  ours[Entry::Execute] = execute;
  return &ours.table;
}

}  // namespace fusewright::pjrt
