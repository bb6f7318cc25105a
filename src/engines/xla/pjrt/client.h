#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "engines/xla/pjrt/plugin.h"
#include "fusewright/tensor.h"

namespace fusewright::pjrt {

/// One device of a plug-in's. Any number of threads may use it at once.
class Client {
 public:
  /// `client` is the plug-in's own, and lasts as long as the process.
  Client(const Plugin& plugin, Handle client, int device_index);

  /// All that compiled code depends on, besides its source, the options and the hardware.
  std::string identity() const;

  /// `options` is a serialised CompileOptionsProto.
  Owned compile(std::string_view stablehlo, std::string_view options) const;
  std::string serialize(Handle loaded) const;
  Owned deserialize(std::string_view bytes) const;

  /// A buffer with its own copy of the elements.
  Owned upload(const Tensor& tensor) const;
  /// A buffer over the caller's memory, for a plug-in that runs on the CPU.
  Owned borrow(DType type, const Shape& shape, const void* data, HostUse use) const;
  /// A buffer over a GPU's memory. It is ready once the work now on `entry_stream`, unless that is null, is done.
  Owned view(DType type, const Shape& shape, const void* data, Handle entry_stream) const;
  void* address_of(Handle buffer) const;

  /// Returns when the work is done.
  std::vector<Owned> execute(Handle loaded, std::span<const Handle> arguments, size_t result_count) const;
  /// Returns when the work is queued.
  std::vector<Owned> enqueue(Handle loaded, std::span<const Handle> arguments, size_t result_count) const;

  /// A stream of the plug-in's for `view`.
  Handle entry_stream() const;
  /// Makes later work on the stream start once the buffer is ready.
  void order_after(Handle buffer, Handle stream) const;

 private:
  std::vector<Owned> start(Handle loaded, std::span<const Handle> arguments, size_t result_count, Handle* done) const;
  BufferFromHost from_host(DType type, const Shape& shape, const void* data, HostUse use) const;
  /// Destroys the event too.
  void await(Handle event) const;
  const StreamExtension& streams() const;

  const Plugin& plugin_;
  Handle client_;
  Handle device_;
};

}  // namespace fusewright::pjrt
