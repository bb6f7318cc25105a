#include "ops/formulas.h"
#include "ops/table.h"

namespace fusewright::ops {
namespace {

Outputs lower_identity(Call& call) { return call.input(0); }

Outputs lower_dropout(Call& call) {
  call.ignore({"ratio", "seed"});
  const bool training = call.optional_input(2) && !guard_equal(call.size(2, "training_mode"), 0);
  const bool has_ratio = static_cast<bool>(call.optional_input(1));
  if (training && (!has_ratio || call.numbers(1, "ratio") != std::vector{0.0})) fail("training mode is not supported");
  const Value x = call.input(0);
  const DType mask_type = call.opset() >= 10 ? DType::Bool : x.type();
  return {x, broadcast_to(call.builder().scalar(mask_type, 1), x.shape())};
}

/// Only the branch that is taken is lowered; guards bring in the other for sizes that take it.
Outputs lower_if(Call& call) {
  call.ignore({"then_branch", "else_branch"});
  return call.inline_region(guard_equal(call.size(0, "cond"), 0) ? "else_branch" : "then_branch");
}

constexpr auto kOps = std::to_array<Op>({
    {"Dropout", lower_dropout, 7},
    {"Identity", lower_identity},
    {"If", lower_if},
});

}  // namespace

std::span<const Op> control_ops() { return kOps; }

}  // namespace fusewright::ops
