#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/fork.h"

namespace fusewright {

/// What users have added to the process, by name. Thread-safe. It should never be destroyed, since its entries may
/// belong to an interpreter that has ended by then.
template <class Entry>
class Registry {
 public:
  explicit Registry(std::map<std::string, Entry> entries = {}) : entries_(std::move(entries)) {}

  void set(const std::string& name, Entry entry) {
    const std::scoped_lock lock(mutex_);
    std::swap(entries_[name], entry);  // The old one goes after the lock.
  }

  std::optional<Entry> find(const std::string& name) const {
    const std::scoped_lock lock(mutex_);
    const auto found = entries_.find(name);
    return found == entries_.end() ? std::nullopt : std::optional(found->second);
  }

  std::vector<std::string> names() const {
    const std::scoped_lock lock(mutex_);
    std::vector<std::string> names;
    names.reserve(entries_.size());
    for (const auto& entry : entries_) names.push_back(entry.first);
    return names;
  }

 private:
  mutable ForkSafeMutex mutex_;
  std::map<std::string, Entry> entries_;
};

}  // namespace fusewright
