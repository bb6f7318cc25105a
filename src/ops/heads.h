#pragma once

#include "ops/call.h"

/// The steps that all kinds of attention share. Their values are [batch, heads, sequence, size].
namespace fusewright::ops {

/// From [batch, sequence, heads * size], and back.
Value split_heads(Value x, Dim heads);
Value merge_heads(Value x);
/// `past` may be omitted.
Value with_past(Value past, Value x);

/// The matmul of each head of `a` with its head of `b`, which may have fewer, each shared by adjacent ones.
Value matmul_by_head(Value a, Value b);
/// Query times key, times `scale` or else over the root of their size.
Value scaled_scores(Value query, Value key, std::optional<float> scale);
/// The attribute "scale" of ONNX Runtime's ops, where zero stands for none.
std::optional<float> nonzero_scale(Call& call);
/// Bounds scores smoothly by the attribute "softcap", if it is set.
Value soft_capped(Call& call, Value scores);

/// Turns pairs of x's first elements by angles whose cosines and sines are [batch, sequence, pairs], or broadcast to
/// it.
Value rotate(Value x, Value cos, Value sin, bool interleaved);

}  // namespace fusewright::ops
