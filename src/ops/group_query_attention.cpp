#include "ops/formulas.h"
#include "ops/heads.h"
#include "ops/table.h"

// ONNX Runtime's GroupQueryAttention, whose cache holds each batch item's tokens from its start, and then padding.
namespace fusewright::ops {
namespace {

// clang-format off
enum Input : uint8_t { kQuery, kKey, kValue, kPastKey, kPastValue, kLastPositions, kTotalLength, kCos, kSin,
                       kPositionIds, kBias, kSink, kQueryNorm = 14, kKeyNorm };
// clang-format on

std::array<Value, 3> unpack_heads(Call& call) {
  const int64_t heads = call.count("num_heads");
  const int64_t shared = call.count("kv_num_heads");
  if (call.optional_input(kKey)) {
    return {split_heads(call.input(kQuery), heads), split_heads(call.input(kKey), shared),
            split_heads(call.input(kValue), shared)};
  }
  const Value all = split_heads(call.input(kQuery), heads + 2 * shared);
  return {slice(all, 1, 0, heads), slice(all, 1, heads, shared), slice(all, 1, heads + shared, shared)};
}

/// Where the new tokens go.
struct Placement {
  Dim total;       ///< The tokens of the longest batch item, new ones included.
  bool is_prompt;  ///< Whether all of them are new.
  Value lengths;   ///< Of each batch item, as [batch, 1, 1, 1].
  Value earlier;   ///< How many of those are not new.
};

Placement place(Call& call, Value query) {
  const Dim total = call.size(kTotalLength, "total_sequence_length");
  const Dim count = query.dim(2);
  if (guard_less(total, count)) fail("total_sequence_length {} is less than the {} new tokens", total, count);
  const bool is_prompt = guard_equal(total, count);
  const Value given = cast(call.input(kLastPositions), DType::Int64);
  const Value last = per_position(reshape(given, {product(given.shape())}), query, 0, "'seqlens_k'");
  // Looking a position up refuses one that leaves no room for the new tokens, or lies past the end.
  const Value is_short = less(last, size_like(last, is_prompt ? 0 : count - 1));
  const Value lengths =
      take(call.builder().iota(total), select(is_short, -abs(last) - size_like(last, total + 1), last), 0) + 1;
  return {total, is_prompt, lengths, is_prompt ? like(last, 0) : lengths - size_like(last, count)};
}

/// The normalisation and rotation that queries and keys get.
Value prepare(Call& call, Value x, const Placement& placement, Input norm, std::string_view own_epsilon) {
  x = widen(x);
  const float epsilon = call.real(own_epsilon, call.real("qk_norm_epsilon", 1e-6F));
  if (const Value weight = call.optional_input(norm))
    x = call.lower_as("RMSNormalization", {x, widen(weight)}, {{"epsilon", epsilon}});
  const bool interleaved = call.flag("rotary_interleaved");
  const Value cos = call.optional_input(kCos);
  const Value sin = call.optional_input(kSin);
  Value ids = call.optional_input(kPositionIds);
  if (!call.flag("do_rotary")) return x;
  if (!cos || !sin) fail("'do_rotary' needs 'cos_cache' and 'sin_cache'");
  require_rank(cos, 2, "'cos_cache'");
  if (!ids) ids = squeeze(placement.earlier + positions(x, 2), {1, 3});
  require_rank(ids, 2, "'position_ids'");
  // A prompt counts on from the first position.
  if (placement.is_prompt) {
    ids = element_at(element_at(ids, 0, 0), 0, 0) + cast(call.builder().iota(x.dim(2)), ids.type());
  } else {
    ids = slice(ids, 1, 0, x.dim(2));
  }
  return rotate(x, take(cos, ids, 0), take(sin, ids, 0), interleaved);
}

/// The cache with the new tokens behind each batch item's earlier ones, and zeros after them.
Value updated_cache(Value past, Value fresh, const Placement& placement) {
  if (past) {
    require_rank(past, 4, "a past key or value");
    require_shape(past, {fresh.dim(0), fresh.dim(1), past.dim(2), fresh.dim(3)}, "a past key or value");
  }
  const Dim room = past ? max(past.dim(2), placement.total) : placement.total;
  const Value zero = like(fresh, 0);
  if (placement.is_prompt) return fit_axis(fresh, 2, room, zero);
  if (!past) fail("total_sequence_length {} needs a past key and value", placement.total);
  const Value kept = fit_axis(past, 2, room, zero);
  const Value index = positions(kept, 2) - placement.earlier;
  const Value moved =
      guard_equal(fresh.dim(2), 1) ? fresh : take_along_axis(fresh, clamped_index(index, fresh.dim(2)), 2);
  return select(is_negative(index), kept, select(is_inside(index, fresh.dim(2)), moved, zero));
}

/// Which keys each query may attend to.
Value is_visible(Call& call, Value scores, const Placement& placement) {
  const Value key = positions(scores, 3);
  const Value distance = positions(scores, 2) + placement.earlier - key;
  const int64_t window = call.integer("local_window_size", -1);
  if (!call.flag("causal", true)) return less(key, placement.lengths);
  return window < 0 ? less_equal(like(key, 0), distance) : is_inside(distance, window);
}

/// Softmax, perhaps with one more score for each head, whose weight goes nowhere.
Value attention_weights(Call& call, Value scores) {
  const bool is_smooth = call.integer("smooth_softmax", 0) == 1;
  const Value given = call.optional_input(kSink);
  if (!given && !is_smooth) return softmax(scores, 3);
  const Value sink = given ? per_position(cast(given, scores.type()), scores, 1, "'head_sink'") : like(scores, 0);
  const Value peak = maximum(reduce(ScalarOp::Max, scores, {3}), sink);
  const Value terms = exp(scores - peak);
  return terms * (1 / (sum(terms, {3}) + exp(sink - peak)));
}

Outputs lower_group_query_attention(Call& call) {
  for (const char* const name : {"k_quant_type", "v_quant_type"}) call.choice<bool>(name, {{"NONE", false}});
  if (call.flag("sliding_window_cache")) fail_unsupported("'sliding_window_cache' is not supported");
  call.ignore({"kv_cache_bit_width"});
  const auto [query, new_key, new_value] = unpack_heads(call);
  require_shape(new_key, {query.dim(0), new_key.dim(1), query.dim(2), query.dim(3)}, "the key, split into heads,");
  const DType type = query.type();
  const Placement placement = place(call, query);
  const Value key = updated_cache(call.optional_input(kPastKey),
                                  cast(prepare(call, new_key, placement, kKeyNorm, "k_norm_epsilon"), type), placement);
  const Value value = updated_cache(call.optional_input(kPastValue), new_value, placement);
  const auto in_use = [&](Value cache) { return slice(cache, 2, 0, placement.total); };

  Value scores = soft_capped(call, scaled_scores(prepare(call, query, placement, kQueryNorm, "q_norm_epsilon"),
                                                 in_use(key), nonzero_scale(call)));
  if (const Value bias = call.optional_input(kBias)) {
    scores = scores + broadcast_to(slice(cast(bias, scores.type()), -1, 0, placement.total), scores.shape());
  }
  const Value weights =
      attention_weights(call, select(is_visible(call, scores, placement), scores, like(scores, -kInfinity)));
  if (call.flag("qk_output")) fail_unsupported("'qk_output' is not supported");
  return {cast(merge_heads(matmul_by_head(weights, in_use(value))), type), key, value};
}

constexpr auto kOps = std::to_array<Op>({microsoft("GroupQueryAttention", lower_group_query_attention)});

}  // namespace

std::span<const Op> group_query_attention_ops() { return kOps; }

}  // namespace fusewright::ops
