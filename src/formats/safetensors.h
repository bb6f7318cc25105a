#pragma once

#include <filesystem>

#include "formats/lazy_tensor.h"

namespace fusewright {

/// The tensors of a safetensors file. They load as read-only parts of the mapped file, at any alignment.
/// Throws `Error`, naming the file, if its header is damaged.
std::vector<LazyTensor> list_safetensors(const std::filesystem::path& path);

}  // namespace fusewright
