#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <string>

#include "base/check.h"
#include "device/cuda_driver.h"
#include "module.h"

namespace fusewright::emulator {

using cuda::Handle;

/// Objects of one kind. No handle is given out twice, so a stale one is always noticed.
template <class Object>
class Registry {
 public:
  Handle add(Object object = {}) { return objects_.emplace(new_handle(), std::move(object)).first->first; }

  Object& operator[](Handle handle) {
    const auto found = objects_.find(handle);
    if (found == objects_.end()) fail("the handle {} is not valid", handle);
    return found->second;
  }

  void remove(Handle handle) {
    (*this)[handle];
    objects_.erase(handle);
  }

  std::map<Handle, Object>& all() { return objects_; }

 private:
  /// Clear of the handles of the default streams.
  Handle new_handle() { return std::bit_cast<Handle>(last_ += 256); }

  std::map<Handle, Object> objects_;
  uintptr_t last_ = 0;
};

struct Gpu;
/// What a stream is given to do.
using Work = std::function<void(Gpu&)>;
/// Nodes in an order that respects their dependencies. A node's handle is the same in a graph and its executables.
using Graph = Registry<Work>;

struct ExecutableGraph {
  Handle source;
  Graph graph;
};

/// Work runs as soon as it is given, unless the stream is capturing.
struct Stream {
  Handle capture = nullptr;
  Handle last_node = nullptr;
  bool is_invalidated = false;
};

struct Event {
  std::chrono::steady_clock::time_point time;
  Stream recorded_in;
};

/// The default stream has three handles.
inline bool is_default(Handle stream) { return cuda::address_of(stream) <= 2; }

/// The state of the one emulated GPU.
struct Gpu {
  DeviceMemory memory;
  Registry<Stream> streams;
  Registry<Event> events;
  Registry<Graph> graphs;
  Registry<ExecutableGraph> executables;
  Registry<std::string> links;
  bool interrupts_next_capture = false;
  Registry<std::shared_ptr<Module>> modules;
  Registry<std::weak_ptr<Kernel>> functions;

  /// As if idle, for the default stream.
  Stream state_of(Handle stream) { return is_default(stream) ? Stream{} : streams[stream]; }
  /// Throws `Error` once its module is unloaded.
  Kernel& kernel(Handle function);
};

/// Does the work now, or adds it to the graph that the stream is capturing.
void enqueue(Gpu& gpu, Handle stream, Work work);

/// Runs one call of the API at a time, and turns what it throws into a status and the text for that.
int call_without_context(const Work& body);
/// Also fails unless the calling thread has a context.
int call(const Work& body);

}  // namespace fusewright::emulator

// What the library exports.
#define FUSEWRIGHT_EXPORT(name, symbol, ...) extern "C" [[gnu::visibility("default")]] int symbol(__VA_ARGS__);
namespace fusewright::cuda {
FUSEWRIGHT_CUDA_FUNCTIONS(FUSEWRIGHT_EXPORT)
}  // namespace fusewright::cuda
