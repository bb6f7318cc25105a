#include "graph/content_hash.h"

#include <fmt/format.h>

#include <algorithm>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace fusewright {

std::string content_hash(const Graph& graph) {
  // Piece by piece, so that a large file is never resident at once.
  constexpr size_t kPiece = 16 << 20;
  XXH3_state_t state{};
  XXH3_128bits_reset(&state);
  for (const auto& [bytes, file, in_graph] : graph.content) {
    if (file != nullptr) file->require_unchanged();
    for (size_t done = 0; done < bytes.bytes(); done += kPiece) {
      const std::span piece = bytes.as<const uint8_t>().subspan(done, std::min(kPiece, bytes.bytes() - done));
      XXH3_128bits_update(&state, piece.data(), piece.size());
      if (file != nullptr) file->release_pages(piece.data(), piece.size());
    }
  }
  const XXH128_hash_t hash = XXH3_128bits_digest(&state);
  return fmt::format("xxh128:{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace fusewright
