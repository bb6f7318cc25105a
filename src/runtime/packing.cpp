#include "runtime/packing.h"

#include <algorithm>
#include <queue>
#include <set>
#include <vector>

#include "base/numbers.h"
#include "runtime/free_list.h"

namespace fusewright::runtime {
namespace {

/// Calls `start` and `end` for each lifetime that has any bytes, in the order of the steps.
template <class Start, class End>
void sweep(std::span<Lifetime> lifetimes, const Start& start, const End& end) {
  std::vector<Lifetime*> by_start;
  for (Lifetime& lifetime : lifetimes) {
    if (lifetime.bytes > 0) by_start.push_back(&lifetime);
  }
  std::ranges::stable_sort(by_start, {}, &Lifetime::first);
  const auto ends_later = [](const Lifetime* a, const Lifetime* b) { return a->last > b->last; };
  std::priority_queue<Lifetime*, std::vector<Lifetime*>, decltype(ends_later)> live;
  for (Lifetime* const next : by_start) {
    for (; !live.empty() && live.top()->last < next->first; live.pop()) end(*live.top());
    start(*next);
    live.push(next);
  }
}

int64_t whole_lines(const Lifetime& lifetime) { return round_up(lifetime.bytes, kCacheLine); }

/// Each takes the free slot that fits it best. If none is large enough, the largest grows.
int64_t centre_in_slots(std::span<Lifetime> lifetimes) {
  std::vector<int64_t> sizes;
  std::vector<size_t> slots(lifetimes.size());
  std::set<std::pair<int64_t, size_t>> free;  // Each slot's size and number.
  const auto slot_of = [&](const Lifetime& lifetime) -> size_t& { return slots[&lifetime - lifetimes.data()]; };
  const auto take = [&](const Lifetime& lifetime) {
    if (free.empty()) {
      free.emplace(0, sizes.size());
      sizes.push_back(0);
    }
    const auto fit = free.lower_bound({std::min(whole_lines(lifetime), free.rbegin()->first), 0});
    const size_t slot = slot_of(lifetime) = free.extract(fit).value().second;
    sizes[slot] = std::max(sizes[slot], whole_lines(lifetime));
  };
  sweep(lifetimes, take, [&](const Lifetime& lifetime) { free.emplace(sizes[slot_of(lifetime)], slot_of(lifetime)); });

  std::vector<int64_t> starts{0};
  for (const int64_t size : sizes) starts.push_back(starts.back() + size);
  for (Lifetime& lifetime : lifetimes) {
    if (lifetime.bytes == 0) continue;
    const size_t slot = slot_of(lifetime);
    lifetime.offset = starts[slot] + round_up((sizes[slot] - whole_lines(lifetime)) / 2, kCacheLine);
  }
  return starts.back();
}

}  // namespace

int64_t pack_lifetimes(std::span<Lifetime> lifetimes) {
  FreeList free;
  sweep(
      lifetimes, [&](Lifetime& lifetime) { lifetime.offset = free.take(whole_lines(lifetime)); },
      [&](const Lifetime& lifetime) { free.give_back({lifetime.offset, lifetime.offset + whole_lines(lifetime)}); });
  return free.end();
}

int64_t pack_for_threads(std::span<Lifetime> lifetimes) {
  constexpr int64_t kSpareBytes = 8 << 20;
  const int64_t tight = pack_lifetimes(lifetimes);
  const int64_t centred = centre_in_slots(lifetimes);
  return centred <= tight + kSpareBytes ? centred : pack_lifetimes(lifetimes);
}

}  // namespace fusewright::runtime
