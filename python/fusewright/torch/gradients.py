"""Gradients for which PyTorch has no decomposition or a slow one, written as simpler ops."""

from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor

aten = torch.ops.aten

_MEAN = 1  # ATen's number for that reduction of a loss.


def _positions(x: Tensor, axis: int) -> Tensor:
    """They count along that axis of x, and broadcast along the others."""
    return torch.arange(x.shape[axis], device=x.device).view([-1 if each == axis else 1 for each in range(x.dim())])


def _nll_loss(
    gradient: Tensor, x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: int, total: Tensor
) -> Tensor:
    """By comparing positions, which fuses with the gradient of the softmax, where a scatter would not."""
    axis = min(1, x.dim() - 1)
    classes = _positions(x, axis)
    target = target.unsqueeze(axis) if x.dim() > 1 else target
    if reduction == _MEAN:
        gradient = gradient / total
    if x.dim() > gradient.dim() > 0:
        gradient = gradient.unsqueeze(axis)
    if weight is not None:
        gradient = gradient * weight.view(classes.shape)
    return torch.where(classes == torch.where(target == ignored, -1, target.long()), -gradient, 0)


def _per_margin(gradient: Tensor, rows: Tensor, reduction: int) -> Tensor:
    """A margin loss averages over the classes of each row."""
    return gradient.reshape(-1, 1) / (rows.numel() if reduction == _MEAN else rows.shape[1])


def _multi_margin_loss(
    gradient: Tensor,
    x: Tensor,
    target: Tensor,
    power: int,
    margin: float,
    weight: Tensor | None = None,
    reduction: int = _MEAN,
) -> Tensor:
    rows, target = torch.atleast_2d(x), target.reshape(-1, 1)
    is_target = _positions(rows, 1) == target
    excess = margin - rows.gather(1, target) + rows
    slopes = torch.where((excess > 0) & ~is_target, torch.ones_like(excess) if power == 1 else 2 * excess, 0)
    if weight is not None:
        slopes = slopes * weight.reshape(-1)[target]
    slopes = torch.where(is_target, -slopes.sum(1, keepdim=True), slopes)
    return (slopes * _per_margin(gradient, rows, reduction)).reshape(x.shape)


def _multilabel_margin_loss(gradient: Tensor, x: Tensor, target: Tensor, reduction: int, is_target: Tensor) -> Tensor:
    rows, target, is_target = (torch.atleast_2d(each) for each in (x, target, is_target))
    is_listed = (target < 0).cumsum(1) == 0
    labels = torch.where(is_listed, target, 0)
    # [rows, labels, classes]
    is_violated = (1 - rows.gather(1, labels)[:, :, None] + rows[:, None] > 0) & (is_target == 0)[:, None]
    counts = (is_violated & is_listed[:, :, None]).to(x.dtype)
    slopes = counts.sum(1).scatter_add(1, labels, -counts.sum(2))
    return (slopes * _per_margin(gradient, rows, reduction)).reshape(x.shape)


def _hardshrink(gradient: Tensor, x: Tensor, limit: float) -> Tensor:
    return torch.where(x.abs() <= limit, 0, gradient)


def _weight_norm(gradient: Tensor, v: Tensor, g: Tensor, norms: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    others = [each for each in range(v.dim()) if each != axis]
    norms = norms.reshape(_positions(v, axis).shape)
    direction = v / norms
    along = (gradient * direction).sum(others, keepdim=True) if others else gradient * direction
    of_v = (gradient - direction * along) * (g.reshape(norms.shape) / norms)
    return of_v.to(v.dtype), along.reshape(g.shape).to(g.dtype)


def _replication_pad(gradient: Tensor, x: Tensor, amounts: Sequence[int]) -> Tensor:
    for inner, (before, after) in enumerate(zip(amounts[::2], amounts[1::2], strict=True)):
        axis = x.dim() - 1 - inner
        size, places = x.shape[axis], _positions(x, axis)
        first = aten.slice(gradient, axis, 0, max(before, 0)).sum(axis, keepdim=True)
        last = aten.slice(gradient, axis, max(before + size, 0)).sum(axis, keepdim=True)
        # Padding first leaves enough to crop, whatever the signs.
        for pair in ([max(-before, 0), max(-after, 0)], [min(-before, 0), min(-after, 0)]):
            gradient = aten.constant_pad_nd(gradient, [0, 0] * inner + pair)
        gradient = gradient + torch.where(places == 0, first, 0) + torch.where(places == size - 1, last, 0)
    return gradient


def _reflection_pad(gradient: Tensor, x: Tensor, amounts: Sequence[int]) -> Tensor:
    """Folds each margin back in. PyTorch's own decomposition gathers every element once for each side and corner."""
    gradient = aten.constant_pad_nd(gradient, [max(-amount, 0) for amount in amounts])
    for inner, (before, after) in enumerate(zip(amounts[::2], amounts[1::2], strict=True)):
        axis = x.dim() - 1 - inner
        if before > 0:
            margin, edge, mirrored, rest = gradient.tensor_split([before, before + 1, 2 * before + 1], axis)
            gradient = torch.cat([edge, mirrored + margin.flip(axis), rest], axis)
        if after > 0:
            size = x.shape[axis]
            rest, mirrored, edge, margin = gradient.tensor_split([size - 1 - after, size - 1, size], axis)
            gradient = torch.cat([rest, mirrored + margin.flip(axis), edge], axis)
    return gradient


def linear_scale(old: int, new: int, scale: float | None) -> float | None:
    """Eager mode copies an axis that keeps its size, whatever its scale. PyTorch's decomposition does not."""
    return scale if scale and old != new else None


def _linear_interpolation(
    gradient: Tensor, sizes: Sequence[int], shape: Sequence[int], aligned: bool, *scales: float | None
) -> Tensor:
    """Axis by axis, each result adds its shares to the two elements that it lay between."""
    sums = gradient.to(torch.promote_types(gradient.dtype, torch.float32))
    for axis, (old, new, scale) in enumerate(zip_longest(shape[2:], sizes, scales), 2):
        places = _positions(sums, axis).to(sums.dtype)
        if aligned:
            places = places * ((old - 1) / torch.sym_max(new - 1, 1))
        else:
            factor = linear_scale(old, new, scale)
            places = ((places + 0.5) * (1 / factor if factor else old / new) - 0.5).clamp(0, old - 1)
        lower = places.long().clamp(max=old - 1)
        upper_shares = sums * (places - lower)
        total = sums.new_zeros(*sums.shape[:axis], old, *sums.shape[axis + 1 :])
        total = total.index_add(axis, lower.flatten(), sums - upper_shares)
        sums = total.index_add(axis, (lower.flatten() + 1).clamp(max=old - 1), upper_shares)
    return sums.to(gradient.dtype).contiguous()


def _bicubic_interpolation(
    gradient: Tensor, sizes: Sequence[int], shape: Sequence[int], aligned: bool, *scales: float | None
) -> Tensor:
    """Axis by axis, as a product with what the interpolation makes of an identity matrix."""
    sums = gradient.to(torch.promote_types(gradient.dtype, torch.float32))
    for axis, (old, new, scale) in enumerate(zip_longest(shape[2:], sizes, scales), 2):
        identity = torch.eye(old, dtype=sums.dtype, device=sums.device).view(1, old, 1, old)
        weights = aten.upsample_bicubic2d.default(identity, [1, new], aligned, None, scale)
        sums = (sums.movedim(axis, -1) @ weights.reshape(old, new).T).movedim(-1, axis)
    return sums.to(gradient.dtype).contiguous()


GRADIENTS: dict[Any, Callable[..., Any]] = {
    aten._weight_norm_interface_backward.default: _weight_norm,
    aten.hardshrink_backward.default: _hardshrink,
    aten.multi_margin_loss_backward.default: _multi_margin_loss,
    aten.multilabel_margin_loss_backward.default: _multilabel_margin_loss,
    aten.nll_loss_backward.default: _nll_loss,
    aten.nll_loss2d_backward.default: _nll_loss,
    aten.upsample_bicubic2d_backward.default: _bicubic_interpolation,
    **{getattr(aten, f"reflection_pad{rank}d_backward").default: _reflection_pad for rank in (1, 2, 3)},
    **{getattr(aten, f"replication_pad{rank}d_backward").default: _replication_pad for rank in (1, 2, 3)},
    **{
        getattr(aten, f"upsample_{kind}_backward").default: _linear_interpolation
        for kind in ("linear1d", "bilinear2d", "trilinear3d")
    },
}
