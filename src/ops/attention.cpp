#include "ops/formulas.h"
#include "ops/table.h"

namespace fusewright::ops {
namespace {

/// [batch, heads, sequence, size], from that or from [batch, sequence, heads * size].
Value split_heads(Call& call, Value x, std::string_view heads_attribute) {
  if (x.rank() != 3) {
    require_rank(x, 4, "an input that is not of rank 3");
    call.ignore({heads_attribute});
    return x;
  }
  const int64_t heads = call.count(heads_attribute);
  return move_axis(reshape_axes(x, 2, 3, {heads, divide_evenly(x.dim(2), heads, "the hidden size")}), 2, 1);
}

/// Undoes `split_heads` for a result that goes with the input `original`.
Value merge_heads(Value x, Value original) {
  if (original.rank() == 3) x = reshape_axes(move_axis(x, 1, 2), 2, 4, {x.dim(1) * x.dim(3)});
  return cast(x, original.type());
}

Value with_past(Value past, Value x) { return past ? prim::concat({past, x}, 2) : x; }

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
  const Value query = widen(split_heads(call, call.input(0), "q_num_heads"));
  const Value key = with_past(call.optional_input(4), split_heads(call, call.input(1), "kv_num_heads"));
  const Value value = with_past(call.optional_input(5), split_heads(call, call.input(2), "kv_num_heads"));
  const auto for_each_head = [query](Value x) {
    return repeat_each(cast(x, query.type()), 1, divide_evenly(query.dim(1), x.dim(1), "the number of query heads"));
  };

  const auto* const given_scale = call.find<float>("scale");
  const Value scale = given_scale != nullptr ? like(query, *given_scale) : 1 / sqrt(size_like(query, query.dim(3)));
  const Value scores = matmul(query, move_axis(for_each_head(key), 3, 2)) * scale;
  const double cap = call.real("softcap", 0);
  const Value capped = cap > 0 ? tanh(scores * (1 / cap)) * cap : scores;
  const Value masked = apply_masks(call, capped);
  const bool in_float64 = call.type("softmax_precision", DType::Float32) == DType::Float64;
  const Value weights = cast(attention_weights(in_float64 ? cast(masked, DType::Float64) : masked), query.type());

  const std::vector<Value> stages{scores, capped, masked, weights};
  const int64_t stage = call.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage >= std::ssize(stages)) fail("qk_matmul_output_mode {} is not supported", stage);
  return {merge_heads(matmul(weights, for_each_head(value)), call.input(0)), key, value,
          cast(stages[stage], call.input(0).type())};
}

Outputs lower_rotary_embedding(Call& call) {
  const Value x = widen(split_heads(call, call.input(0), "num_heads"));
  const int64_t given = call.integer("rotary_embedding_dim", 0);
  const Dim rotated = given == 0 ? x.dim(3) : given;
  const Dim half = divide_evenly(rotated, 2, "the rotated size");
  const auto angles = [&](size_t index) {
    Value table = widen(call.input(index));
    if (const Value position_ids = call.optional_input(3)) table = take(table, position_ids, 0);
    require_rank(table, 3, "a table of angles, once looked up,");
    return broadcast_to(unsqueeze(table, {1}), {x.dim(0), x.dim(1), x.dim(2), half});
  };
  const Value cos = angles(1);
  const Value sin = angles(2);

  const bool interleaved = call.flag("interleaved");
  const Value real = slice(x, 3, 0, half, interleaved ? 2 : 1);
  const Value imaginary = interleaved ? slice(x, 3, 1, half, 2) : slice(x, 3, half, half);
  std::vector<Value> parts{real * cos - imaginary * sin, real * sin + imaginary * cos};
  if (interleaved) {
    parts = {reshape_axes(prim::concat({unsqueeze(parts[0], {4}), unsqueeze(parts[1], {4})}, 4), 3, 5, {rotated})};
  }
  parts.push_back(slice(x, 3, rotated, x.dim(3) - rotated));
  return merge_heads(concat(parts, 3), call.input(0));
}

constexpr auto kOps = std::to_array<Op>({
    {"Attention", lower_attention},
    {"RotaryEmbedding", lower_rotary_embedding},
});

}  // namespace

std::span<const Op> attention_ops() { return kOps; }

}  // namespace fusewright::ops
