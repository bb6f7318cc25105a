#pragma once

#include <filesystem>

#include "mutation.h"

namespace fusewright::fuzz {

/// Changes the header of a dump of version 2, and keeps the rest well formed.
std::string mutate_dump(const std::string& bytes, Random& random);

/// Reads the file by the kind that its seed had, and uses all of it as `compare` and `convert` would.
void use_compared_file(const std::string& kind, const std::filesystem::path& file);

}  // namespace fusewright::fuzz
