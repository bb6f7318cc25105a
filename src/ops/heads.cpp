#include "ops/heads.h"

#include "ops/formulas.h"

namespace fusewright::ops {

Value split_heads(Value x, Dim heads) {
  require_rank(x, 3, "an input with its heads side by side");
  return move_axis(reshape_axes(x, 2, 3, {heads, divide_evenly(x.dim(2), heads, "the hidden size")}), 2, 1);
}

Value merge_heads(Value x) { return reshape_axes(move_axis(x, 1, 2), 2, 4, {x.dim(1) * x.dim(3)}); }

Value with_past(Value past, Value x) { return past ? prim::concat({past, x}, 2) : x; }

Value matmul_by_head(Value a, Value b) {
  const Dim sharing = divide_evenly(a.dim(1), b.dim(1), "the number of query heads");
  if (guard_equal(sharing, 1)) return matmul(a, cast(b, a.type()));
  const Value grouped = matmul(reshape_axes(a, 1, 2, {b.dim(1), sharing}), unsqueeze(cast(b, a.type()), {2}));
  return reshape_axes(grouped, 1, 3, {a.dim(1)});
}

Value scaled_scores(Value query, Value key, std::optional<float> scale) {
  const Value factor = scale ? like(query, *scale) : 1 / sqrt(size_like(query, query.dim(3)));
  return matmul_by_head(query, move_axis(key, 3, 2)) * factor;
}

std::optional<float> nonzero_scale(Call& call) {
  const float scale = call.real("scale", 0);
  return scale != 0 ? std::optional(scale) : std::nullopt;
}

Value soft_capped(Call& call, Value scores) {
  const double cap = call.real("softcap", 0);
  return cap > 0 ? tanh(scores * (1 / cap)) * cap : scores;
}

Value rotate(Value x, Value cos, Value sin, bool interleaved) {
  const Dim half = cos.dim(-1);
  if (guard_less(x.dim(3), half * 2)) fail("cannot rotate {} elements of heads of size {}", half * 2, x.dim(3));
  const auto spread = [&](Value table) {
    table = broadcast_to(cast(table, x.type()), {x.dim(0), x.dim(2), half});
    return unsqueeze(table, {1});
  };
  const Value real = slice(x, 3, 0, half, interleaved ? 2 : 1);
  const Value imaginary = interleaved ? slice(x, 3, 1, half, 2) : slice(x, 3, half, half);
  std::vector<Value> parts{real * spread(cos) - imaginary * spread(sin), real * spread(sin) + imaginary * spread(cos)};
  if (interleaved) parts = {interleave(parts[0], parts[1])};
  parts.push_back(slice(x, 3, half * 2, x.dim(3) - half * 2));
  return concat(parts, 3);
}

}  // namespace fusewright::ops
