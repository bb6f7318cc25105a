#pragma once

#include <filesystem>

namespace fusewright::cli {

/// Prints what a model file declares. It compiles nothing, so it also works on a model with unsupported ops.
void info_command(const std::filesystem::path& model);

}  // namespace fusewright::cli
