#pragma once

#include "base/mapped_file.h"
#include "fusewright/tensor.h"

namespace fusewright {

/// A tensor known at compile time. Its elements are read-only and may be unaligned: read them with `memcpy`.
struct Constant {
  Tensor tensor;
  /// The file whose mapping holds the elements, if one does. `tensor` keeps it alive.
  const MappedFile* file = nullptr;
  /// Whether the graph owns the elements, so that their address identifies them for the model's life.
  bool in_graph = false;

  /// Call after reading large weights, so that they do not stay resident beside their packed form.
  void release_pages() const {
    if (file != nullptr) file->release_pages(tensor.data(), tensor.bytes());
  }
};

}  // namespace fusewright
