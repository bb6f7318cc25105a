#include "ops/formulas.h"
#include "ops/table.h"

namespace fusewright::ops {
namespace {

using Axes = std::vector<int>;

/// An op that applies `kFormula` over the axes that the node names. A formula of one primitive need not widen: engines
/// accumulate 16-bit floats in float32 or more, and what uses the sum may then see all its digits.
template <Value (*kFormula)(Value, const Axes&), bool kWidens = true>
Outputs reduction(Call& call) {
  const Value x = call.input(0);
  Axes axes = call.axes(1, x.rank()).value_or(Axes());
  if (!call.flag("noop_with_empty_axes") && axes.empty()) axes = axis_range(0, x.rank());
  const Value result = cast(kFormula(kWidens ? widen(x) : x, axes), x.type());
  return call.flag("keepdims", true) ? result : squeeze(result, axes);
}

template <ScalarOp kOp>
Value plain(Value x, const Axes& axes) {
  return reduce(kOp, x, axes);
}

Value as_float(Value x) { return is_float(x.type()) ? x : cast(x, DType::Float64); }

Value l1(Value x, const Axes& axes) { return sum(abs(x), axes); }
Value sum_square(Value x, const Axes& axes) { return sum(x * x, axes); }
Value l2(Value x, const Axes& axes) { return sqrt(sum_square(as_float(x), axes)); }
Value log_sum(Value x, const Axes& axes) { return log(sum(as_float(x), axes)); }

Value log_sum_exp(Value input, const Axes& axes) {
  const Value x = as_float(input);
  const Value peak = reduce(ScalarOp::Max, x, axes);
  // Shifting by an infinite peak would give NaN.
  const Value shift = select(less(abs(peak), like(x, kInfinity)), peak, like(x, 0));
  return log(sum(exp(x - shift), axes)) + shift;
}

template <ScalarOp kOp>
Outputs arg_extreme(Call& call) {
  const Value x = call.input(0);
  const int axis = call.axis(0, x.rank());
  if (guard_equal(x.dim(axis), 0)) fail("axis {} of {} is empty", axis, describe(x));
  const Value position = position_of_extreme(kOp, x, axis, call.flag("select_last_index"));
  return call.flag("keepdims", true) ? position : squeeze(position, {axis});
}

template <ScalarOp kOp>
Outputs cumulative(Call& call) {
  Value x = widen(call.input(0));
  const int axis = checked_axis(pin(call.size(1, "axis")), x.rank());
  const bool backwards = call.flag("reverse");
  if (backwards) x = reverse(x, axis);
  if (call.flag("exclusive")) {
    x = slice(pad_axis(x, axis, 1, 0, like(x, kOp == ScalarOp::Add ? 0 : 1)), axis, 0, x.dim(axis));
  }
  x = scan(kOp, x, axis);
  return cast(backwards ? reverse(x, axis) : x, call.input(0).type());
}

Outputs lower_log_cum_sum_exp(Call& call) {
  const Value x = call.input(0);
  if (!is_float(x.type())) fail("X must hold floats, but is {}", describe(x));
  return cast(scan(ScalarOp::LogAddExp, widen(x), call.axis(0, x.rank())), x.type());
}

constexpr auto kOps = std::to_array<Op>({
    {"ArgMax", arg_extreme<ScalarOp::Max>},
    {"ArgMin", arg_extreme<ScalarOp::Min>},
    {"CumProd", cumulative<ScalarOp::Mul>},
    {"CumSum", cumulative<ScalarOp::Add>},
    {"LogCumSumExp", lower_log_cum_sum_exp},
    {"ReduceL1", reduction<l1>},
    {"ReduceL2", reduction<l2>},
    {"ReduceLogSum", reduction<log_sum>},
    {"ReduceLogSumExp", reduction<log_sum_exp>},
    {"ReduceMax", reduction<plain<ScalarOp::Max>>},
    {"ReduceMean", reduction<mean>},
    {"ReduceMin", reduction<plain<ScalarOp::Min>>},
    {"ReduceProd", reduction<plain<ScalarOp::Mul>>},
    {"ReduceSum", reduction<plain<ScalarOp::Add>, /*kWidens=*/false>},
    {"ReduceSumSquare", reduction<sum_square>},
});

}  // namespace

std::span<const Op> reduction_ops() { return kOps; }

}  // namespace fusewright::ops
