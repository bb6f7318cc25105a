#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "cache/digest.h"

namespace fusewright::cache {

/// Why a file or folder with this status may have been written by another user; nothing if it cannot have been. Root
/// is trusted, and so is any owner on a read-only mount.
std::optional<std::string> distrust(const std::filesystem::path& path, const struct stat& status);

/// Where the cache lies, and how large it may grow. It holds a folder for each model, and in those the packs; both are
/// named by digests, and nothing that is named otherwise is ever touched.
class Folder {
 public:
  /// `named`, else FUSEWRIGHT_CACHE_DIR, else the XDG cache folder. Touches no file. Throws `Error` if
  /// FUSEWRIGHT_CACHE_MB is not a size.
  explicit Folder(const std::optional<std::filesystem::path>& named);

  /// Empty if nothing names one.
  const std::filesystem::path& path() const { return path_; }
  /// Whether it was chosen for Fusewright, rather than found in the user's home.
  bool is_named() const { return is_named_; }
  int64_t most_bytes() const { return most_bytes_; }
  /// Why its content must not be used; nothing if it may be.
  std::optional<std::string> distrust() const;
  /// Whether this process may write to it, or create it.
  bool is_writable() const;
  int64_t stored_bytes() const;

  std::filesystem::path path_of(Digest model) const { return path_ / model.hex(); }
  std::filesystem::path path_of(Digest model, Digest pack) const;
  std::vector<std::filesystem::path> packs_of(Digest model) const;
  /// Makes the model's folder, private to the user, for a pack of this size. Throws `Error` if that fails, if the
  /// folder is not trusted, or if the pack would take too much of the disk.
  void prepare(Digest model, int64_t bytes) const;
  /// Makes the model the last to be evicted.
  void mark_used(Digest model) const;
  /// Evicts the packs of the models that have gone unused longest, until the cache is within its bounds.
  void trim() const;

 private:
  std::filesystem::path path_;
  bool is_named_ = false;
  int64_t most_bytes_;
};

}  // namespace fusewright::cache
