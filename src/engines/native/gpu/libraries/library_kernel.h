#pragma once

#include <mutex>

#include "device/device.h"
#include "engines/native/gpu/kernels/contraction.h"
#include "engines/native/lowering/stage_builder.h"

namespace fusewright::native::gpu {

/// A library's handle on one GPU.
struct LibrarySession {
  Device device;
  cuda::Owner handle;
  /// Held by each call, since calls change the handle or a descriptor.
  std::mutex mutex;
};

/// One of a library's descriptors.
template <class Create, class Destroy, class... Arguments>
cuda::Owner make_descriptor(const Create& create, const Destroy& destroy, Arguments... arguments) {
  cuda::Handle descriptor = nullptr;
  create(&descriptor, arguments...);
  return {descriptor, destroy.unchecked};
}

/// What a library does with its sums: result = max(sums + bias, 0), where both steps are optional.
struct LibraryResult {
  DType type;  ///< Of the bias too.
  bool has_bias = false;
  bool rectifies = false;
};

/// A contraction as one library does it. Its results are dense.
struct LibraryLayer {
  std::string_view library;
  Contraction contraction;
  Access a;  ///< Only the buffers and offsets count.
  Access b;
  bool takes_epilogues;
  /// Whether it can give float32 from 16-bit operands.
  bool widens;
  /// Sets the `scratch_bytes`, and the `queue` of the call, whose places are A, B, the result, and any bias.
  std::function<void(const SizeValues&, const LibraryResult&, Schedule&)> prepare;
};

/// Adds a stage that makes float32 results, dense in `order`, as our own kernel's does. The library takes an epilogue
/// that it can do all of, and any other becomes a loop after it.
Strided add_library_kernel(StageBuilder& builder, LibraryLayer layer, const Dims& shape, const AxisOrder& order);

}  // namespace fusewright::native::gpu
