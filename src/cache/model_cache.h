#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>

#include "cache/folder.h"
#include "cache/pack.h"

namespace fusewright::cache {

/// One model's part of the disk cache. Whatever goes wrong with the disk only makes it find less, unless it is warming.
/// Between calls it holds no lock, thread or descriptor.
class ModelCache {
 public:
  /// One that finds and keeps nothing.
  ModelCache() = default;
  /// `identity` must cover all that entries depend on beyond their keys and the library's build; models with the same
  /// one share a folder. While `warming`, everything is kept, failing to keep it is an `Error`, and in a named folder
  /// all users may read it.
  ModelCache(Folder folder, std::string_view identity, bool warming, int threads);

  /// Whether it is worth computing keys.
  bool is_on() const { return is_writable_ || !stored_.empty(); }
  bool has(Digest key) const { return stored_.contains(key); }
  /// Checked against its checksum. It lasts as long as the cache.
  std::optional<Bytes> find(Digest key);
  /// For the next save. `content` must last as long as the cache, or as `owner`. `seconds` is about how long it took to
  /// make: a model that is quickly made is not stored.
  void add(Digest key, Bytes content, double seconds, std::shared_ptr<const void> owner = {});
  /// Saves what has been added while `work` runs, and then what that adds.
  void save_during(const std::function<void()>& work);

 private:
  struct Stored {
    const Pack* pack;
    const Entry* entry;
  };

  void open_packs();
  /// Empty if there is nothing that should be written yet.
  std::vector<Entry> take_unsaved();
  void write(std::span<const Entry> entries) const;
  void share(const std::filesystem::path& pack) const;

  std::optional<Folder> folder_;
  Digest model_;
  bool warming_ = false;
  bool is_writable_ = false;
  int threads_ = 1;
  std::deque<Pack> packs_;
  /// A key may be in several packs, as when one holds it damaged.
  std::multimap<Digest, Stored> stored_;
  std::set<const Pack*> used_packs_;
  std::set<Digest> known_;  ///< Found or added.
  std::vector<Entry> unsaved_;
  int64_t bytes_ = 0;  ///< Found or saved.
  double seconds_ = 0;
  size_t packs_written_ = 0;
};

}  // namespace fusewright::cache
