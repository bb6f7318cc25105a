#include "runtime/free_list.h"

namespace fusewright::runtime {

std::optional<int64_t> FreeList::take_from_gap(int64_t bytes) {
  const auto fit = by_size_.lower_bound({bytes, 0});
  if (fit == by_size_.end()) return std::nullopt;
  const Range gap = remove(fit->second);
  if (gap.size() > bytes) insert({gap.begin + bytes, gap.end});
  return gap.begin;
}

int64_t FreeList::take(int64_t bytes) {
  if (const std::optional<int64_t> begin = take_from_gap(bytes)) return *begin;
  const bool ends_with_gap = !ends_.empty() && ends_.rbegin()->second == end_;
  const int64_t begin = ends_with_gap ? remove(ends_.rbegin()->first).begin : end_;
  end_ = begin + bytes;
  return begin;
}

void FreeList::give_back(Range gap) {
  if (ends_.contains(gap.end)) gap.end = remove(gap.end).end;
  const auto after = ends_.lower_bound(gap.begin);
  if (after != ends_.begin() && std::prev(after)->second == gap.begin)
    gap.begin = remove(std::prev(after)->first).begin;
  insert(gap);
}

void FreeList::insert(Range gap) {
  ends_[gap.begin] = gap.end;
  by_size_.emplace(gap.size(), gap.begin);
}

Range FreeList::remove(int64_t begin) {
  const Range gap{begin, ends_.extract(begin).mapped()};
  by_size_.erase({gap.size(), begin});
  return gap;
}

}  // namespace fusewright::runtime
