#pragma once

#include <cstring>
#include <string_view>

#include "base/check.h"

namespace fusewright {

/// Takes little-endian numbers and runs of bytes from the front. Throws `Error` if too few are left.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  std::string_view rest() const { return rest_; }

  std::string_view take(uint64_t count) {
    if (rest_.size() < count) fail("it is cut short: {} more bytes are needed", count - rest_.size());
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  template <class Number>
  Number number() {
    Number value;
    const std::string_view bytes = take(sizeof value);
    std::memcpy(&value, bytes.data(), bytes.size());
    return value;
  }

 private:
  std::string_view rest_;
};

}  // namespace fusewright
