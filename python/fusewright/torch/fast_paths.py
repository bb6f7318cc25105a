"""The single ops that `nn.MultiheadAttention` and `nn.TransformerEncoderLayer` become in inference, written out."""

from collections.abc import Callable
from math import inf
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import gelu, layer_norm, linear, relu

_KEY_PADDING = 1  # ATen's number for a mask of the shape [batch, keys].


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    weights: Tensor,
    biases: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    gives_weights: bool = True,
    averages_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Any mask hides the keys where it is not zero."""
    if query is key is value:
        projected = linear(query, weights, biases).split(width, -1)
    else:
        projected = map(linear, (query, key, value), weights.split(width), biases.split(width))
    queries, keys, values = (each.unflatten(-1, (heads, -1)).transpose(1, 2) for each in projected)
    scores = (queries * (width // heads) ** -0.5) @ keys.mT
    if mask is not None:
        is_by_key = mask_type == _KEY_PADDING and mask.dim() == 2
        scores = scores.masked_fill((mask[:, None, None] if is_by_key else mask) != 0, -inf)
    shares = scores.softmax(-1)
    result = linear((shares @ values).transpose(1, 2).flatten(2), out_weight, out_bias)
    if not gives_weights:
        return result, query.new_empty(0)
    return result, shares.mean(1) if averages_weights else shares


def _encoder_layer(x: Tensor, width: int, heads: int, *rest: Any) -> Tensor:
    projections, (uses_gelu, norms_first, epsilon), norms, feed = rest[:4], rest[4:7], rest[7:11], rest[11:15]
    mask, mask_type, *_ = *rest[15:], None, None

    def attend(y: Tensor) -> Tensor:
        return _attention(y, y, y, width, heads, *projections, mask, False, True, mask_type)[0]  # type: ignore[call-arg]

    def feed_forward(y: Tensor) -> Tensor:
        return linear((gelu if uses_gelu else relu)(linear(y, *feed[:2])), *feed[2:])

    for block, affine in ((attend, norms[:2]), (feed_forward, norms[2:])):
        if norms_first:
            x = x + block(layer_norm(x, [width], *affine, eps=epsilon))
        else:
            x = layer_norm(x + block(x), [width], *affine, eps=epsilon)
    return x.contiguous()


FAST_PATHS: dict[Any, Callable[..., Any]] = {
    torch.ops.aten._native_multi_head_attention.default: _attention,
    torch.ops.aten._transformer_encoder_layer_fwd.default: _encoder_layer,
}
