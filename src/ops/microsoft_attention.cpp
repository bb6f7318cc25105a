#include "ops/formulas.h"
#include "ops/heads.h"
#include "ops/quantization.h"
#include "ops/table.h"

// ONNX Runtime's Attention, QAttention and MultiHeadAttention.
namespace fusewright::ops {
namespace {

/// Which keys a mask lets each query see, shaped to broadcast against the scores.
Value unmasked(Value mask, Value scores) {
  const Dim batch = scores.dim(0);
  if (mask.rank() == 1) {
    // The ends of the keys come first. Their starts follow, unless the rest serves packed sequences.
    const bool has_starts = guard_equal(mask.dim(0), batch * 2);
    if (!has_starts && !guard_equal(mask.dim(0), batch * 3 + 2)) require_shape(mask, {batch}, "a mask of rank 1");
    const auto bound = [&](Dim first) { return along_axis(cast(slice(mask, 0, first, batch), DType::Int64), 0, 4); };
    const Value key = positions(scores, 3);
    return has_starts ? both(less(key, bound(0)), less_equal(bound(batch), key)) : less(key, bound(0));
  }
  if (mask.rank() == 4) {
    mask = slice(slice(mask, 2, scores.dim(3) - scores.dim(2), scores.dim(2)), 3, 0, scores.dim(3));
  } else {
    require_min_rank(mask, 1, "the mask");
    mask = unsqueeze(mask, mask.rank() == 2 ? std::vector{1, 2} : std::vector{1});
  }
  return less(like(mask, 0), mask);
}

/// The scores as softmax takes them. The first `past` keys come before the first query.
Value masked_scores(Call& call, Value query, Value key, Dim past, Value mask, Value bias) {
  Value scores = scaled_scores(query, key, nonzero_scale(call));
  const Value filter = like(scores, call.real("mask_filter_value", -10000));
  if (mask) scores = scores + broadcast_to(select(unmasked(mask, scores), like(scores, 0), filter), scores.shape());
  if (bias) scores = scores + broadcast_to(cast(bias, scores.type()), scores.shape());
  // A single query sees every key, even those that are given as one with its own.
  if (!call.flag("unidirectional") || guard_equal(scores.dim(2), 1)) return scores;
  const Value key_position = positions(scores, 3);
  const Value is_seen = less_equal(key_position, positions(scores, 2) + size_like(key_position, past));
  return select(is_seen, scores, like(scores, std::numeric_limits<float>::lowest()));
}

/// From the input projected to [batch, sequence, query + key + value]. Gives the output and the present state as
/// `type`.
Outputs attend_to_projection(Call& call, Value projected, Value mask, Value past, Value bias, DType type) {
  for (const char* const name : {"past_present_share_buffer", "do_rotary"}) {
    if (call.flag(name)) fail_unsupported("'{}' is not supported", name);
  }
  call.ignore({"rotary_embedding_dim"});
  require_rank(projected, 3, "the input");
  Dims sizes = to_dims(call.integers("qkv_hidden_sizes", {}));
  if (sizes.empty()) sizes.assign(3, divide_evenly(projected.dim(2), 3, "the weights' width"));
  if (sizes.size() != 3 || !guard_equal(sizes[0] + sizes[1] + sizes[2], projected.dim(2))) {
    fail("qkv_hidden_sizes [{}] are not three parts of {}", fmt::join(sizes, ","), projected.dim(2));
  }
  if (past) {
    require_rank(past, 5, "'past'");
    require_shape(past, joined({2}, sizes_of(past, 1, 5)), "'past'");
  }
  const Dim earlier = past ? past.dim(3) : 0;
  const auto part = [&](Dim first, Dim size) {
    return split_heads(slice(projected, 2, first, size), call.count("num_heads"));
  };
  const Value query = part(0, sizes[0]);
  Value key = part(sizes[0], sizes[1]);
  Value value = part(sizes[0] + sizes[1], sizes[2]);

  Value present;
  if (past || call.wants_output(1)) {
    present = cast(prim::concat({unsqueeze(key, {0}), unsqueeze(value, {0})}, 0), type);
  }
  if (past) {
    present = prim::concat({past, present}, 3);
    key = element_at(present, 0, 0);
    value = element_at(present, 0, 1);
  }
  const Value weights = softmax(masked_scores(call, query, key, earlier, mask, bias), 3);
  return {cast(merge_heads(matmul_by_head(weights, value)), type), present};
}

Outputs lower_attention(Call& call) {
  require_rank(call.input(1), 2, "'weights'");
  const Value projected = plus_bias(matmul(widen(call.input(0)), widen(call.input(1))), call.optional_input(2));
  return attend_to_projection(call, projected, call.optional_input(3), call.optional_input(4), call.optional_input(5),
                              call.input(0).type());
}

Outputs lower_quantized_attention(Call& call) {
  const Value weights = call.input(1);
  require_rank(weights, 2, "'weight'");
  const Value zero_point = call.optional_input(7);
  const Value product = matmul(
      real_value(call.input(0), call.scalar(3), call.optional_scalar(6)),
      real_value(weights, spread(call.input(4), weights, 1), zero_point ? spread(zero_point, weights, 1) : Value()));
  return attend_to_projection(call, plus_bias(product, call.input(2)), call.optional_input(5), call.optional_input(8),
                              Value(), call.input(2).type());
}

/// The query, key and value of MultiHeadAttention, from any of the ways that they are packed, with their biases.
std::array<Value, 3> unpack_heads(Call& call) {
  const int64_t heads = call.count("num_heads");
  const auto unpacked = [&](size_t index, int64_t parts, int64_t part) {
    const Value packed = call.input(index);
    require_shape(packed, {packed.dim(0), packed.dim(1), heads, parts, packed.dim(4)}, "a packed input");
    return move_axis(element_at(packed, 3, part), 2, 1);
  };
  const auto given = [&](size_t index) {
    return call.input(index).rank() == 4 ? call.input(index) : split_heads(call.input(index), heads);
  };
  std::array<Value, 3> parts;
  if (call.input(0).rank() == 5) {
    parts = {unpacked(0, 3, 0), unpacked(0, 3, 1), unpacked(0, 3, 2)};
  } else if (call.input(1).rank() == 5) {
    parts = {given(0), unpacked(1, 2, 0), unpacked(1, 2, 1)};
  } else {
    parts = {given(0), given(1), given(2)};
  }

  const Value bias = call.optional_input(3);
  if (!bias) return parts;
  require_shape(bias, {(parts[0].dim(3) + parts[1].dim(3) + parts[2].dim(3)) * heads}, "'bias'");
  // Keys and values that come split into heads are an earlier step's, and have their biases.
  const bool is_cached = call.optional_input(1) && call.input(1).rank() == 4;
  for (Dim first = 0; Value& part : std::span(parts).first(is_cached ? 1 : 3)) {
    const Dim size = part.dim(3) * heads;
    part = split_heads(merge_heads(part) + slice(bias, 0, first, size), heads);
    first = first + size;
  }
  return parts;
}

Outputs lower_multi_head_attention(Call& call) {
  const auto [query, new_key, new_value] = unpack_heads(call);
  const Value key = with_past(call.optional_input(6), new_key);
  const Value value = with_past(call.optional_input(7), new_value);
  const Value scores = masked_scores(call, widen(query), key, key.dim(2) - new_key.dim(2), call.optional_input(4),
                                     call.optional_input(5));
  return {cast(merge_heads(matmul_by_head(softmax(scores, 3), value)), query.type()), key, value,
          cast(scores, query.type())};
}

constexpr auto kOps = std::to_array<Op>({
    microsoft("Attention", lower_attention),
    microsoft("MultiHeadAttention", lower_multi_head_attention),
    microsoft("QAttention", lower_quantized_attention),
});

}  // namespace

std::span<const Op> microsoft_attention_ops() { return kOps; }

}  // namespace fusewright::ops
