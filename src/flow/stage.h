#pragma once

#include <mutex>

#include "base/fork.h"
#include "flow/variant.h"

namespace fusewright::flow {

/// The variants and recent bindings of a region from one step on. Both are bounded in number. Thread-safe.
class Stage {
 public:
  using Compile = std::function<std::shared_ptr<const Variant>(std::span<const Slot>, SizeHistory&)>;

  explicit Stage(Compile compile) : compile_(std::move(compile)) {}

  /// Builds a variant if no earlier one takes the frame.
  std::shared_ptr<const Binding> binding_for(std::span<const Slot> slots);
  /// The one that `binding_for` returned last; null before that.
  std::shared_ptr<const Binding> last_binding() const;

 private:
  struct Kept {
    std::shared_ptr<const Variant> variant;
    uint64_t last_bound;
  };

  std::unique_ptr<Binding> bind_anew(std::span<const Slot> slots);

  Compile compile_;
  std::mutex variants_mutex_;
  std::vector<Kept> variants_;  ///< Oldest first.
  uint64_t clock_ = 0;
  SizeHistory history_;
  /// Apart from the other, so that known shapes keep running while a variant compiles.
  mutable ForkSafeMutex bindings_mutex_;
  std::vector<std::shared_ptr<const Binding>> bindings_;  ///< Last used first.
};

}  // namespace fusewright::flow
