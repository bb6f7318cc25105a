#include "formats/npz.h"

#include <minizip/unzip.h>

#include <memory>
#include <vector>

#include "base/check.h"
#include "formats/npy.h"

namespace fusewright {
namespace {

using Arrays = std::map<std::string, Tensor, std::less<>>;

void require_intact(int status) {
  if (status < 0) fail("the archive is damaged");
}

std::string member_name(unzFile archive) {
  unz_file_info64 info{};
  require_intact(unzGetCurrentFileInfo64(archive, &info, nullptr, 0, nullptr, 0, nullptr, 0));
  std::string name(info.size_filename, '\0');
  require_intact(unzGetCurrentFileInfo64(archive, nullptr, name.data(), name.size(), nullptr, 0, nullptr, 0));
  return name;
}

/// Grows with what is really there, whatever size the archive claims.
std::string member_bytes(unzFile archive) {
  constexpr unsigned kPiece = 1 << 16;
  require_intact(unzOpenCurrentFile(archive));
  std::string bytes;
  std::vector<char> piece(kPiece);
  while (const int count = unzReadCurrentFile(archive, piece.data(), kPiece)) {
    require_intact(count);
    bytes.append(piece.data(), count);
  }
  require_intact(unzCloseCurrentFile(archive));  // Compares the checksum.
  return bytes;
}

Tensor read_member(unzFile archive, const unz64_file_pos& place) {
  require_intact(unzGoToFilePos64(archive, &place));
  return parse_npy(member_bytes(archive));
}

std::vector<LazyTensor> list_members(const std::filesystem::path& path) {
  constexpr std::string_view kSuffix = ".npy";
  const auto open = [path] {
    std::unique_ptr<void, int (*)(unzFile)> archive(unzOpen64(path.c_str()), unzClose);
    if (!archive) fail("it is unreadable, cut short or not a .npz file");
    return archive;
  };
  const auto archive = open();
  std::vector<LazyTensor> members;
  for (int status = unzGoToFirstFile(archive.get()); status != UNZ_END_OF_LIST_OF_FILE;
       status = unzGoToNextFile(archive.get())) {
    require_intact(status);
    std::string name = member_name(archive.get());
    unz64_file_pos place{};
    require_intact(unzGetFilePos64(archive.get(), &place));
    const auto load = [open, place, context = fmt::format("cannot read '{}': {}", path.string(), name)] {
      return in_context([&] { return context; }, [&] { return read_member(open().get(), place); });
    };
    if (name.ends_with(kSuffix)) name.resize(name.size() - kSuffix.size());
    members.push_back({std::move(name), load});
  }
  return members;
}

}  // namespace

std::vector<LazyTensor> list_npz(const std::filesystem::path& path) {
  return in_context([&] { return fmt::format("cannot read '{}'", path.string()); }, [&] { return list_members(path); });
}

Arrays read_npz(const std::filesystem::path& path) {
  Arrays arrays;
  for (const LazyTensor& member : list_npz(path)) arrays.emplace(member.name, member.load());
  return arrays;
}

}  // namespace fusewright
