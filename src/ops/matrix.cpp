#include "ops/einsum.h"
#include "ops/formulas.h"
#include "ops/table.h"

namespace fusewright::ops {
namespace {

Outputs lower_matmul(Call& call) { return matmul(call.input(0), call.input(1)); }

Value transposed(Value x) { return x.rank() < 2 ? x : move_axis(x, x.rank() - 1, x.rank() - 2); }

/// The factor may be a fraction even if x holds integers.
Value scaled(Value x, float factor) {
  if (factor == 1 || is_float(x.type())) return x * factor;
  return cast(cast(x, DType::Float64) * factor, x.type());
}

Outputs lower_gemm(Call& call) {
  const Value a = widen(call.input(0));
  const Value b = widen(call.input(1));
  if (call.opset() < 29) require_rank(a, 2, "A");
  require_rank(b, 2, "B");
  const Value product = matmul(call.flag("transA") ? transposed(a) : a, call.flag("transB") ? transposed(b) : b);
  Value y = scaled(product, call.real("alpha", 1));
  const float beta = call.real("beta", 1);
  if (const Value c = call.optional_input(2); c && beta != 0) y = y + broadcast_to(scaled(widen(c), beta), y.shape());
  return cast(y, call.input(0).type());
}

Outputs lower_einsum(Call& call) { return einsum(call.required<std::string>("equation"), call.inputs()); }

constexpr auto kOps = std::to_array<Op>({
    {"Einsum", lower_einsum},
    {"Gemm", lower_gemm},
    {"MatMul", lower_matmul},
});

}  // namespace

std::span<const Op> matrix_ops() { return kOps; }

}  // namespace fusewright::ops
