"""How PyTorch's strided tensors meet the compiler's dense ones: as a permutation of their axes, with no copy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import torch

from .builder import TYPE_NUMBERS, Value
from .sizes import Size, hint


@dataclass(frozen=True)
class Port:
    """A tensor that `TorchCall` takes or gives."""

    dtype: torch.dtype
    device: torch.device
    order: tuple[int, ...]
    """Its axes as they lie in memory, outermost first. An input is broadcast along those that are left out."""
    overwrites: int | None = None
    """The argument that an output is written into."""
    is_transient: bool = False
    """Whether an output lives only within a training step, so that it may lie in our heap."""

    @property
    def onnx_type(self) -> int:
        return TYPE_NUMBERS[self.dtype]


def memory_order(tensor: torch.Tensor) -> tuple[int, ...]:
    """All axes, outermost first."""
    keys = [(hint(stride), hint(size) > 1) for size, stride in zip(tensor.shape, tensor.stride(), strict=True)]
    return tuple(sorted(range(len(keys)), key=keys.__getitem__, reverse=True))


def moving_axes(tensor: torch.Tensor) -> tuple[int, ...]:
    """The memory order without the axes that the tensor is broadcast along."""
    return tuple(axis for axis in memory_order(tensor) if tensor.stride(axis) != 0 or tensor.shape[axis] <= 1)


def is_dense(tensor: torch.Tensor, order: Sequence[int] | None = None, read: Callable[[Any], Size] = hint) -> bool:
    """Whether these axes, or all in some order, fill their memory with no gap or overlap.

    That is for the present sizes or, where `read` is `size_of`, for all.
    """
    order = memory_order(tensor) if order is None else order
    sizes = [read(tensor.shape[axis]) for axis in order]
    return 0 in sizes or all(
        sizes[place] == 1 or read(tensor.stride(axis)) == prod(sizes[place + 1 :]) for place, axis in enumerate(order)
    )


def plainly_strided(value: Any) -> Any:
    """A view of a contiguous tensor, such as `row[:, :n]`, in which the axes of size 1 have the usual strides too."""
    if not (isinstance(value, torch.Tensor) and value.layout == torch.strided and value.is_contiguous()):
        return value
    plain = value.view(-1).view(value.shape) if 1 in value.shape else value
    return value if plain.stride() == value.stride() else plain


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def from_memory(stored: Value, order: Sequence[int], shape: Sequence[Size]) -> Value:
    """The tensor of that shape whose axes `order` lie in `stored`."""
    # The reshape also restates free sizes by their formulas, which lets loops over equal sizes fuse.
    value = stored.reshape([shape[axis] for axis in order]).permute(inverse(order))
    missing = [axis for axis in range(len(shape)) if axis not in order]
    return value.unsqueeze(*missing).expand(shape) if missing else value


def laid_out(tensor: torch.Tensor, order: Sequence[int]) -> torch.Tensor:
    """The tensor, or a copy if it does not lie in that order."""
    stored = tensor.permute(order)
    return tensor if stored.is_contiguous() else stored.contiguous().permute(inverse(order))
