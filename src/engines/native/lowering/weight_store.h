#pragma once

#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>
#include <utility>

#include "base/constant.h"

namespace fusewright::cache {
class ModelCache;
}

namespace fusewright::native {

/// The constants that a model's kernels read, in the form that they read them, shared by all its variants. Nothing
/// that runs points into the model's file.
class WeightStore {
 public:
  WeightStore(cache::ModelCache& cache, int threads) : cache_(cache), threads_(threads) {}

  /// The `bytes` that `fill` makes from `source`, unless the cache has them. `form` must cover all else that they
  /// depend on, apart from the target.
  const std::byte* derive(const Constant& source, const std::string& form, int64_t bytes,
                          const std::function<void(std::byte*)>& fill);
  const std::byte* copy(const Constant& source);
  /// Starts a compilation. After many, variants come and go, so what is then made from a folded constant is *passing*:
  /// it is not cached, and lasts only as long as what `take_passing` gives.
  void begin_compilation();
  bool is_passing(const std::byte* elements) const;
  std::vector<Tensor> take_passing() { return std::exchange(passing_, {}); }
  /// Drops the model's files from resident memory. `derive` does so itself whenever it has read much of them.
  void release_sources();

 private:
  std::byte* allocate_block(int64_t bytes);
  void note_resident(const Constant& source);

  cache::ModelCache& cache_;
  int threads_;
  std::map<std::string, const std::byte*> by_key_;
  std::vector<std::shared_ptr<std::byte>> memory_;
  std::span<std::byte> room_;
  int64_t compilations_ = 0;
  std::vector<Tensor> passing_;
  std::set<const MappedFile*> resident_files_;
  std::set<size_t> resident_pages_;  // Huge ones, since reading a byte of a file may map that much.
};

}  // namespace fusewright::native
