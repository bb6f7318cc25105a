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

/// A type of floats, as that library numbers it.
template <class Api>
int code_of(DType type) {
  return type == DType::Float16 ? Api::kFloat16 : type == DType::BFloat16 ? Api::kBFloat16 : Api::kFloat32;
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
  /// Throws `Error` if the library refuses these sizes.
  std::function<void(const SizeValues&, const LibraryResult&, Schedule&)> prepare;
};

/// Adds a stage that makes float32 results, dense in `order`, as our own kernel's does. The library takes an epilogue
/// that it can do all of, and any other becomes a loop after it. Our own kernel runs what the library refuses.
Strided add_library_kernel(StageBuilder& builder, LibraryLayer layer, const Dims& shape, const AxisOrder& order);

}  // namespace fusewright::native::gpu
