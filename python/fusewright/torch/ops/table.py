"""The table of translations.

A translation takes a `Call` and then the op's arguments: tensors as `Value`s, and numbers as `Size`s. It gives a value
or a list of them, which are cast to the types that PyTorch traced.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from ..builder import Builder, Operand, Value
from ..sizes import Size, is_static, shape_of

_Translation = TypeVar("_Translation", bound=Callable[..., Any])

TRANSLATIONS: dict[str, Callable[..., Any]] = {}


class Unsupported(Exception):
    """Leaves a node to PyTorch. The message is the reason."""


def translates(*names: str) -> Callable[[_Translation], _Translation]:
    """Takes names such as "add.Tensor", "mm" for the default overload, or "prims.iota"."""

    def register(translation: _Translation) -> _Translation:
        for name in names:
            TRANSLATIONS[name if name.startswith(("prims.", "fusewright.")) else f"aten.{name}"] = translation
        return translation

    return register


def working_type(dtype: torch.dtype) -> torch.dtype:
    """What arithmetic on that type is done in."""
    return {torch.float16: torch.float32, torch.bfloat16: torch.float32, torch.bool: torch.uint8}.get(dtype, dtype)


def widened(x: Value) -> Value:
    return x.to(working_type(x.dtype))


def axis_of(x: Value, dim: int) -> int:
    if x.rank == 0:
        raise Unsupported("it works along an axis of a scalar")
    return dim % x.rank


def static(sizes: Iterable[Size], role: str) -> list[Any]:
    sizes = list(sizes)
    if not is_static(sizes):
        raise Unsupported(f"its {role} may change between calls")
    return sizes


@dataclass(frozen=True)
class Call:
    builder: Builder
    node: torch.fx.Node

    @property
    def result(self) -> torch.Tensor:
        """The fake tensor that stands for the first result."""
        traced = self.node.meta["val"]
        return traced if isinstance(traced, torch.Tensor) else traced[0]

    @property
    def shape(self) -> tuple[Size, ...]:
        return shape_of(self.result)

    def traced(self, index: int) -> Any:
        """An argument as it was traced: a fake tensor or a number."""
        argument = self.node.args[index]
        return argument.meta["val"] if isinstance(argument, torch.fx.Node) else argument

    def wants(self, output: int) -> bool:
        return any(user.args[1] == output and user.users for user in self.node.users)

    def promoted(self, operand: Operand) -> Value:
        """In the type that the result is computed in."""
        return self.builder.value(operand, working_type(self.result.dtype))
