#include "engines/native/lowering/weight_store.h"

#include <fmt/format.h>

#include <cstring>
#include <utility>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/memory.h"
#include "base/numbers.h"

namespace fusewright::native {
namespace {

/// Larger weights lie one after another, in the order of their use, on the huge pages of slabs.
constexpr int64_t kSmallBytes = 16 << 10;
constexpr int64_t kSlabBytes = 64 << 20;

/// A folded constant is made anew for each variant, so only its content identifies it.
std::string identify(const Constant& constant) {
  if (constant.in_graph) return fmt::format("{}+{}", constant.tensor.data(), constant.tensor.bytes());
  const XXH128_hash_t hash = XXH3_128bits(constant.tensor.data(), constant.tensor.bytes());
  return fmt::format("{:x}.{:x}", hash.high64, hash.low64);
}

}  // namespace

const std::byte* WeightStore::derive(const Constant& source, const std::string& form, int64_t bytes,
                                     const std::function<void(std::byte*)>& fill) {
  const std::byte*& entry = by_key_[fmt::format("{} {}", identify(source), form)];
  if (entry == nullptr) {
    std::byte* const block = allocate_block(bytes);
    fill(block);
    source.release_pages();
    entry = block;
  }
  return entry;
}

const std::byte* WeightStore::copy(const Constant& source) {
  const size_t bytes = source.tensor.bytes();
  return derive(source, "copy", static_cast<int64_t>(bytes), [&](std::byte* to) {
    // Piece by piece, so that a large table is never resident twice.
    constexpr size_t kPiece = 4 << 20;
    for (size_t done = 0; done < bytes; done += kPiece) {
      std::memcpy(to + done, static_cast<const std::byte*>(source.tensor.data()) + done,
                  std::min(kPiece, bytes - done));
      source.release_pages();
    }
  });
}

std::byte* WeightStore::allocate_block(int64_t bytes) {
  bytes = round_up(bytes, kCacheLine);
  if (bytes <= kSmallBytes || bytes >= kSlabBytes) return memory_.emplace_back(allocate(bytes)).get();
  if (std::ssize(room_) < bytes) room_ = {memory_.emplace_back(allocate(kSlabBytes)).get(), kSlabBytes};
  return std::exchange(room_, room_.subspan(bytes)).data();
}

}  // namespace fusewright::native
