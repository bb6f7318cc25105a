#pragma once

#include <span>
#include <vector>

namespace fusewright::runtime {

/// Gathers items, taken in topological order, into groups that still have a topological order. A group that nothing
/// has read yet can sink to the end of that order, so it may take any item; any other group may take an item only if
/// the item's other producers come before it. Every operation takes time in the number of producers alone.
class Grouping {
 public:
  /// The item becomes a new group, whose number is returned.
  int start(int item, std::span<const int> producers);
  bool can_join(int group, std::span<const int> producers) const;
  void join(int group, int item, std::span<const int> producers);
  /// Whether no other group reads this one.
  bool is_unread(int group) const { return !groups_[group].read; }
  /// Moves every item of one unread group into another.
  void absorb(int group, int other);

  /// The distinct groups of these items, latest first.
  std::vector<int> groups_of(std::span<const int> items) const;
  /// Once the items that write a buffer have been read, they keep their order, and only the latest group of them bears
  /// on further readers. Dropping the rest keeps many readers of many writers linear.
  void keep_latest(std::vector<int>& items) const;
  int group_of(int item) const { return group_of_item_[item]; }
  /// In topological order.
  const std::vector<int>& items(int group) const { return groups_[group].items; }
  /// The groups that have items, in topological order.
  std::vector<int> order() const;

 private:
  struct Group {
    std::vector<int> items;
    int position = 0;
    bool read = false;
  };
  std::vector<Group> groups_;
  std::vector<int> group_of_item_;
  int positions_ = 0;
};

}  // namespace fusewright::runtime
