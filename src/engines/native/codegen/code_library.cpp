#include "engines/native/codegen/code_library.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <optional>
#include <utility>

#include "base/fork.h"
#include "base/polled_tasks.h"
#include "cache/model_cache.h"
#include "engines/native/codegen/object_code.h"

namespace fusewright::native {
namespace {

/// About what LLVM takes for a small one.
constexpr double kSecondsPerRoutine = 0.006;

cache::Digest cache_key(const std::string& key) { return cache::digest_of("code " + key); }

}  // namespace

/// Its code is set once, under the process's lock.
struct CodeLibrary::Entry {
  Routine::Function function = nullptr;
  std::shared_ptr<void> memory;
  std::string object;  ///< Kept for the caches of other models.
  uint64_t last_request = 0;
};

/// All the code of the process. Never destroyed, since another thread may still run it at exit. The lock is held only
/// briefly, so threads that need the same routine at once may both compile it.
struct CodeLibrary::ProcessCode {
  ForkSafeMutex mutex;
  using Entries = std::map<std::pair<const Target*, std::string>, std::shared_ptr<Entry>>;
  Entries entries;
  uint64_t requests = 0;
  std::atomic<int64_t> generated = 0;

  static ProcessCode& instance() {
    static auto* const kCode = new ProcessCode;
    return *kCode;
  }

  bool is_set(const Entry& entry) {
    const std::scoped_lock lock(mutex);
    return entry.function != nullptr;
  }

  std::shared_ptr<Entry> request(const Target& target, const std::string& key) {
    const std::scoped_lock lock(mutex);
    std::shared_ptr<Entry>& entry = entries[{&target, key}];
    if (!entry) entry = std::make_shared<Entry>();
    entry->last_request = ++requests;
    return entry;
  }

  void set(Entry& entry, std::shared_ptr<void> routine, std::string object) {
    const std::scoped_lock lock(mutex);
    if (entry.function != nullptr) return;
    entry.function = reinterpret_cast<Routine::Function>(routine.get());
    entry.memory = std::move(routine);
    entry.object = std::move(object);
  }

  /// Keeps the latest. Only `request` gives an unused entry a user, so the counts hold under the lock.
  void drop_unused() {
    const std::scoped_lock lock(mutex);
    std::vector<Entries::iterator> unused;
    for (auto entry = entries.begin(); entry != entries.end(); ++entry) {
      if (entry->second.use_count() == 1) unused.push_back(entry);
    }
    std::ranges::sort(unused, std::greater(), [](Entries::iterator entry) { return entry->second->last_request; });
    for (size_t index = kSpareRoutines; index < unused.size(); ++index) entries.erase(unused[index]);
  }
};

Routine CodeLibrary::request(const std::string& key, const std::function<void()>& generate) {
  auto found = requests_.find(key);
  if (found == requests_.end())
    found = requests_.emplace(key, Request{ProcessCode::instance().request(target_, key), generate}).first;
  const std::shared_ptr<Entry>& entry = found->second.entry;
  return Routine({entry, &entry->function});
}

void CodeLibrary::compile(cache::ModelCache& cache, int threads, const std::function<void()>& poll) {
  const ForkGuard guard;
  ProcessCode& code = ProcessCode::instance();
  std::vector<Request*> unloaded;
  std::vector<Request*> missing;
  for (auto& [key, request] : requests_) {
    const std::optional<cache::Bytes> stored = cache.find(cache_key(key));
    request.is_cached = stored.has_value();
    if (code.is_set(*request.entry)) continue;
    unloaded.push_back(&request);
    if (stored) {
      request.object.assign(reinterpret_cast<const char*>(stored->data()), stored->size());
    } else {
      missing.push_back(&request);
    }
  }
  generate(missing, threads, poll);

  std::vector<std::string_view> objects(unloaded.size());
  std::ranges::transform(unloaded, objects.begin(), &Request::object);
  for (size_t index = 0; const std::shared_ptr<void>& routine : load_objects(objects)) {
    const Request& request = *unloaded[index++];
    code.set(*request.entry, routine, request.object);
  }
  for (const auto& [key, request] : std::exchange(requests_, {})) {
    if (request.is_cached) continue;
    cache.add(cache_key(key), std::as_bytes(std::span(request.entry->object)),
              request.object.empty() ? 0 : kSecondsPerRoutine, request.entry);
  }
  if (!unloaded.empty()) code.drop_unused();
}

void CodeLibrary::generate(std::span<Request* const> requests, int threads, const std::function<void()>& poll) const {
  std::vector<std::optional<ObjectCompiler>> compilers(threads);
  run_polled_tasks(requests.size(), threads, poll, [&](size_t index, int member) {
    std::optional<ObjectCompiler>& compiler = compilers[member];
    if (!compiler) compiler.emplace(target_);
    requests[index]->object = compiler->compile(requests[index]->generate);
    ++ProcessCode::instance().generated;
  });
}

int64_t CodeLibrary::generated_count() { return ProcessCode::instance().generated; }

}  // namespace fusewright::native
