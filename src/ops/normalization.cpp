#include "ops/formulas.h"
#include "ops/table.h"

namespace fusewright::ops {
namespace {

Value inverse_deviation(Call& call, Value variance) { return 1 / sqrt(variance + call.real("epsilon", 1e-5F)); }

struct Standardized {
  Value value;
  Value mean;
  Value inverse_deviation;
};

/// In two passes: E[x^2] - E[x]^2 would cancel when the mean is large.
Standardized standardize(Call& call, Value x, const std::vector<int>& axes) {
  const Value centre = mean(x, axes);
  const Value deviation = x - centre;
  const Value inverse = inverse_deviation(call, mean(deviation * deviation, axes));
  return {deviation * inverse, centre, inverse};
}

/// The first input in the type to compute in, which is never narrower than its own.
Value stashed_input(Call& call) {
  const Value x = call.input(0);
  return call.type("stash_type", DType::Float32) == DType::Float64 ? cast(x, DType::Float64) : widen(x);
}

/// An input with an element for each position on x's second axis, in x's type.
Value per_channel(Call& call, size_t index, Value x, std::string_view role) {
  return per_position(cast(call.input(index), x.type()), x, 1, role);
}

/// An input broadcast to x, in x's type.
Value per_element(Call& call, size_t index, Value x) {
  return broadcast_to(cast(call.input(index), x.type()), x.shape());
}

Outputs lower_batch_normalization(Call& call) {
  call.ignore({"momentum"});
  if (call.flag("training_mode") || call.wants_output(1)) fail("training mode is not supported");
  const Value input = call.input(0);
  require_min_rank(input, 1, "X");
  Value x = widen(input);
  if (!call.flag("spatial", true) || x.rank() == 1) x = reshape(x, {x.dim(0), product(sizes_of(x, 1, x.rank()))});
  const auto parameter = [&](size_t index, std::string_view role) {
    const Value given = cast(call.input(index), x.type());
    return per_position(reshape(given, {product(given.shape())}), x, 1, role);
  };
  const Value scale = parameter(1, "'scale'") * inverse_deviation(call, parameter(4, "'var'"));
  const Value shift = parameter(2, "'B'") - parameter(3, "'mean'") * scale;
  return cast(reshape(x * scale + shift, input.shape()), input.type());
}

Outputs lower_instance_normalization(Call& call) {
  const Value x = widen(call.input(0));
  require_min_rank(x, 3, "the input");
  const Value y = standardize(call, x, axis_range(2, x.rank())).value;
  return cast(y * per_channel(call, 1, x, "'scale'") + per_channel(call, 2, x, "'B'"), call.input(0).type());
}

Outputs lower_group_normalization(Call& call) {
  const Value x = stashed_input(call);
  require_min_rank(x, 2, "X");
  const int64_t groups = call.count("num_groups");
  const Dims split{groups, divide_evenly(x.dim(1), groups, "the number of channels")};
  const Value grouped = reshape_axes(x, 1, 2, split);
  // Before opset 21 there is a scale and a bias for each group, not for each channel.
  const auto parameter = [&](size_t index, std::string_view role) {
    if (call.opset() < 21) return per_channel(call, index, grouped, role);
    return reshape_axes(per_channel(call, index, x, role), 1, 2, split);
  };
  const Value y = standardize(call, grouped, axis_range(2, grouped.rank())).value;
  return cast(reshape(y * parameter(1, "'scale'") + parameter(2, "'bias'"), x.shape()), call.input(0).type());
}

Outputs lower_layer_normalization(Call& call) {
  const Value x = stashed_input(call);
  const Standardized standard = standardize(call, x, axis_range(call.axis(-1, x.rank()), x.rank()));
  Value y = standard.value * per_element(call, 1, x);
  if (call.optional_input(2)) y = y + per_element(call, 2, x);
  const DType stash = call.type("stash_type", DType::Float32);
  return {cast(y, call.input(0).type()), cast(standard.mean, stash), cast(standard.inverse_deviation, stash)};
}

Outputs lower_rms_normalization(Call& call) {
  const Value x = stashed_input(call);
  const Value mean_square = mean(x * x, axis_range(call.axis(-1, x.rank()), x.rank()));
  return cast(x * inverse_deviation(call, mean_square) * per_element(call, 1, x), call.input(1).type());
}

Outputs lower_mean_variance_normalization(Call& call) {
  const Value x = widen(call.input(0));
  std::vector<int> axes = checked_axes(call.integers("axes", {0, 2, 3}), x.rank());
  if (axes.empty()) axes = axis_range(0, x.rank());
  const Value deviation = x - mean(x, axes);
  const Value spread = sqrt(mean(deviation * deviation, axes)) + call.real("epsilon", 1e-9F);
  return cast(deviation * (1 / spread), call.input(0).type());
}

Outputs lower_lp_normalization(Call& call) {
  const Value x = widen(call.input(0));
  const int axis = call.axis(-1, x.rank());
  const Value norm = lp_norm(x, call.integer("p", 2), [axis](Value terms) { return sum(terms, {axis}); });
  return cast(x * select(is_zero(norm), norm, 1 / norm), call.input(0).type());
}

Outputs lower_lrn(Call& call) {
  const Value x = widen(call.input(0));
  require_min_rank(x, 2, "X");
  const int64_t size = call.count("size");
  const Value squares = pad_axis(x * x, 1, (size - 1) / 2, size / 2, like(x, 0));
  const Value total = squeeze(sum(windows(squares, 1, x.dim(1), size, 1, 1), {x.rank()}), {x.rank()});
  const Value base = total * (call.real("alpha", 1e-4F) / static_cast<double>(size)) + call.real("bias", 1);
  return cast(x * pow(base, -call.real("beta", 0.75F)), call.input(0).type());
}

constexpr auto kOps = std::to_array<Op>({
    {"BatchNormalization", lower_batch_normalization, 7},
    {"GroupNormalization", lower_group_normalization},
    {"InstanceNormalization", lower_instance_normalization},
    {"LRN", lower_lrn},
    {"LayerNormalization", lower_layer_normalization},
    {"LpNormalization", lower_lp_normalization},
    {"MeanVarianceNormalization", lower_mean_variance_normalization},
    {"RMSNormalization", lower_rms_normalization},
});

}  // namespace

std::span<const Op> normalization_ops() { return kOps; }

}  // namespace fusewright::ops
