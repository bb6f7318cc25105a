#include "cache/model_cache.h"

#include <atomic>
#include <future>
#include <utility>

#include "base/check.h"
#include "cache/build_id.h"

namespace fusewright::cache {
namespace {

namespace fs = std::filesystem;

/// What is made faster than this is not worth a file.
constexpr double kSecondsWorthKeeping = 0.015;

void warn_once(std::string_view reason) {
  static std::atomic_flag warned;
  if (!warned.test_and_set())
    std::fputs(fmt::format("fusewright: the cache is not used: {}\n", reason).c_str(), stderr);
}

std::optional<std::string> obstacle(const Folder& folder) {
  if (build_id().empty()) return "the library was linked without a build id";
  return folder.distrust();
}

void let_all_read(const fs::path& path) {
  fs::perms wanted = fs::perms::group_read | fs::perms::others_read;
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (is_directory(status)) wanted |= fs::perms::group_exec | fs::perms::others_exec;
  if (!error && (status.permissions() & wanted) != wanted) fs::permissions(path, wanted, fs::perm_options::add, error);
  if (error) fail("cannot let other users read '{}': {}", path.string(), error.message());
}

}  // namespace

ModelCache::ModelCache(Folder folder, std::string_view identity, bool warming, int threads)
    : folder_(std::move(folder)),
      model_(digest_of(std::string(build_id()).append(identity))),
      warming_(warming),
      threads_(threads) {
  if (folder_->path().empty()) {
    if (warming) fail("there is no cache to warm: name one, or set FUSEWRIGHT_CACHE_DIR or HOME");
  } else if (const std::optional<std::string> reason = obstacle(*folder_)) {
    if (warming) fail("the cache would not be used: {}", *reason);
    warn_once(*reason);
  } else {
    is_writable_ = warming || folder_->is_writable();
    open_packs();
  }
}

void ModelCache::open_packs() {
  for (const fs::path& path : folder_->packs_of(model_)) {
    try {
      packs_.emplace_back(path, model_);
    } catch (const Error&) {
      continue;  // Its entries are made again, and a pack of the same entries takes its place.
    }
    for (const Entry& entry : packs_.back().entries()) stored_.emplace(entry.key, Stored{&packs_.back(), &entry});
  }
  if (!packs_.empty()) folder_->mark_used(model_);
}

std::optional<Bytes> ModelCache::find(Digest key) {
  for (auto [next, end] = stored_.equal_range(key); next != end; ++next) {
    const auto [pack, entry] = next->second;
    if (digest_of(entry->content, threads_) != entry->checksum) continue;
    if (used_packs_.insert(pack).second) share(pack->path());
    if (known_.insert(key).second) bytes_ += std::ssize(entry->content);
    return entry->content;
  }
  return std::nullopt;
}

void ModelCache::add(Digest key, Bytes content, double seconds, std::shared_ptr<const void> owner) {
  if (!is_writable_ || !known_.insert(key).second) return;
  unsaved_.push_back({key, digest_of(content, threads_), content, std::move(owner)});
  seconds_ += seconds;
}

void ModelCache::save_during(const std::function<void()>& work) {
  std::future<void> writing;
  if (std::vector<Entry> entries = take_unsaved(); !entries.empty()) {
    writing = std::async([this, entries = std::move(entries)] { write(entries); });
  }
  work();
  if (writing.valid()) writing.get();
  if (const std::vector<Entry> entries = take_unsaved(); !entries.empty()) write(entries);
}

std::vector<Entry> ModelCache::take_unsaved() {
  if (unsaved_.empty() || (!warming_ && packs_.empty() && seconds_ < kSecondsWorthKeeping)) return {};
  std::vector<Entry> entries = std::exchange(unsaved_, {});
  // A model that compiles for every new size would push all others out.
  constexpr size_t kMostPacks = 128;
  if (!warming_ && packs_.size() + packs_written_++ >= kMostPacks) return {};
  // Otherwise the model's packs would evict one another at every start.
  if (bytes_ + pack_bytes(entries) <= folder_->most_bytes()) {
    bytes_ += pack_bytes(entries);
    return entries;
  }
  if (warming_)
    fail("the model needs more than the cache's {} MB: raise FUSEWRIGHT_CACHE_MB", folder_->most_bytes() >> 20);
  return {};
}

void ModelCache::write(std::span<const Entry> entries) const {
  // Processes that make the same entries agree on the name.
  std::string keys;
  for (const Entry& entry : entries) keys += entry.key.hex();
  const fs::path path = folder_->path_of(model_, digest_of(keys));
  try {
    folder_->prepare(model_, pack_bytes(entries));
    write_pack(path, model_, entries, warming_ ? OtherWriter::Wait : OtherWriter::LeaveItToThem);
    share(path);
    folder_->trim();
  } catch (const Error&) {
    if (warming_) throw;
  }
}

void ModelCache::share(const fs::path& pack) const {
  if (!warming_ || !folder_->is_named()) return;
  for (const fs::path& path : {pack, pack.parent_path(), folder_->path()}) let_all_read(path);
}

}  // namespace fusewright::cache
