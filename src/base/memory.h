#pragma once

#include <cstddef>
#include <memory>

namespace fusewright {

constexpr size_t kHugePage = size_t{2} << 20;

/// Uninitialised memory aligned to a cache line. Large blocks lie on huge pages and go back to the system when freed.
/// Throws `Error` if the system has no room.
std::shared_ptr<std::byte> allocate(size_t bytes);
/// Asks for huge pages wherever whole ones fit a block, which makes its first touch several times quicker.
void prefer_huge_pages(void* block, size_t bytes);
/// Gives those whole huge pages back to the system. What they held is lost.
void discard_pages(void* block, size_t bytes);

}  // namespace fusewright
