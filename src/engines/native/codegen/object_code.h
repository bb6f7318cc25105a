#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engines/native/codegen/target.h"

namespace fusewright::native {

/// Turns routines into object files, for one thread at a time.
class ObjectCompiler {
 public:
  explicit ObjectCompiler(const Target& target);
  ~ObjectCompiler();

  /// `generate` emits the routine with ir.h.
  std::string compile(const std::function<void()>& generate);

 private:
  struct BackEnd;

  const Target& target_;
  std::unique_ptr<BackEnd> back_end_;
};

/// All that a target's objects depend on in this machine.
std::string describe_machine(const Target& target);

/// Links the objects, and gives the address of each one's routine. They share one mapping, which goes with the last.
std::vector<std::shared_ptr<void>> load_objects(std::span<const std::string_view> objects);

}  // namespace fusewright::native
