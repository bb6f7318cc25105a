"""Views, and the other ops that only move elements."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from math import prod

import torch

from ..builder import Operand, Value
from ..layouts import from_memory, inverse, is_dense, memory_order
from ..sizes import Size, is_static, size_of
from .table import Call, Unsupported, axis_of, static, translates

_END = 2**63 - 1


@translates("alias", "detach")
def alias(_: Call, x: Value) -> Value:
    return x


@translates("view", "squeeze", "squeeze.dim", "squeeze.dims", "unsqueeze")
def view(call: Call, x: Value, _axes: object = None) -> Value:
    return x.reshape(call.shape)


@translates("expand")
def expand(call: Call, x: Value, _shape: object, implicit: bool = False) -> Value:
    return x.expand(call.shape)


@translates("permute")
def permute(call: Call, x: Value, dims: Sequence[int]) -> Value:
    order = [dim % x.rank for dim in dims]
    if order == [1, 0] and call.builder.are_constant(x):
        return replace(x.permute(order), transposed_weights=x)
    return x.permute(order)


@translates("slice.Tensor")
def take_slice(_: Call, x: Value, dim: int = 0, start: Size = None, end: Size = None, step: Size = 1) -> Value:
    return x.slice(dim, 0 if start is None else start, _END if end is None else end, *static([step], "step"))


@translates("select.int")
def select(call: Call, x: Value, dim: int, index: Size) -> Value:
    if not is_static([index]):
        return x.apply("Gather", call.builder.value(index, torch.int64), axis=dim)
    return x.slice(dim, index, _END if index == -1 else index + 1).reshape(call.shape)


@translates("split_with_sizes")
def split(_: Call, x: Value, sizes: Sequence[Size], dim: int = 0) -> list[Value]:
    return [x.slice(dim, end - size, end) for size, end in zip(sizes, accumulate(sizes), strict=True)]


@translates("as_strided")
def as_strided(call: Call, x: Value, *_geometry: object) -> Value:
    old, new = call.traced(0), call.result
    spans = {(size_of(each.storage_offset()), size_of(each.numel())) for each in (old, new)}
    if len(spans) > 1 or not all(is_dense(each, read=size_of) for each in (old, new)):
        raise Unsupported("its strides do not cover the tensor exactly once")
    return from_memory(x.permute(memory_order(old)), memory_order(new), call.shape)


@translates("as_strided_scatter")
def as_strided_scatter(
    call: Call, x: Value, part: Value, shape: Sequence[Size], strides: Sequence[Size], offset: Size = None
) -> Value:
    """The gradient of the above."""
    order = sorted(range(len(shape)), key=static(strides, "strides").__getitem__, reverse=True)
    sizes = [shape[axis] for axis in order]
    is_packed = all(shape[axis] == 1 or strides[axis] == prod(sizes[place + 1 :]) for place, axis in enumerate(order))
    starts_there = offset in (None, size_of(call.traced(0).storage_offset()))
    if not (is_packed and starts_there and x.shape == (prod(shape),) and is_dense(call.traced(0))):
        raise Unsupported("its strides do not cover the tensor exactly once")
    return part.permute(order).reshape(x.shape)


def _diagonal_places(x: Value, length: Size, offset: Size, *dims: int) -> tuple[list[int], Value]:
    """The order that brings both axes to the front, and the diagonal's pairs of indices on them."""
    (offset,) = static([offset], "offset")
    axes = [dim % x.rank for dim in dims]
    places = x.builder.iota(length).unsqueeze(1) + x.builder.sizes([max(-offset, 0), max(offset, 0)])
    return [*axes, *(axis for axis in range(x.rank) if axis not in axes)], places


@translates("diagonal")
def diagonal(call: Call, x: Value, offset: Size = 0, first: int = 0, second: int = 1) -> Value:
    order, places = _diagonal_places(x, call.shape[-1], offset, first, second)
    return x.permute(order).apply("GatherND", places).permute([*range(1, x.rank - 1), 0])


@translates("diagonal_scatter")
def diagonal_scatter(_: Call, x: Value, part: Value, offset: Size = 0, first: int = 0, second: int = 1) -> Value:
    order, places = _diagonal_places(x, part.shape[-1], offset, first, second)
    updates = part.to(x.dtype).permute([part.rank - 1, *range(part.rank - 1)])
    return x.permute(order).apply("ScatterND", places, updates).permute(inverse(order))


@translates("cat")
def cat(call: Call, parts: Sequence[Value], dim: int = 0) -> Value:
    # A tensor of shape [0] is allowed beside those of any shape.
    parts = [part for part in parts if part.shape != (0,)] or parts
    return call.builder.op("Concat", *(part.to(call.result.dtype) for part in parts), axis=dim)


@translates("constant_pad_nd")
def pad(call: Call, x: Value, amounts: Sequence[Size], value: Operand = 0) -> Value:
    axes = range(-1, -1 - len(amounts) // 2, -1)
    sizes = call.builder.sizes
    return x.apply("Pad", sizes([*amounts[::2], *amounts[1::2]]), value, sizes(axes)) if amounts else x


@translates("flip")
def flip(_: Call, x: Value, dims: Sequence[int]) -> Value:
    for dim in dims if x.rank else ():
        x = x.slice(dim, -1, -_END, -1)
    return x


@translates("repeat")
def repeat(call: Call, x: Value, times: Sequence[Size]) -> Value:
    return x.reshape([1] * (len(times) - x.rank) + list(x.shape)).apply("Tile", call.builder.sizes(times))


@translates("slice_scatter")
def slice_scatter(
    call: Call, x: Value, part: Value, dim: int = 0, start: Size = None, end: Size = None, step: Size = 1
) -> Value:
    axis = axis_of(x, dim)
    length = part.shape[axis]
    if length == 0:
        return x
    part = part.to(x.dtype)
    if step == 1:
        before, after = x.slice(axis, 0, start or 0), x.slice(axis, _END if end is None else end, _END)
        return call.builder.op("Concat", before, part, after, axis=axis)
    positions = take_slice(call, call.builder.iota(x.shape[axis]), 0, start, end, step).unsqueeze(1)
    order = [axis, *(other for other in range(x.rank) if other != axis)]
    return x.permute(order).apply("ScatterND", positions, part.permute(order)).permute(inverse(order))
