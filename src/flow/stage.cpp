#include "flow/stage.h"

#include <algorithm>

#include "base/check.h"

namespace fusewright::flow {
namespace {

constexpr size_t kBindingsKept = 16;
constexpr size_t kVariantsKept = 64;

}  // namespace

std::shared_ptr<const Binding> Stage::binding_for(std::span<const Slot> slots) {
  {
    const std::scoped_lock lock(bindings_mutex_);
    const auto found = std::ranges::find_if(bindings_, [&](const auto& binding) { return binding->fits(slots); });
    if (found != bindings_.end()) {
      std::rotate(bindings_.begin(), found, found + 1);
      return bindings_.front();
    }
  }
  std::shared_ptr<const Binding> binding = bind_anew(slots);
  std::shared_ptr<const Binding> dropped;  // Freed after the lock, since its variant may go with it.
  const std::scoped_lock lock(bindings_mutex_);
  if (bindings_.size() == kBindingsKept) {
    dropped = std::move(bindings_.back());
    bindings_.pop_back();
  }
  bindings_.insert(bindings_.begin(), binding);
  return binding;
}

std::unique_ptr<Binding> Stage::bind_anew(std::span<const Slot> slots) {
  const ForkGuard guard;
  const std::scoped_lock lock(variants_mutex_);
  // Oldest first: a shape then always meets the same variant, and so gives the same bits.
  for (Kept& kept : variants_) {
    if (std::unique_ptr<Binding> binding = kept.variant->bind(slots)) {
      kept.last_bound = ++clock_;
      return binding;
    }
  }
  variants_.push_back({compile_(slots, history_), ++clock_});
  if (variants_.size() > kVariantsKept) variants_.erase(std::ranges::min_element(variants_, {}, &Kept::last_bound));
  std::unique_ptr<Binding> binding = variants_.back().variant->bind(slots);
  if (!binding) internal_error("a variant refuses the values that it was built for");
  return binding;
}

std::shared_ptr<const Binding> Stage::last_binding() const {
  const std::scoped_lock lock(bindings_mutex_);
  return bindings_.empty() ? nullptr : bindings_.front();
}

}  // namespace fusewright::flow
