#include "fusewright/precision.h"

#include <algorithm>
#include <array>

#include "base/check.h"

namespace fusewright {
namespace {

constexpr auto kNames =
    std::to_array<std::string_view>({"fp32", "int16", "bf16", "fp16", "int8", "int8-static", "int8-weights",
                                     "bf16-weights", "tf32", "int16-fine", "int16-weights"});

}  // namespace

std::string_view name_of(Precision precision) { return kNames.at(static_cast<size_t>(precision)); }

Precision parse_precision(std::string_view name) {
  const auto* const found = std::ranges::find(kNames, name);
  if (found == kNames.end()) fail("unknown precision '{}': choose from {}", name, fmt::join(kNames, ", "));
  return static_cast<Precision>(found - kNames.begin());
}

}  // namespace fusewright
