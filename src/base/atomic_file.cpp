#include "base/atomic_file.h"

#include <unistd.h>

#include <cstdio>
#include <memory>
#include <random>
#include <system_error>

#include "base/check.h"

namespace fusewright {

void write_atomically(const std::filesystem::path& path, std::string_view content) {
  namespace fs = std::filesystem;
  const auto refuse = [&](std::string_view cause) { fail("cannot write '{}': {}", path.string(), cause); };
  std::error_code error;
  const fs::path target = fs::weakly_canonical(path, error);
  if (error) refuse(error.message());
  if (exists(target) && !is_regular_file(target)) refuse("it is not a regular file");

  const fs::path partial = target.parent_path() / fmt::format(".partial-{:x}", std::random_device()());
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(partial.c_str(), "wxe"), std::fclose);
  if (!file) refuse(std::generic_category().message(errno));
  if (std::fwrite(content.data(), 1, content.size(), file.get()) != content.size() || std::fflush(file.get()) != 0 ||
      fsync(fileno(file.get())) != 0 || std::rename(partial.c_str(), target.c_str()) != 0) {
    const std::string cause = std::generic_category().message(errno);
    fs::remove(partial, error);
    refuse(cause);
  }
}

void create_folder(const std::filesystem::path& folder) {
  std::error_code error;
  create_directories(folder, error);
  if (error) fail("cannot create '{}': {}", folder.string(), error.message());
}

}  // namespace fusewright
