"""The ops that AOTAutograd writes out as simpler ones, before we see a graph."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import zip_longest
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions

from .fast_paths import FAST_PATHS
from .gradients import GRADIENTS, linear_scale
from .group_norm import GROUP_NORM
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


@cache
def decompositions(for_calibration: bool = False) -> dict[Any, Callable[..., Any]]:
    """A calibration table is named after its graph, so such a graph must stay from release to release."""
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
    for op in (aten.upsample_linear1d.default, aten.upsample_trilinear3d.default):
        table[op] = partial(_interpolate, table[op])
    return table | GRADIENTS | FAST_PATHS | ({} if for_calibration else GROUP_NORM)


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


def _interpolate(
    rule: Callable[..., Any], x: torch.Tensor, sizes: Sequence[int], aligned: bool, *scales: float | None
) -> Any:
    return rule(x, sizes, aligned, *(linear_scale(*axis) for axis in zip_longest(x.shape[2:], sizes, scales)))


def _norm(x: torch.Tensor, order: float = 2, dtype: torch.dtype | None = None) -> torch.Tensor:
    return torch.linalg.vector_norm(x, order, dtype=dtype)


def _full_like(x: torch.Tensor, value: Any, *, dtype: Any = None, device: Any = None, **others: Any) -> Any:
    """Without the operand, which would be saved for the backward graph for the sake of its shape."""
    is_plain = others.get("memory_format") in (None, torch.preserve_format) and not others.get("pin_memory")
    if not is_plain or x.layout != torch.strided or not torch._prims_common.is_contiguous_or_false(x):
        return NotImplemented
    return torch.full(x.shape, value, dtype=dtype or x.dtype, device=device or x.device)
