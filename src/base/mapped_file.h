#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <string_view>

namespace fusewright {

/// A whole file, mapped read-only.
class MappedFile {
 public:
  /// Throws `Error`, naming the path, if it is not a readable regular file.
  explicit MappedFile(std::filesystem::path path);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  std::string_view bytes() const { return bytes_; }
  const std::filesystem::path& path() const { return path_; }
  /// As it was when the file was mapped.
  const struct stat& status() const { return status_; }
  /// Asks that the file be read into, and mapped by, huge pages where its file system has them.
  void prefer_huge_pages() const;
  /// Closes the descriptor, which only `require_unchanged` needs.
  void keep_only_mapping();
  /// Drops the pages under part of the file from resident memory. They are read again if touched.
  void release_pages(const void* start, size_t size) const;
  /// Throws `Error` if the file has been written since it was mapped, as its bytes would then be another model's.
  void require_unchanged() const;

 private:
  std::filesystem::path path_;
  int descriptor_ = -1;
  struct stat status_{};
  std::string_view bytes_;
};

}  // namespace fusewright
