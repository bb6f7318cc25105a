"""Makes up a small call of an ATen op from its schema."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import torch
from torch._ops import OpOverload
from torch.utils._pytree import tree_flatten, tree_unflatten

_SIDE = 2
"""Every axis has this size, so that most tensors fit each other."""
_RANKS = (2, 3, 4, 5, 1, 0)
_INDICES = re.compile("index|indices|offsets")
_MASKS = re.compile("condition|mask")
_VECTORS = re.compile("running_.*|vec.*|g")
_OUTER_SIZES = re.compile("size|shape|input_sizes?|repeats")
_BY_NAME: dict[str, Any] = {
    "transposed": False,
    "half_to_float": False,
    "ignore_index": -100,
    "reduce": "sum",
    "rounding_mode": "floor",
    "C": _SIDE,
    "N": _SIDE,
    "HxW": 1,
    "end": 3,
    "high": 3,
    "max": 3,
    "split_sizes": [1, 1],
    "output_mask": [True] * 3,
    "physical_layout": [1, 0],
}


@dataclass(frozen=True)
class Example:
    """A call, as a function of its tensors."""

    function: Callable[..., Any]
    tensors: list[torch.Tensor]


def examples(op: OpOverload, dtype: torch.dtype) -> Iterator[Example]:
    """Calls on tensors of that type, of which PyTorch may well refuse some or all."""
    for fewer_axes, rank, has_vectors in product((0, 1, max(_RANKS)), _RANKS, (False, True)):
        yield _Caller(op, dtype, rank, max(rank - fewer_axes, 0), has_vectors).example()


@dataclass(frozen=True)
class _Caller:
    op: OpOverload
    dtype: torch.dtype
    rank: int
    later_rank: int
    """Of the tensors after the first."""
    has_vectors: bool
    """Whether indices have one axis."""

    def example(self) -> Example:
        schema = self.op._schema.arguments
        values = {each.name: self._argument(each) for each in schema}
        positional = [values[each.name] for each in schema if not each.kwarg_only]
        leaves, layout = tree_flatten(
            (positional, {each.name: values[each.name] for each in schema if each.kwarg_only})
        )

        def function(*tensors: torch.Tensor) -> Any:
            given = iter(tensors)
            arguments, keywords = tree_unflatten([next(given) if torch.is_tensor(x) else x for x in leaves], layout)
            return self.op(*arguments, **keywords)

        return Example(function, list(filter(torch.is_tensor, leaves)))

    def _argument(self, argument: Any) -> Any:
        name, kind = argument.name, str(argument.real_type)
        takes_tensors = any("Tensor" in str(each.type) for each in self.op._schema.arguments)
        if name == "dtype" and not (takes_tensors and kind.startswith("Optional")):
            return self.dtype
        if kind == "Tensor" or (kind == "Optional[Tensor]" and name in ("min", "max")):
            return self._tensor(name)
        if name in _BY_NAME and "Tensor" not in kind:
            return _BY_NAME[name]
        if argument.has_default_value():
            return argument.default_value
        if "List" in kind and (name == "output_size" or not kind.startswith("Optional")):
            return [self._tensor(name)] * 2 if "Tensor" in kind else self._integers(name, argument.N)
        if kind.startswith("Optional"):
            return None
        return {"bool": True, "float": 0.5}.get(kind, 0 if name in ("dim", "dim0", "index", "start") else 1)

    def _tensor(self, name: str) -> torch.Tensor:
        is_vector = _VECTORS.fullmatch(name) or (self.has_vectors and (_INDICES.fullmatch(name) or name == "target"))
        is_first = name == self.op._schema.arguments[0].name
        shape = [_SIDE] * (1 if is_vector else 2 if name == "mat" else self.rank if is_first else self.later_rank)
        steps = torch.arange(_SIDE ** len(shape)).reshape(shape)
        if _INDICES.fullmatch(name) or (name == "target" and self.has_vectors):
            return steps % _SIDE
        if _MASKS.fullmatch(name):
            return steps % 3 == 0
        # They differ between arguments, and lie where most functions are defined.
        numbers = (steps * 3 + len(name)) % 7 + 1
        return (numbers / 8 if self.dtype.is_floating_point else numbers).to(self.dtype)

    def _integers(self, name: str, count: int | None) -> list[int]:
        spatial = count or max(self.rank - 2, 1)
        if _OUTER_SIZES.fullmatch(name):
            return [_SIDE] * self.rank
        if name == "dims" and self.op.name().startswith("aten::permute"):
            return list(reversed(range(self.rank)))
        if name in ("dim", "dims"):
            return [0]
        if name == "normalized_shape":
            return [_SIDE]
        if name == "pad":
            return [1, 1]
        if name == "stride" and "strided" in self.op.name():
            return [_SIDE**axis for axis in reversed(range(self.rank))]
        return [{"kernel_size": _SIDE, "output_padding": 0}.get(name, 1)] * spatial
