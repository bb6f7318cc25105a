#include "ops/activation.h"
#include "ops/formulas.h"
#include "ops/quantization.h"
#include "ops/table.h"

namespace fusewright::ops {
namespace {

constexpr float kEpsilon = 1e-5F;
/// The default of ONNX Runtime's ops for transformers.
constexpr float kBertEpsilon = 1e-12F;

Value inverse_deviation(Call& call, Value variance, float epsilon = kEpsilon) {
  return 1 / sqrt(variance + call.real("epsilon", epsilon));
}

struct Standardized {
  Value value;
  Value mean;
  Value inverse_deviation;
};

/// In two passes: E[x^2] - E[x]^2 would cancel when the mean is large.
Standardized standardize(Call& call, Value x, const std::vector<int>& axes, float epsilon = kEpsilon) {
  const Value centre = mean(x, axes);
  const Value deviation = x - centre;
  const Value inverse = inverse_deviation(call, mean(deviation * deviation, axes), epsilon);
  return {deviation * inverse, centre, inverse};
}

/// The same about zero, which stands for the mean.
Standardized to_unit_rms(Call& call, Value x, const std::vector<int>& axes, float epsilon = kEpsilon) {
  const Value inverse = inverse_deviation(call, mean(x * x, axes), epsilon);
  return {x * inverse, broadcast_to(like(x, 0), inverse.shape()), inverse};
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
  const double momentum = call.real("momentum", 0.9F);
  const bool training = call.flag("training_mode");
  if (!training && call.wants_output(1)) fail_unsupported("training mode is not supported before opset 14");
  const Value input = call.input(0);
  require_min_rank(input, 1, "X");
  Value x = widen(input);
  if (!call.flag("spatial", true) || x.rank() == 1) x = reshape(x, {x.dim(0), product(sizes_of(x, 1, x.rank()))});
  const auto parameter = [&](size_t index, std::string_view role) {
    const Value given = cast(call.input(index), x.type());
    return per_position(reshape(given, {product(given.shape())}), x, 1, role);
  };
  if (training) {
    std::vector<int> axes = axis_range(1, x.rank());
    axes.front() = 0;
    const Standardized standard = standardize(call, x, axes);
    const Value deviation = x - standard.mean;
    const auto running = [&](size_t index, std::string_view role, Value now) {
      const Value updated = parameter(index, role) * momentum + now * (1 - momentum);
      return cast(reshape(updated, call.input(index).shape()), call.input(index).type());
    };
    const Value y = standard.value * parameter(1, "'scale'") + parameter(2, "'B'");
    return {cast(reshape(y, input.shape()), input.type()), running(3, "'mean'", standard.mean),
            running(4, "'var'", mean(deviation * deviation, axes))};
  }
  const Value scale = parameter(1, "'scale'") * inverse_deviation(call, parameter(4, "'var'"));
  const Value shift = parameter(2, "'B'") - parameter(3, "'mean'") * scale;
  return cast(reshape(x * scale + shift, input.shape()), input.type());
}

/// `x` has its channels second. The second and third inputs are the scale and the bias.
Value normalize_groups(Call& call, Value x, int64_t groups, bool parameters_by_group) {
  require_min_rank(x, 2, "X");
  const Dims split{groups, divide_evenly(x.dim(1), groups, "the number of channels")};
  const Dims of_channels = joined({x.dim(0), x.dim(1)}, Dims(x.rank() - 2, 1));
  const Value grouped = reshape_axes(broadcast_to(like(x, 0), of_channels), 1, 2, split);
  const auto to_channels = [&](Value of_groups) {
    return reshape(broadcast_to(of_groups, grouped.shape()), of_channels);
  };
  // Over each channel first, which fills vectors whatever the size of a group.
  const auto group_mean = [&](Value y) {
    return to_channels(mean(reshape(mean(y, axis_range(2, x.rank())), grouped.shape()), {2}));
  };
  const auto parameter = [&](size_t index, std::string_view role) {
    return parameters_by_group ? to_channels(per_channel(call, index, grouped, role))
                               : per_channel(call, index, x, role);
  };
  const Value deviation = x - group_mean(x);
  const Value scale = inverse_deviation(call, group_mean(deviation * deviation)) * parameter(1, "'scale'");
  return deviation * scale + parameter(2, "'bias'");
}

/// If `x` is an image with the channels and pixels of each group merged, as exporters write a group norm: that image.
/// Its channels may lie last, and the merging would then move every element there and back.
Value image_behind_groups(Value x) {
  if (x.instruction().as<prim::Reshape>() == nullptr) return {};
  const Value image = x.operand(0);
  if (image.rank() < 3 || image.dim(0) != x.dim(0) || !image.dim(1).is_static() || !x.dim(1).is_static()) return {};
  return x.dim(1) != 0 && image.dim(1).hint() % x.dim(1).hint() == 0 ? image : Value();
}

Outputs lower_instance_normalization(Call& call) {
  const Value x = call.input(0);
  require_min_rank(x, 3, "the input");
  if (const Value image = image_behind_groups(x)) {
    const Value y = normalize_groups(call, widen(image), x.dim(1).hint(), /*parameters_by_group=*/true);
    return reshape(cast(y, x.type()), x.shape());
  }
  const Value wide = widen(x);
  const Value y = standardize(call, wide, axis_range(2, x.rank())).value;
  return cast(y * per_channel(call, 1, wide, "'scale'") + per_channel(call, 2, wide, "'B'"), x.type());
}

Outputs lower_group_normalization(Call& call) {
  const Value y = normalize_groups(call, stashed_input(call), call.count("num_groups"), call.opset() < 21);
  return cast(y, call.input(0).type());
}

/// GroupNorm is the same without the last two inputs.
Outputs lower_skip_group_norm(Call& call) {
  const DType type = call.input(0).type();
  require_rank(call.input(0), 4, "X");
  const int channels = call.flag("channels_last", true) ? 3 : 1;
  Value x = move_axis(widen(call.input(0)), channels, 1);
  if (const Value skip = call.optional_input(3)) {
    const Value spread = skip.rank() == 2 ? unsqueeze(skip, {2, 3}) : move_axis(skip, channels, 1);
    x = x + broadcast_to(widen(spread), x.shape());
  }
  if (call.optional_input(4)) x = x + per_channel(call, 4, x, "'bias'");
  const Value y = normalize_groups(call, x, call.count("groups"), /*parameters_by_group=*/false);
  return {cast(move_axis(call.flag("activation") ? swish(y) : y, 1, channels), type),
          cast(move_axis(x, 1, channels), type)};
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
  const Standardized standard = to_unit_rms(call, x, axis_range(call.axis(-1, x.rank()), x.rank()));
  return {cast(standard.value * per_element(call, 1, x), call.input(1).type()),
          cast(standard.inverse_deviation, call.type("stash_type", DType::Float32))};
}

/// The simplified form does not centre, and has no 'beta' among its inputs.
template <bool kSimplified>
Outputs lower_skip_layer_normalization(Call& call) {
  const DType type = call.input(0).type();
  const Value input = widen(call.input(0));
  // The bias goes first, as it mostly belongs to the matmul that made the input.
  const Value x = plus_bias(input, call.optional_input(kSimplified ? 3 : 4)) + per_element(call, 1, input);
  const Standardized standard =
      (kSimplified ? to_unit_rms : standardize)(call, x, {checked_axis(-1, x.rank())}, kBertEpsilon);
  const Value y = plus_bias(standard.value * per_element(call, 2, x), kSimplified ? Value() : call.optional_input(3));
  return {cast(y, type), cast(standard.mean, DType::Float32), cast(standard.inverse_deviation, DType::Float32),
          cast(x, type)};
}

/// The quantised form has no position ids. In their place come a scale, and then a zero point, for each of its weights.
template <bool kQuantized>
Outputs lower_embed_layer_normalization(Call& call) {
  call.ignore({"mask_index_type"});
  const Value words = call.input(0);
  require_rank(words, 2, "'input_ids'");
  const auto real = [&](Value stored, size_t index) {
    return kQuantized ? real_value(stored, call.scalar(index + 6), call.scalar(index + 11)) : widen(stored);
  };
  const auto table = [&](size_t index) {
    require_rank(call.input(index), 2, "an embedding");
    return call.input(index);
  };
  const auto embed = [&](size_t index, Value ids) {
    return real(take(table(index), broadcast_to(ids, words.shape()), 0), index);
  };
  Value x = embed(2, words);
  if (!kQuantized && call.optional_input(8)) {
    x = x + embed(3, call.input(8));
  } else {
    if (guard_less(table(3).dim(0), words.dim(1))) {
      fail("{} tokens are more than the {} positions that are embedded", words.dim(1), table(3).dim(0));
    }
    x = x + real(slice(table(3), 0, 0, words.dim(1)), 3);
  }
  if (call.optional_input(1) || call.optional_input(4)) x = x + embed(4, call.input(1));
  const Value gamma = per_position(real(call.input(5), 5), x, 2, "'gamma'");
  const Value y = plus_bias(standardize(call, x, {2}, kBertEpsilon).value * gamma, real(call.input(6), 6));

  const Value mask = broadcast_to(call.optional_input(7) ? call.input(7) : like(words, 0), words.shape());
  const Value lengths = squeeze(sum(cast(equal(mask, like(mask, 1)), DType::Int32), {1}), {1});
  const DType type = kQuantized ? x.type() : table(2).type();
  return {cast(y, type), lengths, cast(x, type)};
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
    {"SimplifiedLayerNormalization", lower_rms_normalization},  // ONNX Runtime writes it in the default domain.
    microsoft("EmbedLayerNormalization", lower_embed_layer_normalization<false>),
    microsoft("GroupNorm", lower_skip_group_norm),
    microsoft("QEmbedLayerNormalization", lower_embed_layer_normalization<true>),
    microsoft("SkipGroupNorm", lower_skip_group_norm),
    microsoft("SkipLayerNormalization", lower_skip_layer_normalization<false>),
    microsoft("SkipSimplifiedLayerNormalization", lower_skip_layer_normalization<true>),
});

}  // namespace

std::span<const Op> normalization_ops() { return kOps; }

}  // namespace fusewright::ops
