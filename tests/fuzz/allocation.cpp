// Stands in for base/memory.cpp. Blocks are exactly as large as asked, so that ASan sees every overrun, and those that
// only a mutated size asks for are refused.

#include <cstdlib>

#include "base/check.h"
#include "base/memory.h"
#include "base/numbers.h"

namespace fusewright {

std::shared_ptr<std::byte> allocate(size_t bytes) {
  constexpr size_t kLargest = size_t{8} << 20;
  void* block = nullptr;
  if (bytes > kLargest || posix_memalign(&block, kCacheLine, bytes) != 0)
    fail("out of memory: cannot allocate {} bytes", bytes);
  return {static_cast<std::byte*>(block), [](std::byte* data) { std::free(data); }};
}

// The heap calls this, but the fuzzer uses no heap.
void discard_pages(void* /*block*/, size_t /*bytes*/) {}

}  // namespace fusewright
