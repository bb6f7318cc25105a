#pragma once

#include <filesystem>
#include <string_view>

#include "fusewright/tensor.h"

namespace fusewright {

/// Reads a NumPy file of numbers, in any header version, byte order and axis order. Throws `Error`, naming the file,
/// if it is damaged or holds anything else, such as pickled objects.
Tensor read_npy(const std::filesystem::path& path);
/// The same for the bytes of such a file.
Tensor parse_npy(std::string_view bytes);
/// The same, left in the mapped file where that is possible: read-only, at any alignment, with any byte for true.
Tensor map_npy(const std::filesystem::path& path);
/// Throws `Error` if the file cannot be written, or for bfloat16, which the format lacks.
void write_npy(const std::filesystem::path& path, const Tensor& tensor);

}  // namespace fusewright
