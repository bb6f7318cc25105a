"""Convolutions and pools."""

import math
from typing import Any

from .draft import Draft, is_real, require
from .graph import Value, is_static


def is_image(value: Value) -> bool:
    return is_real(value) and 3 <= value.rank <= 5 and is_static(value.dims[1]) and not value.is_ever_empty


def pick_image(draft: Draft) -> Value:
    def fresh() -> Value:
        rank = draft.one_of(1, 2, 2, 2, 2, 3)
        extent = [draft.dim({1: 100, 2: 24, 3: 8}[rank], smallest=2) for _ in range(rank)]
        channels = draft.one_of(1, 3, 4, 6, 8, 16, 17, 24, 32, 48)
        return draft.input([draft.dim(3), *draft.fixed(channels), *extent], draft.real_type())

    return draft.pick(is_image, fresh)


def window(draft: Draft, x: Value) -> dict[str, Any]:
    """Attributes of a window that fits x in every run, and never lies wholly in the padding."""
    kernel, dilations, before, after = [], [], [], []
    for dim in x.dims[2:]:
        size = draft.one_of(1, 2, 3, 3, 3, 5, 7 if x.rank < 5 else 1)
        dilation = draft.one_of(1, 1, 1, 2) if min(dim) > 1 else 1
        most = size // 2
        front, back = draft.one_of((most, most), (most, most), (0, 0), (0, most), (most, 0))
        if (size - 1) * dilation >= min(dim) + front + back:
            size, front, back = 1, 0, 0
        kernel.append(size)
        dilations.append(dilation)
        before.append(front)
        after.append(back)
    strides = [draft.one_of(1, 1, 1, 2, 2, 3) for _ in kernel]
    return {"kernel_shape": kernel, "dilations": dilations, "strides": strides, "pads": before + after}


def convolve(draft: Draft, x: Value, filters: int, group: int = 1, op: str = "Conv", **attributes: Any) -> Value:
    channels, kernel = x.dims[1][0], attributes["kernel_shape"]
    require(x.largest_size // channels * filters <= 10**6)
    leading = (filters, channels // group) if op == "Conv" else (channels, filters // group)
    scale = 1 / math.sqrt(channels // group * math.prod(kernel))
    weights = draft.operand(draft.fixed(*leading, *kernel), x.dtype, scale, constant=0.88)
    bias = draft.operand(draft.fixed(filters), x.dtype, constant=0.9) if draft.chance(0.7) else None
    result = draft.op(op, x, weights, bias, group=group, **attributes)
    if result.dims == x.dims and draft.chance(0.5):
        result = draft.op("Add", result, x)
    return draft.op("Relu", result) if draft.chance(0.4) else result


def groups_of(draft: Draft, x: Value) -> int:
    return int(draft.one_of(1, *(group for group in (1, 2, 3, 4, 8) if x.dims[1][0] % group == 0)))


def convolution(draft: Draft) -> Value:
    x = pick_image(draft)
    group = groups_of(draft, x)
    return convolve(draft, x, group * draft.one_of(1, 2, 3, 8, 16, 19, 40), group, **window(draft, x))


def pointwise(draft: Draft) -> Value:
    x = pick_image(draft)
    ones = [1] * (x.rank - 2)
    strides = [draft.one_of(1, 1, 1, 2)] * len(ones)
    return convolve(draft, x, draft.random.randint(1, 100), kernel_shape=ones, strides=strides)


def depthwise(draft: Draft) -> Value:
    x = pick_image(draft)
    channels = x.dims[1][0]
    return convolve(draft, x, channels * draft.one_of(1, 1, 1, 2), channels, **window(draft, x))


def three_by_three(draft: Draft) -> Value:
    """The layers that Winograd's algorithm takes."""
    x = draft.pick(
        lambda value: (
            is_image(value) and value.rank == 4 and value.dims[1][0] >= 16 and min(map(min, value.dims[2:])) > 2
        ),
        lambda: draft.input(
            [draft.dim(2), *draft.fixed(draft.random.randint(16, 80)), draft.dim(33, 3), draft.dim(31, 3)]
        ),
    )
    pads = draft.one_of([1] * 4, [1] * 4, [0] * 4, [draft.one_of(0, 1, 2) for _ in range(4)])
    return convolve(draft, x, draft.one_of(x.dims[1][0], draft.random.randint(16, 80)), kernel_shape=[3, 3], pads=pads)


def transposed(draft: Draft) -> Value:
    x = pick_image(draft)
    require(x.largest_size <= 10_000)
    group, attributes = groups_of(draft, x), window(draft, x)
    rank = x.rank - 2
    attributes["pads"][rank:] = [0] * rank  # Leaves an output even of one element.
    attributes["output_padding"] = [draft.random.randrange(stride) for stride in attributes["strides"]]
    return convolve(draft, x, group * draft.one_of(1, 3, 8), group, "ConvTranspose", **attributes)


def padded_window(draft: Draft) -> Value:
    """Only zeros around the spatial axes may become a convolution's own padding."""
    x = pick_image(draft)
    amounts = [[0, draft.one_of(0, 0, 0, 1), *(draft.one_of(0, 1, 2) for _ in x.dims[2:])] for _ in range(2)]
    x = draft.op("Pad", x, amounts[0] + amounts[1], draft.like(x, draft.one_of(0, 0, 0, -1)))
    if draft.chance(0.3):
        return draft.op("MaxPool", x, **window(draft, x))
    return convolve(draft, x, draft.one_of(4, 16, 21), **window(draft, x))


def pool(draft: Draft) -> Value:
    x = pick_image(draft)
    if draft.chance(0.25):
        return draft.op(draft.one_of("GlobalAveragePool", "GlobalMaxPool"), x)
    attributes = window(draft, x) | {"ceil_mode": draft.one_of(0, 0, 1)}
    if draft.chance(0.5):
        return draft.op("MaxPool", x, **attributes)
    return draft.op("AveragePool", x, count_include_pad=draft.one_of(0, 1), **attributes)


def squeeze_and_excite(draft: Draft) -> Value:
    x = pick_image(draft)
    gate = convolve(draft, draft.op("GlobalAveragePool", x), x.dims[1][0], kernel_shape=[1] * (x.rank - 2))
    return draft.op("Mul", x, draft.op("Sigmoid", gate))


MOTIFS = {
    convolution: 4,
    pointwise: 3,
    depthwise: 3,
    three_by_three: 3,
    transposed: 1,
    padded_window: 1,
    pool: 3,
    squeeze_and_excite: 0.5,
}
