#include "fusewright/precision.h"

#include <algorithm>
#include <array>

#include "base/check.h"

namespace fusewright {
namespace {

constexpr std::array<std::string_view, 5> kNames{"fp32", "int16", "bf16", "fp16", "int8"};

}  // namespace

std::string_view name_of(Precision precision) { return kNames.at(static_cast<size_t>(precision)); }

Precision parse_precision(std::string_view name) {
  const auto* const found = std::ranges::find(kNames, name);
  if (found == kNames.end()) fail("unknown precision '{}': choose from {}", name, fmt::join(kNames, ", "));
  return static_cast<Precision>(found - kNames.begin());
}

}  // namespace fusewright
