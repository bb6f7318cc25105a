#include "runtime/packing.h"

#include <algorithm>
#include <queue>
#include <vector>

#include "base/numbers.h"
#include "runtime/free_list.h"

namespace fusewright::runtime {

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
