#include "runtime/grouping.h"

#include <algorithm>

namespace fusewright::runtime {

int Grouping::start(int item, std::span<const int> producers) {
  groups_.emplace_back();
  const int group = static_cast<int>(groups_.size()) - 1;
  join(group, item, producers);
  return group;
}

bool Grouping::can_join(int group, std::span<const int> producers) const {
  return is_unread(group) ||
         std::ranges::all_of(producers, [&](int other) { return groups_[other].position <= groups_[group].position; });
}

void Grouping::join(int group, int item, std::span<const int> producers) {
  if (is_unread(group)) groups_[group].position = positions_++;
  for (const int producer : producers) groups_[producer].read |= producer != group;
  groups_[group].items.push_back(item);
  group_of_item_.resize(std::max<size_t>(group_of_item_.size(), item + 1));
  group_of_item_[item] = group;
}

void Grouping::absorb(int group, int other) {
  for (const int item : groups_[other].items) {
    groups_[group].items.push_back(item);
    group_of_item_[item] = group;
  }
  groups_[other].items.clear();
  groups_[group].position = positions_++;
  std::ranges::sort(groups_[group].items);
}

std::vector<int> Grouping::groups_of(std::span<const int> items) const {
  std::vector<int> groups;
  groups.reserve(items.size());
  for (const int item : items) groups.push_back(group_of(item));
  std::ranges::sort(groups, std::greater<>(), [this](int group) { return groups_[group].position; });
  groups.erase(std::ranges::unique(groups).begin(), groups.end());
  return groups;
}

void Grouping::keep_latest(std::vector<int>& items) const {
  if (items.size() < 2) return;
  const int latest = groups_of(items).front();
  std::erase_if(items, [&](int item) { return group_of(item) != latest; });
}

std::vector<int> Grouping::order() const {
  std::vector<int> order;
  for (int group = 0; group < std::ssize(groups_); ++group) {
    if (!groups_[group].items.empty()) order.push_back(group);
  }
  std::ranges::sort(order, {}, [this](int group) { return groups_[group].position; });
  return order;
}

}  // namespace fusewright::runtime
