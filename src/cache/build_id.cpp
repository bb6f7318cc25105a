#include "cache/build_id.h"

#include <link.h>

#include <algorithm>
#include <span>

#include "base/numbers.h"

namespace fusewright::cache {
namespace {

std::string_view find_id(std::string_view notes, int64_t alignment) {
  while (notes.size() >= sizeof(Elf64_Nhdr)) {
    const auto& note = *reinterpret_cast<const Elf64_Nhdr*>(notes.data());
    const int64_t content = round_up(int64_t{sizeof note} + note.n_namesz, alignment);
    if (note.n_type == NT_GNU_BUILD_ID && notes.substr(sizeof note).starts_with(ELF_NOTE_GNU)) {
      return notes.substr(content, note.n_descsz);
    }
    notes = notes.substr(round_up(content + note.n_descsz, alignment));
  }
  return {};
}

/// Stops the walk at the loaded object that holds this function.
int visit(dl_phdr_info* object, size_t /*size*/, void* result) {
  const std::span segments(object->dlpi_phdr, object->dlpi_phnum);
  const uintptr_t here = reinterpret_cast<uintptr_t>(&visit) - object->dlpi_addr;
  const auto holds_this = [&](const Elf64_Phdr& segment) { return here - segment.p_vaddr < segment.p_memsz; };
  if (std::ranges::none_of(segments, holds_this)) return 0;
  auto& id = *static_cast<std::string_view*>(result);
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type != PT_NOTE || !id.empty()) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
    const auto* const notes = reinterpret_cast<const char*>(object->dlpi_addr + segment.p_vaddr);
    id = find_id({notes, segment.p_memsz}, segment.p_align == 8 ? 8 : 4);
  }
  return 1;
}

}  // namespace

std::string_view build_id() {
  static const std::string_view kId = [] {
    std::string_view id;
    dl_iterate_phdr(visit, static_cast<void*>(&id));
    return id;
  }();
  return kId;
}

}  // namespace fusewright::cache
