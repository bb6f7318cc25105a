#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "base/numbers.h"

namespace fusewright::runtime {

/// Fetches what the next task will touch into cache, a few lines at a time, while this one does its arithmetic.
class Lookahead {
 public:
  /// `operations` is the arithmetic over which the fetching is spread.
  explicit Lookahead(double operations) : operations_(operations) {}

  void add(std::span<const std::byte> bytes) {
    if (count_ == spans_.size() || operations_ == 0) return;
    spans_[count_++] = bytes;
    lines_per_operation_ += static_cast<double>(bytes.size()) / kCacheLine / operations_;
  }

  /// Call as arithmetic is done, in pieces of at most a few thousand cycles.
  void advance(int64_t operations) {
    if (next_ == count_) return;
    due_ += static_cast<double>(operations) * lines_per_operation_;
    std::span<const std::byte>& span = spans_[next_];
    const size_t bytes = std::min(span.size(), static_cast<size_t>(due_) * kCacheLine);
    for (size_t line = 0; line < bytes; line += kCacheLine) __builtin_prefetch(&span[line], 0, 2);
    due_ -= static_cast<double>(bytes) / kCacheLine;
    span = span.subspan(bytes);
    if (span.empty()) ++next_;
  }

 private:
  std::array<std::span<const std::byte>, 6> spans_;
  size_t count_ = 0;
  size_t next_ = 0;
  double operations_;
  double lines_per_operation_ = 0;
  double due_ = 0;
};

}  // namespace fusewright::runtime
