"""Convolution and pooling, with their gradients."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from math import prod
from typing import Any

import torch

from ..builder import Value
from ..layouts import inverse
from ..sizes import Size, is_static
from .table import Call, Unsupported, static, translates, widened

_MOST_WINDOWS_ASKED = 9
"""Where more windows of a pooling overlap, its gradient is scattered sooner than gathered."""


@dataclass(frozen=True)
class _Window:
    kernel: list[int]
    strides: list[int]
    padding: list[int]
    dilations: list[int]

    @staticmethod
    def of(spatial: int, *geometry: Sequence[Size] | int) -> "_Window":
        """One number serves all axes, and no strides stand for the kernel's sizes."""
        lists = [static([each] if isinstance(each, int) else each, "window") for each in geometry]
        kernel, strides, padding, dilations = (each * spatial if len(each) == 1 else each for each in lists)
        return _Window(kernel, strides or kernel, padding, dilations)

    @property
    def attributes(self) -> dict[str, Any]:
        pads = self.padding * 2
        return {"kernel_shape": self.kernel, "strides": self.strides, "pads": pads, "dilations": self.dilations}


def _cropped(x: Value, sizes: Sequence[Size]) -> Value:
    for axis, size in enumerate(sizes, 2):
        x = x.slice(axis, 0, size)
    return x


def _with_zeros_between(x: Value, shape: Sequence[Size], strides: Sequence[int]) -> Value:
    """Puts each pixel at the start of a block of `strides` zeros."""
    inserted = range(3, 2 * len(shape) - 1, 2)
    sizes = x.builder.sizes
    blocks = x.unsqueeze(*inserted).apply(
        "Pad", sizes([0] * len(strides) + [each - 1 for each in strides]), 0, sizes(inserted)
    )
    return blocks.reshape([*shape[:2], *(size * stride for size, stride in zip(shape[2:], strides, strict=True))])


def _spread(gradient: Value, weights: Value, window: _Window, groups: int, shape: Sequence[Size]) -> Value:
    """The gradient of a convolution's input, whose shape the windows may fall short of by under a stride."""
    dense = replace(window, strides=[1] * len(window.strides))
    if window == dense:
        spread = gradient.apply("ConvTranspose", weights, group=groups, **window.attributes)
    elif prod(window.kernel) == 1 and not any(window.padding):
        pixels = gradient.apply("ConvTranspose", weights, group=groups, **dense.attributes)
        spread = _with_zeros_between(pixels, [*shape[:2], *gradient.shape[2:]], window.strides)
    elif groups == shape[1]:
        # Multiplying the zeros costs a depthwise layer less than interleaving the phases of its result.
        diluted = _with_zeros_between(gradient, gradient.shape, window.strides)
        spread = diluted.apply("ConvTranspose", weights, group=groups, **dense.attributes)
    else:
        extra = [stride - 1 for stride in window.strides]
        spread = gradient.apply("ConvTranspose", weights, group=groups, output_padding=extra, **window.attributes)
    return _cropped(spread, shape[2:])


def _weight_gradient(x: Value, gradient: Value, window: _Window, groups: int) -> Value:
    images, channels = x.shape[:2]
    is_dense_window = channels != groups and prod(window.kernel) > 1
    if x.builder.device.type != "cpu" or not is_dense_window or not is_static(gradient.shape):
        return x.apply("fusewright.ConvWeightGradient", gradient, group=groups, **window.attributes)
    # As a convolution over the images by the gradient, which copies no window. Its "weights" must have a fixed size.
    spatial = range(2, x.rank)
    geometry = zip(gradient.shape[2:], window.kernel, window.strides, window.dilations, window.padding, strict=True)
    reach = [(count - 1) * stride + (taps - 1) * gap + 1 - before for count, taps, stride, gap, before in geometry]
    sizes, after = list(x.shape[2:]), window.padding
    if is_static(sizes) and min(reach) > 0:  # What no window reaches would only give taps that do not exist.
        after = [max(end - size, 0) for end, size in zip(reach, sizes, strict=True)]
        sizes = [min(end, size) for end, size in zip(reach, sizes, strict=True)]
    grouped = _cropped(x, sizes).reshape([images, groups, channels // groups, *sizes])
    batch_as_channels = grouped.permute([2, 1, 0, *(axis + 1 for axis in spatial)])
    swapped = replace(window, kernel=list(gradient.shape[2:]), strides=window.dilations, dilations=window.strides)
    sums = batch_as_channels.reshape([channels // groups, groups * images, *sizes]).apply(
        "Conv",
        gradient.permute([1, 0, *spatial]),
        group=groups,
        **swapped.attributes | {"pads": window.padding + after},
    )
    return _cropped(sums, window.kernel).permute([1, 0, *spatial])


def _convolution_window(x: Value, weights: Value, *geometry: Sequence[Size]) -> _Window:
    if not x.dtype.is_floating_point or 0 in x.shape:
        raise Unsupported("its input is empty, or holds integers")
    static(weights.shape, "weights' shape")
    return _Window.of(x.rank - 2, weights.shape[2:], *geometry)


@translates("convolution")
def convolution(
    call: Call,
    x: Value,
    weights: Value,
    bias: Value | None,
    strides: Sequence[Size],
    padding: Sequence[Size],
    dilations: Sequence[Size],
    transposed: bool,
    extra: Sequence[Size],
    groups: Size,
) -> Value:
    attributes = _convolution_window(x, weights, strides, padding, dilations).attributes
    (attributes["group"],) = static([groups], "groups")
    if transposed:
        attributes["output_padding"] = static(extra, "window") * ((x.rank - 2) // len(extra))
        return x.apply("ConvTranspose", weights, bias, **attributes)

    def with_affine(scale: Value, shift: Value) -> Value:
        scaled = weights * scale.unsqueeze(*range(1, x.rank))
        return x.apply("Conv", scaled, shift if bias is None else bias * scale + shift, **attributes)

    can_fold = len(call.node.users) == 1 and call.builder.are_constant(weights, bias) and widened(x) is x
    return replace(x.apply("Conv", weights, bias, **attributes), with_affine=with_affine if can_fold else None)


@translates("convolution_backward")
def convolution_backward(
    _: Call,
    gradient: Value,
    x: Value,
    weights: Value,
    _bias_shape: object,
    strides: Sequence[Size],
    padding: Sequence[Size],
    dilations: Sequence[Size],
    transposed: bool,
    _extra: object,
    groups: Size,
    wanted: Sequence[bool],
) -> list[Value | None]:
    window = _convolution_window(x, weights, strides, padding, dilations)
    static([groups], "groups")
    if transposed:
        of_input = _cropped(gradient.apply("Conv", weights, group=groups, **window.attributes), x.shape[2:])
        of_weights = _weight_gradient(gradient, x, window, groups)
    else:
        of_input = _spread(gradient, weights, window, groups, x.shape)
        of_weights = _weight_gradient(x, gradient, window, groups)
    of_bias = widened(gradient).reduce("Sum", [0, *range(2, x.rank)], keep=False)
    return [
        value if is_wanted else None for value, is_wanted in zip((of_input, of_weights, of_bias), wanted, strict=True)
    ]


def _batched(x: Value, spatial: int) -> Value:
    """Pooling also takes a single image, without its batch axis."""
    if 0 in x.shape:
        raise Unsupported("its input is empty")
    return x if x.rank == spatial + 2 else replace(x.unsqueeze(0), known_shape=(1, *x.shape))


def _max_pool(spatial: int) -> Callable[..., list[Value]]:
    def translation(
        call: Call, x: Value, kernel: Any, strides: Any = (), padding: Any = 0, dilations: Any = 1, ceil: bool = False
    ) -> list[Value]:
        attributes = _Window.of(spatial, kernel, strides, padding, dilations).attributes | {"ceil_mode": int(ceil)}
        if not call.wants(1):
            return [_batched(x, spatial).apply("MaxPool", **attributes).reshape(call.shape)]
        peaks, offsets = call.builder.ops(2, "fusewright.MaxPoolInPlane", _batched(x, spatial), **attributes)
        return [peaks.reshape(call.shape), replace(offsets.reshape(call.shape), dtype=torch.int64)]

    return translation


def _gathered_peaks(
    gradient: Value, offsets: Value, window: _Window, reaches: list[int], shape: Sequence[Size]
) -> Value:
    """Each element of the input asks the windows that can reach it. All three tensors have their channels last.

    The padded input is cut into blocks of the strides, so that block b lies in the windows b - reach + 1 to b.
    """
    builder, (images, *sizes, channels) = gradient.builder, shape
    spatial = range(1, len(sizes) + 1)
    blocks = [
        (size + pad - 1) // step + 1 for size, pad, step in zip(sizes, window.padding, window.strides, strict=True)
    ]
    own = builder.value(0, torch.int32)
    for size, count, step, pad in zip(sizes, blocks, window.strides, window.padding, strict=True):
        own = own.unsqueeze(-2, -1) * size + (builder.iota(count * step) - pad).to(torch.int32).reshape([count, step])
    missing = [count - windows for count, windows in zip(blocks, gradient.shape[1:-1], strict=True)]
    pads = builder.sizes([reach - 1 for reach in reaches] + missing)
    padded = [each.apply("Pad", pads, 0, builder.sizes(spatial)) for each in (offsets.to(torch.int32), gradient)]
    terms = []
    for shifts in product(*map(range, reaches)):
        parts = padded
        for axis, shift, count in zip(spatial, shifts, blocks, strict=True):
            parts = [part.slice(axis, shift, shift + count) for part in parts]
        peaks, shares = (part.unsqueeze(*(2 * axis for axis in spatial)) for part in parts)
        terms.append(peaks.equals(own.unsqueeze(-1)).where(shares, 0))
    covered = [count * step for count, step in zip(blocks, window.strides, strict=True)]
    sums = reduce(Value.__add__, terms).reshape([images, *covered, channels])
    for axis, pad, size in zip(spatial, window.padding, sizes, strict=True):
        sums = sums.slice(axis, pad, pad + size)
    return sums


def _scattered_peaks(gradient: Value, offsets: Value, shape: Sequence[Size]) -> Value:
    """Each window adds to one element of the input. All three tensors have their channels last."""
    images, *sizes, channels = shape
    rows = [images, prod(gradient.shape[1:-1]), channels]
    zeros = gradient.builder.value(0, gradient.dtype).expand([images, prod(sizes), channels])
    sums = zeros.apply("ScatterElements", offsets.reshape(rows), gradient.reshape(rows), axis=1, reduction="add")
    return sums.reshape(shape)


def _max_pool_backward(spatial: int) -> Callable[..., Value]:
    def translation(
        _: Call,
        gradient: Value,
        x: Value,
        kernel: Any,
        strides: Any,
        padding: Any,
        gaps: Any,
        _ceil: bool,
        peaks: Value,
    ) -> Value:
        window, order = _Window.of(spatial, kernel, strides, padding, gaps), [0, *range(2, spatial + 2), 1]
        gradient, peaks, image = (
            replace(each.permute(order), known_shape=tuple(each.shape[axis] for axis in order))
            for each in (_batched(widened(gradient), spatial), _batched(peaks, spatial), _batched(x, spatial))
        )
        geometry = zip(window.kernel, window.dilations, window.strides, strict=True)
        reaches = [(taps - 1) * gap // step + 1 for taps, gap, step in geometry]
        if prod(reaches) <= _MOST_WINDOWS_ASKED and is_static(image.shape[1:-1]):
            sums = _gathered_peaks(gradient, peaks, window, reaches, image.shape)
        else:
            sums = _scattered_peaks(gradient, peaks, image.shape)
        return sums.permute(inverse(order)).reshape(x.shape)

    return translation


def _average_attributes(
    spatial: int,
    kernel: Any,
    strides: Any = (),
    padding: Any = 0,
    ceil: bool = False,
    counts_padding: bool = True,
    divisor: int | None = None,
) -> tuple[_Window, dict[str, int]]:
    if divisor is not None:
        raise Unsupported("it has a divisor of its own")
    flags = {"ceil_mode": int(ceil), "count_include_pad": int(counts_padding)}
    return _Window.of(spatial, kernel, strides, padding, 1), flags


def _average_pool(spatial: int) -> Callable[..., Value]:
    def translation(call: Call, x: Value, *arguments: Any) -> Value:
        if not x.dtype.is_floating_point:
            raise Unsupported("it averages integers")
        window, flags = _average_attributes(spatial, *arguments)
        return _batched(x, spatial).apply("AveragePool", **window.attributes, **flags).reshape(call.shape)

    return translation


def _average_pool_backward(spatial: int) -> Callable[..., Value]:
    def translation(call: Call, gradient: Value, x: Value, *arguments: Any) -> Value:
        window, flags = _average_attributes(spatial, *arguments)
        shape, gradient = _batched(x, spatial).shape, widened(_batched(gradient, spatial))
        _, channels, *sizes = shape
        static([channels], "number of channels")
        # What a window weighs each element with is its average of ones, over its sum of them.
        ones = call.promoted(1).expand([1, 1, *sizes])
        counts = ones.apply("LpPool", p=1, ceil_mode=flags["ceil_mode"], **window.attributes)
        shares = gradient * (ones.apply("AveragePool", **window.attributes, **flags) / counts)
        box = call.promoted(1).expand([channels, 1, *window.kernel])
        return _spread(replace(shares, known_shape=gradient.shape), box, window, channels, shape).reshape(x.shape)

    return translation


for _spatial in (2, 3):
    translates(f"max_pool{_spatial}d_with_indices")(_max_pool(_spatial))
    translates(f"max_pool{_spatial}d_with_indices_backward")(_max_pool_backward(_spatial))
    translates(f"avg_pool{_spatial}d")(_average_pool(_spatial))
    translates(f"avg_pool{_spatial}d_backward")(_average_pool_backward(_spatial))


@translates("_adaptive_avg_pool2d_backward")
def adaptive_average_pool_backward(call: Call, gradient: Value, x: Value) -> Value:
    def shares(axis: int) -> Value:
        """[windows, positions]: the weight of each position in each window."""
        count, size = gradient.shape[axis], x.shape[axis]
        window, position = call.builder.iota(count).unsqueeze(1), call.builder.iota(size)
        start, end = window * size / count, ((window + 1) * size + (count - 1)) / count
        return call.promoted(~(position < start) & (position < end)) / call.promoted(end - start)

    return shares(-2).permute([1, 0]) @ widened(gradient) @ shares(-1)
