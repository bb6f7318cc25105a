#pragma once

#include <filesystem>

#include "fusewright/tensor.h"

namespace fusewright {

/// Reads rows of numbers between blanks as float64, as `numpy.loadtxt` does: `#` starts a comment, and axes of size one
/// are dropped. Throws `Error`, naming the file and the line, for anything else.
Tensor read_text_matrix(const std::filesystem::path& path);

}  // namespace fusewright
