#include "ops/formulas.h"
#include "ops/heads.h"
#include "ops/table.h"

namespace fusewright::ops {
namespace {

/// [batch, heads, sequence, size], from that or from [batch, sequence, heads * size].
Value heads_of(Call& call, Value x, std::string_view heads_attribute) {
  if (x.rank() == 3) return split_heads(x, call.count(heads_attribute));
  require_rank(x, 4, "an input that is not of rank 3");
  call.ignore({heads_attribute});
  return x;
}

/// Undoes `heads_of` for a result that goes with the input `original`.
Value laid_out_as(Value x, Value original) { return cast(original.rank() == 3 ? merge_heads(x) : x, original.type()); }

/// Which keys each query may attend to by their positions alone; an empty value if all.
Value allowed_by_position(Call& call, Value scores) {
  Value allowed;
  const auto restrict_to = [&allowed](Value condition) { allowed = allowed ? both(allowed, condition) : condition; };
  const Value key = positions(scores, 3);
  Value query = positions(scores, 2);
  if (const Value past = call.optional_input(4)) query = query + size_like(query, past.dim(2));
  if (const Value lengths = call.optional_input(6)) {
    if (call.optional_input(4)) fail("'nonpad_kv_seqlen' cannot be combined with 'past_key'");
    const Value length = per_position(lengths, scores, 0, "'nonpad_kv_seqlen'");
    query = query + (length - size_like(length, scores.dim(2)));
    restrict_to(less(key, length));
  }
  if (call.flag("is_causal")) restrict_to(less_equal(key, query));
  const auto restrict_distance = [&](std::string_view name, Value distance) {
    const int64_t limit = call.integer(name, -1);
    if (limit < -1) fail("'{}' must be -1 or more, not {}", name, limit);
    if (limit >= 0) restrict_to(less_equal(distance, size_like(distance, limit)));
  };
  restrict_distance("left_window_size", query - key);
  restrict_distance("right_window_size", key - query);
  return allowed;
}

Value apply_masks(Call& call, Value scores) {
  const Value excluded = like(scores, -kInfinity);
  if (Value mask = call.optional_input(3)) {
    require_min_rank(mask, 1, "'attn_mask'");
    const bool is_bool = mask.type() == DType::Bool;
    if (!is_bool) mask = cast(mask, scores.type());
    if (guard_less(mask.dim(-1), scores.dim(3))) {
      mask = pad_axis(mask, mask.rank() - 1, 0, scores.dim(3) - mask.dim(-1), is_bool ? like(mask, 0) : excluded);
    }
    mask = broadcast_to(mask, scores.shape());
    scores = is_bool ? select(mask, scores, excluded) : scores + mask;
  }
  const Value allowed = allowed_by_position(call, scores);
  return allowed ? select(allowed, scores, excluded) : scores;
}

/// Softmax over the last axis, but zero for a row in which every key is excluded.
Value attention_weights(Value scores) {
  const Value peak = reduce(ScalarOp::Max, scores, {3});
  return select(equal(peak, like(peak, -kInfinity)), like(scores, 0), softmax(scores, 3));
}

Outputs lower_attention(Call& call) {
  if (static_cast<bool>(call.optional_input(4)) != static_cast<bool>(call.optional_input(5))) {
    fail("'past_key' and 'past_value' must be given together");
  }
  const Value query = widen(heads_of(call, call.input(0), "q_num_heads"));
  const Value key = with_past(call.optional_input(4), heads_of(call, call.input(1), "kv_num_heads"));
  const Value value = with_past(call.optional_input(5), heads_of(call, call.input(2), "kv_num_heads"));

  const auto* const scale = call.find<float>("scale");
  const Value scores = scaled_scores(query, key, scale != nullptr ? std::optional(*scale) : std::nullopt);
  const Value capped = soft_capped(call, scores);
  const Value masked = apply_masks(call, capped);
  const bool in_float64 = call.type("softmax_precision", DType::Float32) == DType::Float64;
  const Value weights = cast(attention_weights(in_float64 ? cast(masked, DType::Float64) : masked), query.type());

  const std::vector<Value> stages{scores, capped, masked, weights};
  const int64_t stage = call.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage >= std::ssize(stages)) fail_unsupported("qk_matmul_output_mode {} is not supported", stage);
  return {laid_out_as(cast(matmul_by_head(weights, value), call.input(0).type()), call.input(0)), key, value,
          cast(stages[stage], call.input(0).type())};
}

/// Half of the attribute "rotary_embedding_dim", or of the size of x's heads.
Dim rotated_pairs(Call& call, Value x) {
  const int64_t given = call.integer("rotary_embedding_dim", 0);
  return divide_evenly(given == 0 ? x.dim(3) : checked_count(given, "rotary_embedding_dim"), 2, "the rotated size");
}

Outputs lower_rotary_embedding(Call& call) {
  const Value x = widen(heads_of(call, call.input(0), "num_heads"));
  const auto angles = [&](size_t index) {
    Value table = call.input(index);
    if (const Value position_ids = call.optional_input(3)) table = take(table, position_ids, 0);
    require_rank(table, 3, "a table of angles, once looked up,");
    return broadcast_to(table, {x.dim(0), x.dim(2), rotated_pairs(call, x)});
  };
  return laid_out_as(rotate(x, angles(1), angles(2), call.flag("interleaved")), call.input(0));
}

Outputs lower_microsoft_rotary_embedding(Call& call) {
  call.ignore({"is_packed_batching"});  // It only lifts a check of the sequence's length.
  if (call.real("scale", 1) != 1) fail_unsupported("a 'scale' other than 1 is not supported");
  require_rank(call.input(2), 2, "'cos_cache'");
  require_shape(call.input(3), call.input(2).shape(), "'sin_cache'");
  Value x = widen(call.input(0));
  if (x.rank() == 3 && call.integer("num_heads", 0) == 0) {
    x = split_heads(x, divide_evenly(x.dim(2), call.input(2).dim(1) * 2, "the hidden size"));
  } else {
    x = heads_of(call, x, "num_heads");
  }
  // A single position is that of the first token.
  Value ids = call.input(1);
  if (ids.rank() < 2) ids = call.scalar(1) + cast(call.builder().iota(x.dim(2)), ids.type());
  const auto angles = [&](size_t index) {
    return take(slice(call.input(index), 1, 0, rotated_pairs(call, x)), ids, 0);
  };
  return laid_out_as(rotate(x, angles(2), angles(3), call.flag("interleaved")), call.input(0));
}

constexpr auto kOps = std::to_array<Op>({
    {"Attention", lower_attention},
    {"RotaryEmbedding", lower_rotary_embedding},
    microsoft("RotaryEmbedding", lower_microsoft_rotary_embedding),
});

}  // namespace

std::span<const Op> attention_ops() { return kOps; }

}  // namespace fusewright::ops
