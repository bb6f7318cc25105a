"""A group norm and its gradient, written as simpler ops.

PyTorch's own decompositions split the channels of the image, so that a small group fills little of a vector. Here only
the sums over each channel are grouped.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format


@dataclass(frozen=True)
class _Sizes:
    rank: int
    images: int
    channels: int
    pixels: int
    groups: int

    def channel_sums(self, image: Tensor) -> Tensor:
        return image.reshape(self.images, self.channels, self.pixels).sum(2)

    def group_means(self, channel_sums: Tensor) -> Tensor:
        members = self.channels // self.groups
        return channel_sums.reshape(self.images, self.groups, members).sum(2) / (members * self.pixels)

    def of_channels(self, numbers: Tensor) -> Tensor:
        """So that they broadcast over the pixels."""
        return numbers[(..., *[None] * (self.rank - 2))]

    def of_groups(self, numbers: Tensor) -> Tensor:
        repeated = numbers[:, :, None].expand(self.images, self.groups, self.channels // self.groups)
        return self.of_channels(repeated.reshape(self.images, self.channels))


def _widened(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _like(x: Tensor, result: Tensor) -> Tensor:
    """With the type and strides that eager mode gives it."""
    return result.to(x.dtype).contiguous(memory_format=suggest_memory_format(x))


def _forward(x: Tensor, weight: Tensor | None, bias: Tensor | None, *numbers: Any) -> tuple[Tensor, ...]:
    sizes, epsilon, wide = _Sizes(x.dim(), *numbers[:-1]), numbers[-1], _widened(x)
    mean = sizes.group_means(sizes.channel_sums(wide))
    deviation = wide - sizes.of_groups(mean)
    inverse = (sizes.group_means(sizes.channel_sums(deviation * deviation)) + epsilon).rsqrt()
    scale = sizes.of_groups(inverse)
    y = deviation * (scale if weight is None else scale * sizes.of_channels(weight))
    return _like(x, y if bias is None else y + sizes.of_channels(bias)), mean.to(x.dtype), inverse.to(x.dtype)


def _backward(
    gradient: Tensor, x: Tensor, mean: Tensor, inverse: Tensor, weight: Tensor | None, *numbers: Any
) -> tuple[Tensor | None, ...]:
    sizes, wide = _Sizes(x.dim(), *numbers[:-1]), _widened(gradient)
    wanted: Sequence[bool] = numbers[-1]
    factor = wide.new_ones(sizes.channels) if weight is None else weight
    scale = sizes.of_groups(_widened(inverse))
    standard = (_widened(x) - sizes.of_groups(mean)) * scale
    of_weight, of_bias = sizes.channel_sums(wide * standard), sizes.channel_sums(wide)
    slope, shift = (sizes.of_groups(sizes.group_means(each * factor)) for each in (of_weight, of_bias))
    of_x = (wide * sizes.of_channels(factor) - shift - standard * slope) * scale
    parameter_type = x.dtype if weight is None else weight.dtype
    results = _like(x, of_x), of_weight.sum(0).to(parameter_type), of_bias.sum(0).to(parameter_type)
    return tuple(each if is_wanted else None for each, is_wanted in zip(results, wanted, strict=True))


GROUP_NORM: dict[Any, Callable[..., Any]] = {
    torch.ops.aten.native_group_norm.default: _forward,
    torch.ops.aten.native_group_norm_backward.default: _backward,
}
