// The driver's functions for streams, events and graphs, and for the work that goes into them.

#include <fmt/ranges.h>

#include <cstring>
#include <utility>

#include "driver.h"

namespace fusewright::emulator {

void enqueue(Gpu& gpu, Handle stream, Work work) {
  if (const Handle graph = gpu.state_of(stream).capture) {
    if (gpu.streams[stream].is_invalidated) fail("the capture was invalidated");
    gpu.streams[stream].last_node = gpu.graphs[graph].add(std::move(work));
  } else {
    work(gpu);
  }
}

}  // namespace fusewright::emulator

namespace fusewright::cuda {

using emulator::call;
using emulator::Gpu;
using emulator::is_default;
using emulator::Stream;
using emulator::Work;

namespace {

void check_not_capturing(const Stream& stream) {
  if (stream.capture != nullptr) fail("this is not permitted while a stream is capturing");
}

/// Takes an address on the device or on the host.
void* locate(Gpu& gpu, DevicePointer address, size_t bytes) {
  return address < emulator::DeviceMemory::kFirstAddress ? std::bit_cast<void*>(address)
                                                         : gpu.memory.at(address, bytes);
}

Work launch_of(Gpu& gpu, Handle function, const LaunchShape& shape, void** parameters, void** extra) {
  const emulator::Kernel& kernel = gpu.kernel(function);
  const auto [grid, block, shared_bytes] = shape;
  if (grid[0] == 0 || grid[0] > INT32_MAX || grid[1] * grid[2] * block[1] * block[2] != 1 ||
      block[0] % emulator::kLanes != 0 || block[0] < kernel.min_threads || block[0] > kernel.max_threads) {
    fail("kernel {} cannot run as {} blocks of {} threads", kernel.name, fmt::join(grid, "x"), fmt::join(block, "x"));
  }
  if (shared_bytes > kernel.max_shared_bytes) {
    fail("kernel {} may have {} bytes of shared memory, not {}", kernel.name, kernel.max_shared_bytes, shared_bytes);
  }
  if (extra != nullptr) fail("parameters must be given one by one");
  std::vector<std::byte> values(kernel.parameter_bytes());
  for (const auto& [offset, bytes] : kernel.parameters) std::memcpy(&values[offset], *parameters++, bytes);
  return [function, shape, values = std::move(values)](Gpu& owner) {
    run(emulator::Launch{&owner.kernel(function), shape.grid[0], shape.block[0], shape.shared_bytes, values},
        owner.memory);
  };
}

}  // namespace

extern "C" {

int cuStreamCreate(Handle* stream, unsigned /*flags*/) {
  return call([&](Gpu& gpu) { *stream = gpu.streams.add(); });
}

int cuStreamDestroy_v2(Handle stream) {
  return call([&](Gpu& gpu) { gpu.streams.remove(stream); });
}

int cuStreamGetId(Handle stream, StreamId* id) {
  return call([&](Gpu&) { *id = is_default(stream) ? 1 : address_of(stream); });
}

int cuStreamSynchronize(Handle stream) {
  return call([&](Gpu& gpu) { check_not_capturing(gpu.state_of(stream)); });
}

int cuCtxSynchronize() {
  return call([&](Gpu& gpu) {
    for (auto& [handle, stream] : gpu.streams.all()) stream.is_invalidated = stream.capture != nullptr;
    for (const auto& [handle, stream] : gpu.streams.all()) check_not_capturing(stream);
  });
}

int cuStreamWaitEvent(Handle stream, Handle event, unsigned /*flags*/) {
  return call([&](Gpu& gpu) {
    const Stream& recorded_in = gpu.events[event].recorded_in;
    if (recorded_in.capture != nullptr)
      gpu.streams[stream] = recorded_in;
    else
      check_not_capturing(gpu.state_of(stream));
  });
}

int cuEventCreate(Handle* event, unsigned /*flags*/) {
  return call([&](Gpu& gpu) { *event = gpu.events.add(); });
}

int cuEventDestroy_v2(Handle event) {
  return call([&](Gpu& gpu) { gpu.events.remove(event); });
}

int cuEventRecord(Handle event, Handle stream) {
  return call([&](Gpu& gpu) { gpu.events[event] = {std::chrono::steady_clock::now(), gpu.state_of(stream)}; });
}

int cuEventQuery(Handle event) {
  return call([&](Gpu& gpu) { check_not_capturing(gpu.events[event].recorded_in); });
}

int cuEventSynchronize(Handle event) { return cuEventQuery(event); }

int cuEventElapsedTime(float* milliseconds, Handle start, Handle end) {
  return call([&](Gpu& gpu) {
    check_not_capturing(gpu.events[end].recorded_in);
    *milliseconds = std::chrono::duration<float, std::milli>(gpu.events[end].time - gpu.events[start].time).count();
  });
}

int cuMemcpyAsync(DevicePointer to, DevicePointer from, size_t bytes, Handle stream) {
  const Work copy = [=](Gpu& gpu) { std::memcpy(locate(gpu, to, bytes), locate(gpu, from, bytes), bytes); };
  return call([&](Gpu& gpu) { enqueue(gpu, stream, copy); });
}

int cuMemsetD8Async(DevicePointer address, unsigned char value, size_t bytes, Handle stream) {
  const Work fill = [=](Gpu& gpu) { std::memset(gpu.memory.at(address, bytes), value, bytes); };
  return call([&](Gpu& gpu) { enqueue(gpu, stream, fill); });
}

int cuLaunchKernelEx(const LaunchConfig* config, Handle function, void** parameters, void** extra) {
  return call(
      [&](Gpu& gpu) { enqueue(gpu, config->stream, launch_of(gpu, function, config->shape, parameters, extra)); });
}

int cuStreamBeginCapture_v2(Handle stream, int /*mode*/) {
  return call([&](Gpu& gpu) {
    if (is_default(stream)) fail("the default stream cannot capture");
    check_not_capturing(gpu.streams[stream]);
    gpu.streams[stream] = {.capture = gpu.graphs.add(),
                           .is_invalidated = std::exchange(gpu.interrupts_next_capture, false)};
  });
}

/// For tests: as if another thread synchronised the context at that moment.
[[gnu::visibility("default")]] void interruptNextCapture() {
  emulator::call_without_context([](Gpu& gpu) { gpu.interrupts_next_capture = true; });
}

int cuStreamGetCaptureInfo_v3(Handle stream, int* status, uint64_t* id, Handle* graph, const Handle** nodes,
                              const void** edges, size_t* count) {
  return call([&](Gpu& gpu) {
    const Stream state = gpu.state_of(stream);
    *status = state.capture != nullptr ? 1 : 0;
    if (state.capture == nullptr) return;
    static constexpr uint64_t kOrdinaryEdge = 0;
    if (id != nullptr) *id = address_of(state.capture);
    if (graph != nullptr) *graph = state.capture;
    if (nodes != nullptr) *nodes = &gpu.streams[stream].last_node;
    if (edges != nullptr) *edges = &kOrdinaryEdge;
    if (count != nullptr) *count = state.last_node != nullptr ? 1 : 0;
  });
}

int cuStreamEndCapture(Handle stream, Handle* graph) {
  return call([&](Gpu& gpu) {
    *graph = gpu.state_of(stream).capture;
    if (*graph == nullptr) fail("the stream is not capturing");
    const bool is_invalidated = gpu.streams[stream].is_invalidated;
    for (auto& [handle, joined] : gpu.streams.all()) {
      if (joined.capture == *graph) joined = {};
    }
    if (!is_invalidated) return;
    gpu.graphs.remove(std::exchange(*graph, nullptr));
    fail("the capture was invalidated");
  });
}

int cuGraphInstantiateWithFlags(Handle* executable, Handle graph, unsigned long long /*flags*/) {
  return call([&](Gpu& gpu) { *executable = gpu.executables.add({graph, gpu.graphs[graph]}); });
}

int cuGraphExecKernelNodeSetParams_v2(Handle executable, Handle node, const KernelNode* launch) {
  return call([&](Gpu& gpu) {
    auto& [source, graph] = gpu.executables[executable];
    if (!gpu.graphs.all().contains(source)) fail("the node's graph was destroyed");
    graph[node] = launch_of(gpu, launch->function, launch->shape, launch->parameters, launch->extra);
  });
}

int cuGraphLaunch(Handle executable, Handle stream) {
  return call([&](Gpu& gpu) {
    check_not_capturing(gpu.state_of(stream));
    for (const auto& [node, work] : gpu.executables[executable].graph.all()) work(gpu);
  });
}

int cuGraphExecDestroy(Handle executable) {
  return call([&](Gpu& gpu) { gpu.executables.remove(executable); });
}

int cuGraphDestroy(Handle graph) {
  return call([&](Gpu& gpu) { gpu.graphs.remove(graph); });
}

}  // extern "C"
}  // namespace fusewright::cuda
