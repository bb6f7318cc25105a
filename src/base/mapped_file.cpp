#include "base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <system_error>
#include <utility>

#include "base/check.h"

namespace fusewright {

MappedFile::MappedFile(std::filesystem::path path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  const auto refuse = [this](const std::string& cause) {
    if (descriptor_ >= 0) close(descriptor_);
    fail("cannot read '{}': {}", path_.string(), cause);
  };
  if (descriptor_ < 0 || fstat(descriptor_, &status_) != 0) refuse(std::generic_category().message(errno));
  if (!S_ISREG(status_.st_mode)) refuse("it is not a regular file");
  const auto size = static_cast<size_t>(status_.st_size);
  if (size == 0) return;
  const void* const start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor_, 0);
  if (start == MAP_FAILED) refuse(std::generic_category().message(errno));
  bytes_ = {static_cast<const char*>(start), size};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
  keep_only_mapping();
}

void MappedFile::prefer_huge_pages() const { madvise(const_cast<char*>(bytes_.data()), bytes_.size(), MADV_HUGEPAGE); }

void MappedFile::keep_only_mapping() {
  if (descriptor_ >= 0) close(std::exchange(descriptor_, -1));
}

void MappedFile::release_pages(const void* start, size_t size) const {
  const auto offset = static_cast<size_t>(static_cast<const char*>(start) - bytes_.data());
  const size_t into_page = offset % static_cast<size_t>(sysconf(_SC_PAGESIZE));
  madvise(const_cast<char*>(bytes_.data()) + offset - into_page, size + into_page, MADV_DONTNEED);
}

void MappedFile::require_unchanged() const {
  struct stat now{};
  if (fstat(descriptor_, &now) != 0 || now.st_size != status_.st_size || now.st_mtim.tv_sec != status_.st_mtim.tv_sec ||
      now.st_mtim.tv_nsec != status_.st_mtim.tv_nsec) {
    fail("'{}' was overwritten after it was loaded; compile it again", path_.string());
  }
}

}  // namespace fusewright
