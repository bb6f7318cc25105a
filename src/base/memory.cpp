#include "base/memory.h"

#include <sys/mman.h>

#include "base/check.h"
#include "base/numbers.h"

namespace fusewright {
namespace {

[[noreturn]] void out_of_memory(size_t bytes) { fail("out of memory: cannot allocate {} bytes", bytes); }

std::shared_ptr<std::byte> map_huge_pages(size_t bytes) {
  const size_t mapped = bytes + kHugePage;
  void* const start = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) out_of_memory(bytes);
  void* aligned = start;
  size_t room = mapped;
  std::align(kHugePage, bytes, aligned, room);
  prefer_huge_pages(aligned, bytes);
  return {static_cast<std::byte*>(aligned), [start, mapped](std::byte*) { munmap(start, mapped); }};
}

void advise_huge_pages(void* block, size_t bytes, int advice) {
  if (std::align(kHugePage, kHugePage, block, bytes) != nullptr) madvise(block, bytes / kHugePage * kHugePage, advice);
}

}  // namespace

// The ends stay on small pages, so that no memory is resident beyond what was asked for.
void prefer_huge_pages(void* block, size_t bytes) { advise_huge_pages(block, bytes, MADV_HUGEPAGE); }

void discard_pages(void* block, size_t bytes) { advise_huge_pages(block, bytes, MADV_DONTNEED); }

std::shared_ptr<std::byte> allocate(size_t bytes) {
  if (bytes >= kHugePage) return map_huge_pages(bytes);
  // One plain allocation, with the count of its owners, takes a third of the time of an aligned one and another.
  size_t room = bytes + kCacheLine;
  try {
    const auto block = std::make_shared_for_overwrite<std::byte[]>(room);  // NOLINT(modernize-avoid-c-arrays)
    void* start = block.get();
    return {block, static_cast<std::byte*>(std::align(kCacheLine, bytes, start, room))};
  } catch (const std::bad_alloc&) {
    out_of_memory(bytes);
  }
}

}  // namespace fusewright
