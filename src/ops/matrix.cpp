#include "ops/activation.h"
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

Value gemm(Call& call) {
  const Value a = widen(call.input(0));
  const Value b = widen(call.input(1));
  if (call.opset() < 29) require_rank(a, 2, "A");
  require_rank(b, 2, "B");
  const Value product = matmul(call.flag("transA") ? transposed(a) : a, call.flag("transB") ? transposed(b) : b);
  Value y = scaled(product, call.real("alpha", 1));
  const float beta = call.real("beta", 1);
  if (const Value c = call.optional_input(2); c && beta != 0) y = y + broadcast_to(scaled(widen(c), beta), y.shape());
  return y;
}

Outputs lower_gemm(Call& call) { return cast(gemm(call), call.input(0).type()); }

Outputs lower_fused_gemm(Call& call) {
  std::vector<float> parameters;
  for (const char* const name : {"activation_alpha", "activation_beta", "activation_gamma"}) {
    if (const auto* const value = call.find<float>(name)) parameters.push_back(*value);
  }
  return cast(fused_activation(call, gemm(call), parameters), call.input(0).type());
}

Outputs lower_fused_matmul(Call& call) {
  const auto operand = [&](size_t index, std::string_view swap_batch, std::string_view swap_last) {
    Value x = widen(call.input(index));
    if (call.flag(swap_batch)) x = move_axis(x, 0, -2);
    return call.flag(swap_last) ? transposed(x) : x;
  };
  const Value product = matmul(operand(0, "transBatchA", "transA"), operand(1, "transBatchB", "transB"));
  return cast(scaled(product, call.real("alpha", 1)), call.input(0).type());
}

Outputs lower_gemm_fast_gelu(Call& call) {
  const Value product = matmul(widen(call.input(0)), widen(call.input(1)));
  return cast(fast_gelu(plus_bias(product, call.optional_input(2))), call.input(0).type());
}

Outputs lower_grouped_matmul(Call& call) {
  const Value x = widen(call.input(0));
  const Value chosen = call.input(2);
  require_rank(x, 2, "the input");
  require_rank(call.input(1), 3, "'weights'");
  require_rank(chosen, 2, "'group_indices'");
  require_shape(chosen, {x.dim(0), chosen.dim(1)}, "'group_indices'");
  const Value weights = call.flag("transB") ? transposed(call.input(1)) : call.input(1);
  // A few rows read only their own groups' weights. Many are multiplied by all, which is done at full speed.
  Value y = guard_less(product(chosen.shape()), weights.dim(0))
                ? squeeze(matmul(unsqueeze(x, {1, 2}), widen(take(weights, chosen, 0))), {2})
                : take_along_axis(move_axis(matmul(x, widen(weights)), 0, 1), unsqueeze(chosen, {2}), 1);
  if (const Value bias = call.optional_input(3)) {
    require_shape(bias, {weights.dim(0), weights.dim(2)}, "'bias'");
    y = y + take(widen(bias), chosen, 0);
  }
  return cast(y, call.input(0).type());
}

Outputs lower_einsum(Call& call) { return einsum(call.required<std::string>("equation"), call.inputs()); }

constexpr auto kOps = std::to_array<Op>({
    {"Einsum", lower_einsum},
    {"Gemm", lower_gemm},
    {"GroupedMatMul", lower_grouped_matmul},
    {"MatMul", lower_matmul},
    microsoft("FusedGemm", lower_fused_gemm),
    microsoft("FusedMatMul", lower_fused_matmul),
    microsoft("GemmFastGelu", lower_gemm_fast_gelu),
    microsoft("TransposeMatMul", lower_fused_matmul),
});

}  // namespace

std::span<const Op> matrix_ops() { return kOps; }

}  // namespace fusewright::ops
