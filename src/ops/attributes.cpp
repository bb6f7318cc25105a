#include "ops/attributes.h"

#include <algorithm>

#include "graph/element_type.h"

namespace fusewright::ops {

int64_t Attributes::count(std::string_view name) { return checked_count(required<int64_t>(name), name); }

DType Attributes::type(std::string_view name, DType fallback) {
  const int64_t number = integer(name, 0);
  return number == 0 ? fallback : element_type(number);
}

void Attributes::ignore(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) use(name);
}

void Attributes::require_attributes_used() const {
  for (const auto& [name, attribute] : node_->attributes) {
    if (std::ranges::count(used_, &attribute) == 0) fail_unsupported("attribute '{}' is not supported", name);
  }
}

const Attribute* Attributes::use(std::string_view name) {
  const auto found = node_->attributes.find(name);
  return found == node_->attributes.end() ? nullptr : used_.emplace_back(&found->second);
}

int64_t checked_count(int64_t value, std::string_view role) {
  if (value < 1 || value > Attributes::kMaxCount)
    fail("'{}' must be from 1 to {}, not {}", role, Attributes::kMaxCount, value);
  return value;
}

}  // namespace fusewright::ops
