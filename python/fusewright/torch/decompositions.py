"""The ops that AOTAutograd writes out as simpler ones, before we see a graph."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions

from .ops import TRANSLATIONS

aten = torch.ops.aten

# fmt: off
_BEYOND_CORE = (
    "_adaptive_avg_pool2d", "_batch_norm_no_update", "_batch_norm_with_update", "_batch_norm_with_update_functional",
    "_native_batch_norm_legit", "_native_batch_norm_legit_functional", "addmv", "batch_norm_backward",
    "linalg_vector_norm", "native_batch_norm", "native_group_norm", "upsample_bicubic2d", "upsample_bilinear2d",
    "upsample_nearest1d", "upsample_nearest2d", "upsample_nearest3d", "upsample_trilinear3d",
)
_FOREACH_OPS = (
    "abs", "add", "addcdiv", "addcmul", "clamp_max", "clamp_min", "copy", "div", "exp", "lerp", "log", "mul", "neg",
    "pow", "reciprocal", "rsqrt", "sigmoid", "sign", "sqrt", "sub",
)
# fmt: on
_MEAN = 1  # ATen's number for that reduction of a loss.


@cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    table = {**core_aten_decompositions(), **get_decompositions([getattr(aten, name) for name in _BEYOND_CORE])}
    table = {op: rule for op, rule in table.items() if str(op).removesuffix(".default") not in TRANSLATIONS}
    per_tensor = {name: getattr(aten, name) for name in _FOREACH_OPS}
    per_tensor |= {"maximum": aten.clamp_min, "minimum": aten.clamp_max, "norm": _norm, "zero": torch.zeros_like}
    for name, function in per_tensor.items():
        packet = getattr(aten, f"_foreach_{name}")
        for overload in (getattr(packet, each) for each in packet.overloads()):
            if not overload._schema.is_mutable:
                table[overload] = _unrolled(name, function)
    table[aten.full_like.default] = _full_like
    table[aten.nll_loss_backward.default] = table[aten.nll_loss2d_backward.default] = _nll_loss_backward
    return table


def _unrolled(name: str, function: Callable[..., torch.Tensor]) -> Callable[..., Any]:
    """A `_foreach` op as one op for each tensor."""

    def rule(*arguments: Any, **keywords: Any) -> Any:
        count = next(len(argument) for argument in arguments if isinstance(argument, list | tuple))
        rows = zip(*(each if isinstance(each, list | tuple) else [each] * count for each in arguments), strict=True)
        if name in ("addcdiv", "addcmul") and len(arguments) == 4:
            if isinstance(arguments[3], torch.Tensor):
                return NotImplemented
            return [function(*row[:3], value=row[3]) for row in rows]
        return [function(*row, **keywords) for row in rows]

    return rule


def _norm(x: torch.Tensor, order: float = 2, dtype: torch.dtype | None = None) -> torch.Tensor:
    return torch.linalg.vector_norm(x, order, dtype=dtype)


def _full_like(x: torch.Tensor, value: Any, *, dtype: Any = None, device: Any = None, **others: Any) -> Any:
    """Without the operand, which would be saved for the backward graph for the sake of its shape."""
    is_plain = others.get("memory_format") in (None, torch.preserve_format) and not others.get("pin_memory")
    if not is_plain or x.layout != torch.strided or not torch._prims_common.is_contiguous_or_false(x):
        return NotImplemented
    return torch.full(x.shape, value, dtype=dtype or x.dtype, device=device or x.device)


def _nll_loss_backward(
    gradient: torch.Tensor,
    x: torch.Tensor,
    target: torch.Tensor,
    weight: torch.Tensor | None,
    reduction: int,
    ignored: int,
    total_weight: torch.Tensor,
) -> torch.Tensor:
    """By comparing positions, which fuses with the gradient of the softmax, where a scatter would not."""
    axis = min(1, x.dim() - 1)
    per_class = [-1 if each == axis else 1 for each in range(x.dim())]
    target = target.unsqueeze(axis) if x.dim() > 1 else target
    if reduction == _MEAN:
        gradient = gradient / total_weight
    if x.dim() > gradient.dim() > 0:
        gradient = gradient.unsqueeze(axis)
    if weight is not None:
        gradient = gradient * weight.view(per_class)
    classes = torch.arange(x.shape[axis], device=x.device).view(per_class)
    return torch.where(classes == torch.where(target == ignored, -1, target.long()), -gradient, 0)
