#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "base/mapped_file.h"
#include "cache/digest.h"

namespace fusewright::cache {

/// One routine or one packed weight.
struct Entry {
  Digest key;
  Digest checksum;  ///< Of the content.
  Bytes content;
  std::shared_ptr<const void> owner;  ///< Of the content, if that might not last otherwise.
};

/// A file of entries, mapped. It is never changed once it has its name.
class Pack {
 public:
  /// Throws `Error` if the file is not trusted, is not `model`'s, or has a damaged index. Reads no content.
  Pack(const std::filesystem::path& path, Digest model);

  const std::filesystem::path& path() const { return file_.path(); }
  /// Their contents are aligned to a cache line, and are still to be checked.
  std::span<const Entry> entries() const { return entries_; }

 private:
  MappedFile file_;
  std::vector<Entry> entries_;
};

int64_t pack_bytes(std::span<const Entry> entries);

/// What to do if another process is writing the same pack.
enum class OtherWriter : uint8_t { LeaveItToThem, Wait };

/// Writes a file that only the user can read, which appears whole or not at all. Throws `Error`, and then leaves
/// nothing behind.
void write_pack(const std::filesystem::path& path, Digest model, std::span<const Entry> entries, OtherWriter other);

}  // namespace fusewright::cache
