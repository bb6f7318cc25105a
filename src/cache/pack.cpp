#include "cache/pack.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <utility>

#include "base/check.h"
#include "base/numbers.h"
#include "cache/folder.h"

namespace fusewright::cache {
namespace {

namespace fs = std::filesystem;

// A pack is a header, a record for each entry, and the contents. The index and each content are padded to a cache line.
// Only the build that wrote it reads it, so it needs no version.
struct Header {
  Digest model;
  Digest records_checksum;
  uint64_t records;
  uint64_t file_bytes;
};
struct Record {
  Digest key;
  Digest checksum;
  uint64_t bytes;
};

size_t padded(size_t bytes) { return round_up(static_cast<int64_t>(bytes), kCacheLine); }
size_t index_bytes(size_t records) { return padded(sizeof(Header) + records * sizeof(Record)); }

/// The file that a pack is written to before it gets its name. A lock on it lets one of many processes that start at
/// once do the writing, and lets the next take over what a killed writer left.
class PartialFile {
 public:
  PartialFile(const fs::path& target, OtherWriter other)
      : target_(target),
        path_(fs::path(target) += "-partial"),
        descriptor_(open(path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR)) {
    if (descriptor_ < 0) refuse();
    // The last holder of the lock may have renamed the file since it was opened.
    struct stat opened{};
    struct stat named{};
    is_ours_ = flock(descriptor_, other == OtherWriter::Wait ? LOCK_EX : LOCK_EX | LOCK_NB) == 0 &&
               fstat(descriptor_, &opened) == 0 && stat(path_.c_str(), &named) == 0 && opened.st_ino == named.st_ino;
  }
  ~PartialFile() {
    if (is_ours_) unlink(path_.c_str());
    flock(descriptor_, LOCK_UN);  // Closing would leave it to a child that another thread has forked.
    close(descriptor_);
  }
  PartialFile(const PartialFile&) = delete;
  PartialFile& operator=(const PartialFile&) = delete;

  bool is_ours() const { return is_ours_; }

  /// Few large writes let the kernel keep the file on huge pages. It is not synced: checksums find what a crash loses.
  void complete(std::span<iovec> parts) {
    while (!parts.empty()) {
      ssize_t written = writev(descriptor_, parts.data(), static_cast<int>(std::min<size_t>(parts.size(), IOV_MAX)));
      if (written < 0 && errno == EINTR) continue;
      if (written < 0) refuse();
      for (; !parts.empty() && std::cmp_greater_equal(written, parts[0].iov_len); parts = parts.subspan(1)) {
        written -= static_cast<ssize_t>(parts[0].iov_len);
      }
      if (written > 0) parts[0] = {static_cast<char*>(parts[0].iov_base) + written, parts[0].iov_len - written};
    }
    if (ftruncate(descriptor_, lseek(descriptor_, 0, SEEK_CUR)) != 0 || rename(path_.c_str(), target_.c_str()) != 0) {
      refuse();
    }
    is_ours_ = false;
  }

 private:
  [[noreturn]] void refuse() const {
    fail("cannot write '{}': {}", target_.string(), std::generic_category().message(errno));
  }

  fs::path target_;
  fs::path path_;
  int descriptor_;
  bool is_ours_ = false;
};

}  // namespace

Pack::Pack(const fs::path& path, Digest model) : file_(path) {
  if (const std::optional<std::string> reason = distrust(path, file_.status())) fail("{}", *reason);
  file_.keep_only_mapping();
  file_.prefer_huge_pages();
  const Bytes bytes = std::as_bytes(std::span(file_.bytes()));
  const auto require = [&](bool intact) {
    if (!intact) fail("'{}' is damaged", path.string());
  };
  require(bytes.size() >= index_bytes(0));
  const auto& header = *reinterpret_cast<const Header*>(bytes.data());
  require(header.model == model && header.file_bytes == bytes.size() && header.records < bytes.size() &&
          index_bytes(header.records) <= bytes.size());
  const std::span records(reinterpret_cast<const Record*>(&header + 1), header.records);
  require(digest_of(std::as_bytes(records), 1) == header.records_checksum);

  Bytes rest = bytes.subspan(index_bytes(records.size()));
  for (const Record& record : records) {
    require(record.bytes <= rest.size() && padded(record.bytes) <= rest.size());
    entries_.push_back({record.key, record.checksum, rest.first(record.bytes)});
    rest = rest.subspan(padded(record.bytes));
  }
}

int64_t pack_bytes(std::span<const Entry> entries) {
  size_t bytes = index_bytes(entries.size());
  for (const Entry& entry : entries) bytes += padded(entry.content.size());
  return static_cast<int64_t>(bytes);
}

void write_pack(const fs::path& path, Digest model, std::span<const Entry> entries, OtherWriter other) {
  PartialFile file(path, other);
  if (!file.is_ours()) return;

  std::vector<Record> records;
  for (const Entry& entry : entries) records.push_back({entry.key, entry.checksum, entry.content.size()});
  const Bytes index = std::as_bytes(std::span(records));
  Header header{model, digest_of(index, 1), records.size(), static_cast<uint64_t>(pack_bytes(entries))};

  std::array<std::byte, kCacheLine> zeros{};
  std::vector<iovec> parts{{&header, sizeof header}};
  const auto append = [&](Bytes bytes, size_t room) {
    parts.push_back({const_cast<std::byte*>(bytes.data()), bytes.size()});
    if (room > bytes.size()) parts.push_back({zeros.data(), room - bytes.size()});
  };
  append(index, index_bytes(records.size()) - sizeof header);
  for (const Entry& entry : entries) append(entry.content, padded(entry.content.size()));
  file.complete(parts);
}

}  // namespace fusewright::cache
