#pragma once

#include <unordered_map>

#include "primitives/builder.h"

namespace fusewright::prim {

/// How often the program uses each value, as an operand or an output.
using UseCounts = std::unordered_map<ValueId, int>;

/// The value that a rule may replace.
class Site : public Value {
 public:
  Site(Value value, const UseCounts& uses) : Value(value), uses_(uses) {}

  /// Whether the site alone uses this operand of it.
  bool is_only_user_of(Value operand) const {
    const auto found = uses_.find(operand.id());
    return found == uses_.end() || found->second <= 1;
  }

 private:
  const UseCounts& uses_;
};

/// A rule builds a cheaper value that equals the site, NaN and infinity included, or gives null. It changes no
/// instruction, so other users of what it matched are safe.
struct Rule {
  std::string_view name;
  Value (*apply)(const Site& site);
};

/// In the order that they are tried.
std::span<const Rule> rewrite_rules();

}  // namespace fusewright::prim
