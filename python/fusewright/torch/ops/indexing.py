from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import torch

from ..builder import Operand, Value
from ..layouts import inverse
from ..sizes import Size
from .table import Call, Unsupported, axis_of, translates, widened

_REDUCTIONS = {"sum": "add", "prod": "mul", "amax": "max", "amin": "min"}


def _not_negative(index: Value, size: Size) -> Value:
    """Puts a negative index out of range, for the ops in which it is an error and does not count from the end."""
    index = index.to(torch.int64)
    return (index < 0).where(index - size, index)


@translates("embedding")
def embedding(_: Call, table: Value, index: Value, *_gradient_options: object) -> Value:
    return table.apply("Gather", _not_negative(index, table.shape[0]))


@translates("index_select")
def index_select(call: Call, x: Value, dim: int, index: Value) -> Value:
    axis = axis_of(x, dim)
    return x.apply("Gather", _not_negative(index, x.shape[axis]), axis=axis).reshape(call.shape)


def _element_axis(x: Value, dim: int, index: Value) -> int:
    if index.rank != x.rank:
        raise Unsupported("its index and its operand differ in rank")
    return axis_of(x, dim)


@translates("gather")
def gather(_: Call, x: Value, dim: int, index: Value, sparse_grad: bool = False) -> Value:
    axis = _element_axis(x, dim, index)
    return x.apply("GatherElements", _not_negative(index, x.shape[axis]), axis=axis)


@translates("scatter.src", "scatter.value")
def scatter(call: Call, x: Value, dim: int, index: Value, source: Operand, reduction: str = "none") -> Value:
    axis = _element_axis(x, dim, index)
    updates = call.builder.value(source, x.dtype)
    for each, size in enumerate(index.shape if isinstance(source, Value) else ()):
        updates = updates.slice(each, 0, size)
    positions = _not_negative(index, x.shape[axis])
    return x.apply("ScatterElements", positions, updates.expand(index.shape), axis=axis, reduction=reduction)


@translates("scatter_add", "scatter_reduce.two")
def scatter_reduce(
    call: Call, x: Value, dim: int, index: Value, source: Value, kind: str = "sum", include_self: bool = True
) -> Value:
    if kind not in _REDUCTIONS or not include_self or x.dtype == torch.bool:
        raise Unsupported("it takes a mean, leaves out the old value, or reduces booleans")
    return scatter(call, widened(x), dim, index, source, _REDUCTIONS[kind])


@translates("put")
def put(call: Call, x: Value, index: Value, source: Value, accumulate: bool = False) -> Value:
    flat = (widened(x) if accumulate else x).reshape([prod(x.shape)])
    positions, updates = (each.reshape([prod(index.shape)]) for each in (index, source.to(flat.dtype)))
    stored = flat.apply("ScatterElements", positions, updates, reduction="add" if accumulate else "none")
    return stored.reshape(call.shape)


@dataclass(frozen=True)
class _Selection:
    """NumPy's indexing by several tensors, as ONNX's on leading axes."""

    tuples: Value
    order: list[int]
    """Brings the indexed axes of the operand to the front."""
    result_order: list[int]
    """Takes ONNX's result to PyTorch's."""
    shape: list[Size]
    """Of ONNX's result."""

    @staticmethod
    def of(x: Value, indices: Sequence[Value | None]) -> "_Selection":
        given = {axis: index for axis, index in enumerate(indices) if index is not None}
        if any(index.dtype in (torch.bool, torch.uint8) for index in given.values()):
            raise Unsupported("it is indexed by a mask")
        rank = max(index.rank for index in given.values())
        aligned = zip(*((1,) * (rank - index.rank) + index.shape for index in given.values()), strict=True)
        common = [next((size for size in sizes if size != 1), 1) for sizes in aligned]
        columns = [index.to(torch.int64).expand(common).unsqueeze(-1) for index in given.values()]
        others = [axis for axis in range(x.rank) if axis not in given]
        # The new axes take the place of adjacent indexed ones, and otherwise come first.
        place = min(given) if max(given) - min(given) + 1 == len(given) else 0
        result_order = [*range(rank, rank + place), *range(rank), *range(rank + place, rank + len(others))]
        tuples = x.builder.op("Concat", *columns, axis=-1)
        return _Selection(tuples, [*given, *others], result_order, common + [x.shape[axis] for axis in others])


@translates("index.Tensor")
def index(_: Call, x: Value, indices: Sequence[Value | None]) -> Value:
    selection = _Selection.of(x, indices)
    return x.permute(selection.order).apply("GatherND", selection.tuples).permute(selection.result_order)


@translates("index_put")
def index_put(_: Call, x: Value, indices: Sequence[Value | None], source: Value, accumulate: bool = False) -> Value:
    data = widened(x) if accumulate else x
    updates = source.to(data.dtype)
    mask = indices[0]
    if len(indices) == 1 and mask is not None and mask.dtype == torch.bool and source.rank == 0:
        spread = mask.reshape([*mask.shape, *[1] * (x.rank - mask.rank)])
        return spread.where(data + updates if accumulate else updates, data)
    selection = _Selection.of(x, indices)
    if source.rank > len(selection.shape):
        updates = updates.reshape(source.shape[source.rank - len(selection.shape) :])
    updates = updates.expand([selection.shape[axis] for axis in selection.result_order])
    updates = updates.permute(inverse(selection.result_order))
    reduction = "add" if accumulate else "none"
    stored = data.permute(selection.order).apply("ScatterND", selection.tuples, updates, reduction=reduction)
    return stored.permute(inverse(selection.order))
