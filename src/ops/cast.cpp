#include <cmath>

#include "base/number_formats.h"
#include "graph/element_type.h"
#include "ops/formulas.h"
#include "ops/table.h"

namespace fusewright::ops {
namespace {

Value to_power_of_two(Value x, bool saturate, double threshold) {
  const Value least = like(x, 0x1p-127);
  const Value most = like(x, 0x1p127);
  const Value magnitude = clamp(abs(x), least, most);
  const Value below = cast(cast(magnitude, DType::Float8E8M0), x.type());
  const Value rounded =
      select(both(less(below, magnitude), less_equal(below * threshold, magnitude)), below * 2, below);
  return cast(saturate ? rounded : select(equal(magnitude, abs(x)), rounded, like(x, NAN)), DType::Float8E8M0);
}

/// ONNX leaves a float outside the range undefined; its tests, like ml_dtypes, have zero.
Value to_short_integer(Value x, DType type) {
  const Value whole = cast(x, DType::Int32);
  const Value wrapped = cast(whole, type);
  return select(equal(cast(wrapped, DType::Int32), whole), wrapped, like(wrapped, 0));
}

Value convert(Call& call, DType type) {
  const Value x = call.input(0);
  const bool saturate = call.flag("saturate", true);
  // From how many times a power of two a number goes to the next one.
  const auto threshold = call.choice<double>("round_mode", {{"up", 1}, {"nearest", 1.5}, {"down", 2}});
  if (is_float(x.type()) && !is_float(type) && bits_of(type) < 8) return to_short_integer(x, type);
  if (type == x.type() || !is_storage_type(type) || !is_float(type)) return cast(x, type);
  if (type == DType::Float8E8M0) return to_power_of_two(cast(x, DType::Float64), saturate, threshold);
  return saturate ? saturating_cast(x, type) : cast(x, type);
}

Outputs lower_cast(Call& call) { return convert(call, element_type(call.required<int64_t>("to"))); }

Outputs lower_cast_like(Call& call) { return convert(call, call.input(1).type()); }

Outputs lower_bit_cast(Call& call) { return bitcast(call.input(0), element_type(call.required<int64_t>("to"))); }

constexpr auto kOps = std::to_array<Op>({
    {"BitCast", lower_bit_cast},
    {"Cast", lower_cast},
    {"CastLike", lower_cast_like},
});

}  // namespace

std::span<const Op> cast_ops() { return kOps; }

}  // namespace fusewright::ops
