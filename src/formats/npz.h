#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "formats/lazy_tensor.h"

namespace fusewright {

/// Reads the arrays, by name, that `numpy.savez` or `numpy.savez_compressed` wrote. Throws `Error` as `read_npy` does.
std::map<std::string, Tensor, std::less<>> read_npz(const std::filesystem::path& path);
/// The same arrays, unread.
std::vector<LazyTensor> list_npz(const std::filesystem::path& path);

}  // namespace fusewright
