#pragma once

#include <filesystem>
#include <string_view>

namespace fusewright {

/// Writes a file beside `path` and renames it, so that readers see the old content or all of the new. Follows a link.
/// Throws `Error`, naming the path, and then leaves nothing behind.
void write_atomically(const std::filesystem::path& path, std::string_view content);
/// With its parents. Throws `Error` if it is missing and cannot be made.
void create_folder(const std::filesystem::path& folder);

}  // namespace fusewright
