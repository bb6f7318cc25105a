#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/constant.h"

namespace fusewright::cache {

using Bytes = std::span<const std::byte>;

/// A 128-bit hash. It tells contents apart and finds damage, but is no defence against a forger.
struct Digest {
  uint64_t high = 0;
  uint64_t low = 0;

  std::string hex() const;
  auto operator<=>(const Digest&) const = default;
};

Digest digest_of(std::string_view text);
/// The result does not depend on `threads`.
Digest digest_of(Bytes bytes, int threads);
/// Of the elements alone. A large constant is never resident at once.
Digest digest_of(const Constant& constant, int threads);

}  // namespace fusewright::cache
