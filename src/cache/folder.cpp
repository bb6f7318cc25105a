#include "cache/folder.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <tuple>
#include <utility>

#include "base/check.h"

namespace fusewright::cache {
namespace {

namespace fs = std::filesystem;

constexpr uint32_t kDefaultMegabytes = 10 << 10;
/// Bounds the time that trimming takes to list them.
constexpr size_t kMostFiles = 1024;
constexpr std::string_view kPackExtension = ".pack";

std::string_view environment(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

int64_t configured_bytes() {
  const std::string_view text = environment("FUSEWRIGHT_CACHE_MB");
  uint32_t megabytes = kDefaultMegabytes;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), megabytes);
  if (!text.empty() && (error != std::errc() || end != text.end())) {
    fail("FUSEWRIGHT_CACHE_MB must be a whole number of megabytes, but is '{}'", text);
  }
  return int64_t{megabytes} << 20;
}

fs::path default_path() {
  if (const fs::path xdg = environment("XDG_CACHE_HOME"); xdg.is_absolute()) return xdg / "fusewright";
  const fs::path home = environment("HOME");
  return home.is_absolute() ? home / ".cache/fusewright" : fs::path();
}

/// What lies in a folder under the name of a digest, with any extension. A folder that cannot be read holds nothing.
std::vector<fs::path> list_own(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator next(folder, error); next != fs::directory_iterator(); next.increment(error)) {
    const std::string stem = next->path().stem();
    if (stem.size() == 2 * sizeof(Digest) && stem.find_first_not_of("0123456789abcdef") == std::string::npos) {
      paths.push_back(next->path());
    }
  }
  return paths;
}

struct StoredFile {
  fs::path path;
  int64_t bytes;
  /// When its model was last used, and when it was written.
  std::tuple<time_t, int64_t, time_t, int64_t> recency;
};

/// The packs of all models, and those that are half written.
std::vector<StoredFile> list_files(const fs::path& root) {
  std::vector<StoredFile> files;
  for (const fs::path& folder : list_own(root)) {
    struct stat model{};
    if (lstat(folder.c_str(), &model) != 0 || !S_ISDIR(model.st_mode)) continue;
    for (fs::path& path : list_own(folder)) {
      struct stat file{};
      if (!path.extension().string().starts_with(kPackExtension) || lstat(path.c_str(), &file) != 0) continue;
      files.push_back({std::move(path),
                       file.st_size,
                       {model.st_mtim.tv_sec, model.st_mtim.tv_nsec, file.st_mtim.tv_sec, file.st_mtim.tv_nsec}});
    }
  }
  return files;
}

/// Of whatever lies at the path, if anything does.
std::optional<std::string> distrust_existing(const fs::path& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? distrust(path, status) : std::nullopt;
}

void make_private_folder(const fs::path& path) {
  if (mkdir(path.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
    fail("cannot create '{}': {}", path.string(), std::generic_category().message(errno));
  }
  if (const std::optional<std::string> reason = distrust_existing(path)) fail("{}", *reason);
}

}  // namespace

std::optional<std::string> distrust(const fs::path& path, const struct stat& status) {
  if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0) return fmt::format("other users can write to '{}'", path.string());
  if (status.st_uid == geteuid() || status.st_uid == 0) return std::nullopt;
  struct statvfs disk{};
  if (statvfs(path.c_str(), &disk) == 0 && (disk.f_flag & ST_RDONLY) != 0) return std::nullopt;
  return fmt::format("'{}' belongs to user {}, who can write to it", path.string(), status.st_uid);
}

Folder::Folder(const std::optional<fs::path>& named) : most_bytes_(configured_bytes()) {
  const fs::path chosen = named && !named->empty() ? *named : fs::path(environment("FUSEWRIGHT_CACHE_DIR"));
  is_named_ = !chosen.empty();
  std::error_code error;
  path_ = is_named_ ? fs::absolute(chosen, error) : default_path();
  while (path_.has_relative_path() && !path_.has_filename()) path_ = path_.parent_path();
}

std::optional<std::string> Folder::distrust() const { return distrust_existing(path_); }

bool Folder::is_writable() const {
  for (fs::path folder = path_; !folder.empty(); folder = folder.parent_path()) {
    if (faccessat(AT_FDCWD, (folder / ".").c_str(), W_OK, AT_EACCESS) == 0) return true;
    if (errno != ENOENT) break;
  }
  return false;
}

int64_t Folder::stored_bytes() const {
  int64_t bytes = 0;
  for (const StoredFile& file : list_files(path_)) bytes += file.bytes;
  return bytes;
}

fs::path Folder::path_of(Digest model, Digest pack) const { return (path_of(model) / pack.hex()) += kPackExtension; }

std::vector<fs::path> Folder::packs_of(Digest model) const {
  if (distrust_existing(path_of(model))) return {};
  std::vector<fs::path> packs = list_own(path_of(model));
  std::erase_if(packs, [](const fs::path& path) { return path.extension() != kPackExtension; });
  return packs;
}

void Folder::prepare(Digest model, int64_t bytes) const {
  std::error_code error;
  fs::create_directories(path_.parent_path(), error);
  make_private_folder(path_);
  // Writing past the process's limit on a file's size would raise a signal.
  rlimit file_size{};
  getrlimit(RLIMIT_FSIZE, &file_size);
  if (std::cmp_greater(bytes, std::min<uintmax_t>(fs::space(path_, error).available / 2, file_size.rlim_cur))) {
    fail("'{}' has no room for {} more bytes", path_.string(), bytes);
  }
  make_private_folder(path_of(model));
}

// The folder is marked rather than its packs, which an overlay file system would copy whole.
void Folder::mark_used(Digest model) const { utimensat(AT_FDCWD, path_of(model).c_str(), nullptr, 0); }

void Folder::trim() const {
  std::vector<StoredFile> files = list_files(path_);
  std::ranges::sort(files, std::greater<>(), &StoredFile::recency);
  int64_t bytes = 0;
  for (size_t index = 0; index < files.size(); ++index) {
    bytes += files[index].bytes;
    if (bytes <= most_bytes_ && index < kMostFiles) continue;
    unlink(files[index].path.c_str());
    rmdir(files[index].path.parent_path().c_str());
  }
}

}  // namespace fusewright::cache
