#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "engines/native/codegen/target.h"

namespace fusewright::cache {
class ModelCache;
}

namespace fusewright::native {

/// Generated code, callable once the `CodeLibrary` that gave it has compiled. It lasts as long as any copy.
class Routine {
 public:
  using Function = int64_t (*)(const void* arguments);

  Routine() = default;
  explicit Routine(std::shared_ptr<const Function> entry) : entry_(std::move(entry)) {}

  template <class Arguments>
  int64_t operator()(const Arguments& arguments) const {
    return (*entry_)(&arguments);
  }

 private:
  std::shared_ptr<const Function> entry_;
};

/// Collects the routines that a program needs and compiles, in parallel, those that neither the process nor the cache
/// has.
class CodeLibrary {
 public:
  explicit CodeLibrary(const Target& target) : target_(target) {}

  const Target& target() const { return target_; }
  /// `key` tells the code apart from all other code. `generate` emits it with ir.h, on any thread, during `compile`.
  Routine request(const std::string& key, const std::function<void()>& generate);
  /// Adds to the cache every requested routine that it lacks. Calls `poll`, which may throw, on this thread alone.
  void compile(cache::ModelCache& cache, int threads, const std::function<void()>& poll);

  static int64_t generated_count();
  /// Routines that nothing uses are kept for later compilations, up to this many.
  static constexpr size_t kSpareRoutines = 512;

 private:
  struct Entry;
  struct ProcessCode;
  struct Request {
    std::shared_ptr<Entry> entry;
    std::function<void()> generate;
    std::string object;  ///< Empty if the process had the routine.
    bool is_cached = false;
  };

  void generate(std::span<Request* const> requests, int threads, const std::function<void()>& poll) const;

  const Target& target_;
  std::map<std::string, Request> requests_;
};

}  // namespace fusewright::native
