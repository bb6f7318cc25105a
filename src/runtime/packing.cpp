#include "runtime/packing.h"

#include <algorithm>
#include <map>
#include <queue>
#include <set>
#include <vector>

#include "base/numbers.h"

namespace fusewright::runtime {
namespace {

/// A best-fit allocator of offsets.
class FreeList {
 public:
  int64_t take(int64_t bytes) {
    Range gap{end_, end_};
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      gap = remove(fit->second);
    } else if (!ends_.empty() && ends_.rbegin()->second == end_) {
      gap = remove(ends_.rbegin()->first);
    }
    if (gap.size() > bytes) insert({gap.begin + bytes, gap.end});
    end_ = std::max(end_, gap.begin + bytes);
    return gap.begin;
  }

  void give_back(Range gap) {
    if (ends_.contains(gap.end)) gap.end = remove(gap.end).end;
    const auto after = ends_.lower_bound(gap.begin);
    if (after != ends_.begin() && std::prev(after)->second == gap.begin)
      gap.begin = remove(std::prev(after)->first).begin;
    insert(gap);
  }

  int64_t end() const { return end_; }

 private:
  void insert(Range gap) {
    ends_[gap.begin] = gap.end;
    by_size_.emplace(gap.size(), gap.begin);
  }
  Range remove(int64_t begin) {
    const Range gap{begin, ends_.extract(begin).mapped()};
    by_size_.erase({gap.size(), begin});
    return gap;
  }

  std::map<int64_t, int64_t> ends_;                // Each gap's end by its beginning.
  std::set<std::pair<int64_t, int64_t>> by_size_;  // Each gap's size and beginning.
  int64_t end_ = 0;
};

}  // namespace

int64_t pack_lifetimes(std::span<Lifetime> lifetimes) {
  std::vector<Lifetime*> by_start;
  for (Lifetime& lifetime : lifetimes) {
    if (lifetime.bytes > 0) by_start.push_back(&lifetime);
  }
  std::ranges::stable_sort(by_start, {}, &Lifetime::first);
  const auto ends_later = [](const Lifetime* a, const Lifetime* b) { return a->last > b->last; };
  std::priority_queue<Lifetime*, std::vector<Lifetime*>, decltype(ends_later)> live;
  FreeList free;
  for (Lifetime* const next : by_start) {
    for (; !live.empty() && live.top()->last < next->first; live.pop()) {
      free.give_back({live.top()->offset, live.top()->offset + round_up(live.top()->bytes, kCacheLine)});
    }
    next->offset = free.take(round_up(next->bytes, kCacheLine));
    live.push(next);
  }
  return free.end();
}

}  // namespace fusewright::runtime
