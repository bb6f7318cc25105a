#include "ops/formulas.h"
#include "ops/table.h"

namespace fusewright::ops {
namespace {

enum class Reduction : uint8_t { Mean, Sum, None };

/// `scores` are log-probabilities shaped [batch, classes, ..].
Value negative_log_likelihood(Call& call, Value scores) {
  const Value target = cast(call.input(1), DType::Int64);
  require_shape(target, joined({scores.dim(0)}, sizes_of(scores, 2, scores.rank())), "the target");
  const auto* const ignore_index = call.find<int64_t>("ignore_index");
  const Value ignored = ignore_index != nullptr ? equal(target, size_like(target, *ignore_index))
                                                : broadcast_to(call.builder().integer(DType::Bool, 0), target.shape());
  const Value label = select(ignored, like(target, 0), target);
  const auto unless_ignored = [ignored](Value x) { return select(ignored, like(x, 0), x); };

  Value weight = like(scores, 1);
  if (const Value weights = call.optional_input(2)) {
    require_shape(weights, {scores.dim(1)}, "the weights");
    weight = take(widen(weights), label, 0);
  }
  const Value loss = unless_ignored(-gather(move_axis(scores, 1, scores.rank() - 1), {label}) * weight);
  const auto reduction = call.choice<Reduction>(
      "reduction", {{"mean", Reduction::Mean}, {"sum", Reduction::Sum}, {"none", Reduction::None}});
  if (reduction == Reduction::None) return loss;
  const auto total = [](Value x) { return reshape(sum(x, axis_range(0, x.rank())), {}); };
  return reduction == Reduction::Sum ? total(loss) : total(loss) / total(unless_ignored(weight));
}

Outputs lower_negative_log_likelihood_loss(Call& call) {
  const Value x = call.input(0);
  require_min_rank(x, 2, "the input");
  return cast(negative_log_likelihood(call, widen(x)), x.type());
}

Outputs lower_softmax_cross_entropy_loss(Call& call) {
  const Value x = call.input(0);
  require_min_rank(x, 2, "'scores'");
  const Value scores = log_softmax(widen(x), 1);
  return {cast(negative_log_likelihood(call, scores), x.type()), cast(scores, x.type())};
}

constexpr auto kOps = std::to_array<Op>({
    {"NegativeLogLikelihoodLoss", lower_negative_log_likelihood_loss},
    {"SoftmaxCrossEntropyLoss", lower_softmax_cross_entropy_loss},
});

}  // namespace

std::span<const Op> loss_ops() { return kOps; }

}  // namespace fusewright::ops
