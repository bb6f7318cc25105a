from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod
from typing import TypeAlias

import torch

from ..builder import Value
from ..sizes import Size
from .table import Call, axis_of, translates, widened

_Dims: TypeAlias = Sequence[int] | int | None


def _axes(x: Value, dims: _Dims) -> list[int]:
    """None and an empty list stand for all."""
    if isinstance(dims, int):
        dims = [dims]
    return sorted(dim % x.rank for dim in dims) if dims and x.rank else list(range(x.rank))


def _folding(kind: str) -> Callable[..., Value]:
    def translation(call: Call, x: Value, dims: _Dims = None, keep: bool = False) -> Value:
        # An operand is rounded to the result's type before it is summed.
        return widened(x.to(call.result.dtype)).reduce(kind, _axes(x, dims), keep)

    return translation


def _extreme_position(kind: str) -> Callable[..., Value]:
    def translation(call: Call, x: Value, dim: int | None = None, _keep: bool = False) -> Value:
        is_flat = dim is None or x.rank == 0
        searched = widened(x).reshape([prod(x.shape)]) if is_flat else widened(x)
        position = searched.apply(f"Arg{kind}", axis=0 if is_flat else dim)
        return replace(position, dtype=torch.int64).reshape(call.shape)

    return translation


def _extreme_with_position(kind: str) -> Callable[..., list[Value]]:
    return lambda *arguments: [_folding(kind)(*arguments), _extreme_position(kind)(*arguments)]


def _running(op: str) -> Callable[..., Value]:
    return lambda call, x, dim: widened(x.to(call.result.dtype)).apply(op, call.builder.sizes([axis_of(x, dim)]))


def _softmax(op: str) -> Callable[..., Value]:
    return lambda call, x, dim, _half_to_float: call.promoted(x).apply(op, axis=axis_of(x, dim))


translates("sum", "sum.dim_IntList", "prims.sum")(_folding("Sum"))
translates("mean", "mean.dim")(_folding("Mean"))
translates("prod", "prod.dim_int")(_folding("Prod"))
for _kind in ("Max", "Min"):
    _name = _kind.lower()
    translates(_name, f"a{_name}")(_folding(_kind))
    translates(f"arg{_name}")(_extreme_position(_kind))
    translates(f"{_name}.dim")(_extreme_with_position(_kind))
translates("cumsum")(_running("CumSum"))
translates("cumprod")(_running("CumProd"))
translates("_softmax")(_softmax("Softmax"))
translates("_log_softmax")(_softmax("LogSoftmax"))


@translates("any", "any.dim", "any.dims")
def any_true(_: Call, x: Value, dims: _Dims = None, keep: bool = False) -> Value:
    return widened(x.to(torch.bool)).reduce("Max", [] if dims == [] else _axes(x, dims), keep)


@translates("var_mean.correction")
def var_mean(
    call: Call, x: Value, dims: _Dims = None, *, correction: Size = None, keepdim: bool = False
) -> list[Value]:
    axes, wide = _axes(x, dims), widened(x)
    mean = wide.reduce("Mean", axes)
    deviation = wide - mean
    count = call.promoted(prod(x.shape[axis] for axis in axes)) - (1 if correction is None else correction)
    return [(deviation * deviation).reduce("Sum", axes, keepdim) / count.apply("Max", 0), mean.reshape(call.shape)]


@translates("var.correction", "prims.var")
def var(call: Call, x: Value, dims: _Dims = None, correction: Size = None, keepdim: bool = False) -> Value:
    return var_mean(call, x, dims, correction=correction, keepdim=keepdim)[0]


@translates("topk")
def topk(call: Call, x: Value, count: Size, dim: int = -1, largest: bool = True, _sorted: bool = True) -> list[Value]:
    builder = call.builder
    values, positions = builder.ops(
        2, "TopK", widened(x), builder.sizes([count]), axis=axis_of(x, dim), largest=int(largest)
    )
    return [values, replace(positions, dtype=torch.int64)]


@translates("sort", "sort.stable")
def sort(call: Call, x: Value, dim: int = -1, descending: bool = False, stable: bool | None = None) -> list[Value]:
    return topk(call, x, x.shape[axis_of(x, dim)], dim, descending)
