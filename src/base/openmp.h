#pragma once

#include <filesystem>
#include <optional>

namespace fusewright {

/// The OpenMP runtime of another library in this process. Its idle threads spin for milliseconds, so work that
/// alternates with that library's runs best on them.
struct OpenMp {
  /// `GOMP_parallel`, which LLVM's runtime has too.
  void (*parallel)(void (*body)(void*), void* argument, unsigned threads, unsigned flags);
  int (*thread_number)();

  /// The one that a loaded library uses; nothing if it uses none.
  static std::optional<OpenMp> of_library(const std::filesystem::path& library);
};

/// While it lives, the teams that this thread makes are drawn from that runtime's threads, and not from our pool.
class OpenMpScope {
 public:
  /// Null stands for our pool.
  explicit OpenMpScope(const OpenMp* runtime);
  ~OpenMpScope();
  OpenMpScope(const OpenMpScope&) = delete;
  OpenMpScope& operator=(const OpenMpScope&) = delete;

  static const OpenMp* current();

 private:
  const OpenMp* outer_;
};

}  // namespace fusewright
