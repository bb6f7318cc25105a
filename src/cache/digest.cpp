#include "cache/digest.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/numbers.h"
#include "base/thread_pool.h"

namespace fusewright::cache {
namespace {

/// Pieces are hashed in parallel, and then their digests together.
constexpr int64_t kPieceBytes = 64 << 10;
constexpr int64_t kResidentBytes = 16 << 20;

Digest hash(Bytes bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.high64, hash.low64};
}

Bytes piece_of(Bytes bytes, int64_t index, int64_t size) {
  return bytes.subspan(index * size, std::min(size, std::ssize(bytes) - index * size));
}

}  // namespace

std::string Digest::hex() const { return fmt::format("{:016x}{:016x}", high, low); }

Digest digest_of(std::string_view text) { return hash(std::as_bytes(std::span(text))); }

Digest digest_of(Bytes bytes, int threads) {
  std::vector<Digest> pieces(ceil_div(std::ssize(bytes), kPieceBytes));
  Team(pieces.size() > 1 ? threads : 1).parallel_for(std::ssize(pieces), [&](int64_t index, int) {
    pieces[index] = hash(piece_of(bytes, index, kPieceBytes));
  });
  return hash(std::as_bytes(std::span(pieces)));
}

Digest digest_of(const Constant& constant, int threads) {
  const Bytes bytes(static_cast<const std::byte*>(constant.tensor.data()), constant.tensor.bytes());
  std::vector<Digest> parts(ceil_div(std::ssize(bytes), kResidentBytes));
  for (int64_t index = 0; index < std::ssize(parts); ++index) {
    const Bytes part = piece_of(bytes, index, kResidentBytes);
    parts[index] = digest_of(part, threads);
    if (parts.size() > 1 && constant.file != nullptr) constant.file->release_pages(part.data(), part.size());
  }
  return hash(std::as_bytes(std::span(parts)));
}

}  // namespace fusewright::cache
