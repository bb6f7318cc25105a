"""PyTorch's fused attention ops, whose operands are [batch, heads, positions, size]."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from math import inf, prod

import torch

from ..builder import Value
from ..sizes import Size, floor_div, hint, size_of
from .table import Call, Unsupported, static, translates, widened

_SWAP_LAST = (0, 1, 3, 2)
_MOST_GPU_SCORES = 2**26
"""Our kernels store the scores of large heads, and PyTorch's never do. Beyond this many, that is worth a fallback."""
_MOST_BLOCKS = 8
_BLOCK_STEP = 16
_LEAST_CAUSAL_BLOCK = 128
_LEAST_STORED_BLOCK = 256

_Span = tuple[Size, Size]


def _blocks(call: Call, operand: int, least: int) -> list[_Span]:
    """Cuts an operand's positions evenly. They may be too few for that in a later call, which leaves some empty."""
    positions = call.traced(operand).shape[2]
    count = min(max(hint(positions) // least, 1), _MOST_BLOCKS) if call.builder.device.type == "cpu" else 1
    length = floor_div(positions, count * _BLOCK_STEP) * _BLOCK_STEP
    return list(pairwise([*(length * index for index in range(count)), size_of(positions)]))


def _part(x: Value, span: _Span, axis: int = 2) -> Value:
    return x if span == (0, x.shape[axis]) or x.shape[axis] == 1 else x.slice(axis, *span)


def _joined(parts: Sequence[Value]) -> Value:
    return parts[0] if len(parts) == 1 else parts[0].apply("Concat", *parts[1:], axis=2)


class _Attention:
    """The steps that the result and the gradients share."""

    def __init__(
        self, query: Value, key: Value, value: Value, mask: Value | None, dropout: Size, is_causal: bool, scale: Size
    ) -> None:
        if dropout != 0:
            raise Unsupported("its dropout is drawn inside PyTorch's kernel")
        self._heads, self._shared_heads = static([query.shape[1], key.shape[1]], "number of heads")
        self.query, self.key, self.value = widened(query), self._for_each_head(key), self._for_each_head(value)
        self.scale = query.builder.value(query.shape[3] if scale is None else scale, self.query.dtype)
        if scale is None:
            self.scale = self.scale.apply("Sqrt").apply("Reciprocal")
        self.mask = None
        if mask is not None:
            shape = (*[1] * (query.rank - mask.rank), *mask.shape)
            self.mask = replace(mask.to(self.query.dtype).reshape(shape), known_shape=shape)
        self.is_causal = is_causal
        self.is_triangular = is_causal and query.shape[2] == key.shape[2]
        """Whether a block of queries needs no key after it, and a block of keys no query before it."""

    def mask_of(self, queries: _Span, keys: _Span) -> Value | None:
        if self.mask is None:
            return None
        mask = _part(self.mask, queries, -2)
        return _part(replace(mask, known_shape=self.mask.shape), keys, -1)

    def without_later_keys(self, scores: Value, queries: _Span, keys: _Span, is_by_key: bool = False) -> Value:
        if not self.is_causal:
            return scores
        query, key = (scores.builder.iota(end - start, start, torch.int32) for start, end in (queries, keys))
        return (key.unsqueeze(1) > query if is_by_key else key > query.unsqueeze(1)).where(-inf, scores)

    def _for_each_head(self, x: Value) -> Value:
        batch, shared, *rest = x.shape
        shape = (batch, self._heads, *rest)
        repeated = x.unsqueeze(2).expand([batch, shared, self._heads // shared, *rest])
        return widened(replace(repeated.reshape(shape), known_shape=shape))

    def for_shared_heads(self, gradient: Value, x: Value) -> Value:
        if self._heads == self._shared_heads:
            return gradient
        batch, shared, *rest = x.shape
        return gradient.reshape([batch, shared, self._heads // shared, *rest]).reduce("Sum", [2], keep=False)


@translates("_scaled_dot_product_flash_attention_for_cpu")
def attention(
    call: Call,
    query: Value,
    key: Value,
    value: Value,
    dropout: Size = 0,
    is_causal: bool = False,
    *,
    attn_mask: Value | None = None,
    scale: Size = None,
) -> list[Value]:
    """Gives the result, and each row's log of the softmax's denominator. A row that is all masked gives zeros."""
    steps = _Attention(query, key, value, attn_mask, dropout, is_causal, scale)

    def attend(queries: _Span) -> list[Value]:
        keys = (0, queries[1] if steps.is_triangular else key.shape[2])
        scores = (_part(steps.query, queries) @ _part(steps.key, keys).permute(_SWAP_LAST)) * steps.scale
        # Such rows are dealt with before and after the softmax, which a GPU fuses only in its plain form.
        mask, is_hidden = steps.mask_of(queries, keys), None
        if mask is not None:
            is_hidden = steps.without_later_keys(mask, queries, keys).reduce("Max", [-1]).equals(-inf)
            scores = scores + is_hidden.where(0, mask)
        scores = steps.without_later_keys(scores, queries, keys)
        peak = scores.reduce("Max", [3])
        powers = (scores - peak).apply("Exp")
        total = powers.reduce("Sum", [3])
        weights = (powers * total.apply("Reciprocal")).to(value.dtype)
        results = [widened(weights) @ _part(steps.value, keys), peak + total.apply("Log")]
        return results if is_hidden is None else [is_hidden.where(0, each) for each in results]

    blocks = _blocks(call, 0, _LEAST_CAUSAL_BLOCK) if steps.is_triangular else [(0, query.shape[2])]
    result, log_total = map(_joined, zip(*map(attend, blocks), strict=True))
    return [result, log_total.reshape(query.shape[:3])]


@translates("_scaled_dot_product_flash_attention_for_cpu_backward")
def attention_backward(
    call: Call,
    gradient: Value,
    query: Value,
    key: Value,
    value: Value,
    result: Value,
    log_total: Value,
    dropout: Size,
    is_causal: bool,
    *,
    attn_mask: Value | None = None,
    scale: Size = None,
) -> list[Value]:
    """The scores are made again with a row for each key, so that all but the queries' gradient follow row by row.

    Only that needs the scores' gradient stored, for one block of keys at a time.
    """
    steps = _Attention(query, key, value, attn_mask, dropout, is_causal, scale)
    gradient, sizes = widened(gradient), call.builder.sizes
    means = replace((gradient * widened(result)).reduce("Sum", [3], keep=False), known_shape=log_total.shape)
    of_queries: Value | None = None
    of_keys: list[Value] = []
    of_values: list[Value] = []
    for keys in _blocks(call, 2, _LEAST_CAUSAL_BLOCK if steps.is_triangular else _LEAST_STORED_BLOCK)[::-1]:
        queries = (keys[0] if steps.is_triangular else 0, query.shape[2])
        asking, given, asked = _part(steps.query, queries), _part(gradient, queries), _part(steps.key, keys)
        scores = (asked @ asking.permute(_SWAP_LAST)) * steps.scale
        if (mask := steps.mask_of(queries, keys)) is not None:
            scores = scores + mask.permute(_SWAP_LAST)
        scores = steps.without_later_keys(scores, queries, keys, is_by_key=True)
        weights = (scores - _part(log_total, queries).unsqueeze(2)).apply("Exp")
        through_softmax = _part(steps.value, keys) @ given.permute(_SWAP_LAST) - _part(means, queries).unsqueeze(2)
        of_scores = weights * through_softmax * steps.scale
        of_values.insert(0, weights @ given)
        of_keys.insert(0, of_scores @ asking)
        share = of_scores.permute(_SWAP_LAST) @ asked
        if of_queries is not None and steps.is_triangular:
            of_queries = of_queries.apply("Pad", sizes([keys[1] - keys[0], 0]), 0, sizes([2]))
        of_queries = share if of_queries is None else share + of_queries
    assert of_queries is not None
    return [
        of_queries,
        steps.for_shared_heads(_joined(of_keys), key),
        steps.for_shared_heads(_joined(of_values), value),
    ]


@translates("_scaled_dot_product_efficient_attention", "_scaled_dot_product_cudnn_attention")
def gpu_attention(
    call: Call,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None,
    _computes_log_total: bool,
    dropout: Size = 0,
    is_causal: bool = False,
    _returns_debug_mask: bool = False,
    *,
    scale: Size = None,
) -> list[Value]:
    if any(map(call.wants, range(1, len(call.node.meta["val"])))):
        raise Unsupported("PyTorch's kernel for its gradient needs its other results")
    if prod(map(hint, (*call.traced(0).shape[:3], call.traced(1).shape[2]))) > _MOST_GPU_SCORES:
        raise Unsupported("PyTorch's kernel needs far less memory at this length")
    return attention(call, query, key, value, dropout, is_causal, attn_mask=mask, scale=scale)[:1]


@translates("_scaled_dot_product_flash_attention")
def gpu_flash_attention(
    call: Call, query: Value, key: Value, value: Value, *flags: Size, scale: Size = None
) -> list[Value]:
    if len(flags) > 1 and flags[1] and query.shape[2] != key.shape[2]:
        raise Unsupported("it is causal over lengths that may differ")
    return gpu_attention(call, query, key, value, None, False, *flags, scale=scale)
