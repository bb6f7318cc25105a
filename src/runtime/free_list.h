#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>

#include "base/numbers.h"

namespace fusewright::runtime {

/// A best-fit allocator of offsets.
class FreeList {
 public:
  /// Nothing if no gap is large enough.
  std::optional<int64_t> take_from_gap(int64_t bytes);
  /// From a gap, or else by moving the end.
  int64_t take(int64_t bytes);
  void give_back(Range gap);

  /// The end of each by its beginning.
  const std::map<int64_t, int64_t>& gaps() const { return ends_; }
  int64_t end() const { return end_; }

 private:
  void insert(Range gap);
  Range remove(int64_t begin);

  std::map<int64_t, int64_t> ends_;
  std::set<std::pair<int64_t, int64_t>> by_size_;  // Each gap's size and beginning.
  int64_t end_ = 0;
};

}  // namespace fusewright::runtime
