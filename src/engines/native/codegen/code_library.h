#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "engines/native/codegen/target.h"

namespace fusewright::native {

/// Generated code, callable once the `CodeLibrary` that gave it has compiled. It lasts as long as the process.
class Routine {
 public:
  using Function = int64_t (*)(const void* arguments);

  Routine() = default;
  explicit Routine(const Function* entry) : entry_(entry) {}

  template <class Arguments>
  int64_t operator()(const Arguments& arguments) const {
    return (*entry_)(&arguments);
  }

 private:
  const Function* entry_ = nullptr;
};

/// Collects the routines that a program needs and compiles, in parallel, those that the process does not have yet.
class CodeLibrary {
 public:
  explicit CodeLibrary(const Target& target) : target_(target) {}

  const Target& target() const { return target_; }
  /// `key` tells the code apart from all other code. `generate` emits it with ir.h, on any thread, during `compile`.
  Routine request(const std::string& key, const std::function<void()>& generate);
  void compile(int threads);

  static int64_t generated_count();

 private:
  const Target& target_;
  std::map<Routine::Function*, std::function<void()>> requests_;
};

}  // namespace fusewright::native
