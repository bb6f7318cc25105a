"""Motifs that move elements, or compute on sizes."""

import numpy as np

from .draft import Draft, is_real, require
from .elementwise import is_exact_real
from .graph import Value, is_static


def sizes(draft: Draft, x: Value, start: int, end: int) -> Value:
    """Part of x's shape, in one of the ways that exporters write it."""
    if draft.chance(0.5):
        return draft.op("Shape", x, start=start, end=end)
    return draft.op("Gather", draft.op("Shape", x), list(range(start, end)))


def transpose(draft: Draft) -> Value:
    x = draft.pick(lambda value: value.rank > 1)
    return draft.op("Transpose", x, perm=draft.random.sample(range(x.rank), x.rank))


def merge_axes(draft: Draft) -> Value:
    x = draft.pick(lambda value: value.rank > 1)
    axis = draft.random.randrange(x.rank - 1)
    if draft.chance(0.2):
        return draft.op("Flatten", x, axis=axis)
    infers = not x.is_ever_empty and draft.chance(0.5)
    merged = [-1] if infers else draft.op("ReduceProd", sizes(draft, x, axis, axis + 2))
    shape = draft.op("Concat", sizes(draft, x, 0, axis), merged, sizes(draft, x, axis + 2, x.rank), axis=0)
    return draft.op("Reshape", x, shape, allowzero=1)


def split_axis(draft: Draft) -> Value:
    x = draft.pick_any()
    axis = draft.static_axis(x)
    size = x.dims[axis][0]
    factor = draft.one_of(*(factor for factor in range(1, size + 1) if size % factor == 0))
    parts = sizes(draft, x, 0, axis), [factor, size // factor], sizes(draft, x, axis + 1, x.rank)
    return draft.op("Reshape", x, draft.op("Concat", *parts, axis=0), allowzero=1)


def reverse_shape(draft: Draft) -> Value:
    """A reshape whose axes line up with none of the operand's."""
    x = draft.pick(lambda value: value.rank > 1)
    return draft.op("Reshape", x, draft.op("Slice", draft.op("Shape", x), [-1], [-100], [0], [-1]), allowzero=1)


def unit_axes(draft: Draft) -> Value:
    x = draft.pick_any()
    units = [axis for axis, dim in enumerate(x.dims) if set(dim) == {1}]
    if units:
        return draft.op("Squeeze", x, [draft.one_of(*units)])
    return draft.op("Unsqueeze", x, [draft.random.randint(0, x.rank)])


def slice_of(draft: Draft, x: Value, axis: int) -> Value:
    size = max(x.dims[axis])
    start = draft.one_of(0, 1, draft.random.randint(0, size // 2))
    end = draft.one_of(-1, 2**63 - 1, draft.random.randint(size // 2, size + 1))
    step = draft.one_of(1, 1, 1, 2, 3, -1, -2)
    return draft.op("Slice", x, [start if step > 0 else end], [end if step > 0 else start], [axis], [step])


def strided_slice(draft: Draft) -> Value:
    x = draft.pick_any()
    return slice_of(draft, x, draft.axis(x))


def split(draft: Draft) -> Value:
    x = draft.pick_any()
    axis = draft.static_axis(x)
    cut = draft.random.randint(0, x.dims[axis][0])
    first, second = draft.op_with_outputs(2, "Split", x, [cut, x.dims[axis][0] - cut], axis=axis)
    draft.keep(first)
    return second


def concat(draft: Draft) -> Value:
    x = draft.pick_any()
    axis = draft.axis(x)
    for _ in range(draft.one_of(1, 1, 2)):
        parts = [x]
        for _ in range(draft.one_of(1, 1, 2)):
            dims = x.dims
            dims[axis] = draft.one_of(dims[axis], draft.dim(17, smallest=0))
            parts.insert(draft.one_of(0, len(parts)), draft.operand(dims, x.dtype, constant=0.2))
        x = draft.op("Concat", *parts, axis=axis)
    return slice_of(draft, x, axis) if draft.chance(0.25) else x


def pad(draft: Draft) -> Value:
    x = draft.pick(lambda value: value.rank)
    mode = "constant" if x.is_ever_empty else draft.one_of("constant", "constant", "edge", "reflect")
    amounts = [draft.one_of(0, 0, 0, 1, 2, 3) for _ in range(2 * x.rank)]
    if mode == "reflect":
        amounts = [min(amount, min(dim) - 1) for amount, dim in zip(amounts, 2 * x.dims, strict=True)]
    elif min(x.dims[0]) > 1 and draft.chance(0.2):
        amounts[0] = -1
    return draft.op("Pad", x, amounts, draft.like(x, draft.one_of(0, 1)) if mode == "constant" else None, mode=mode)


def repeat(draft: Draft) -> Value:
    x = draft.pick_any()
    if x.rank and draft.chance(0.3):
        return draft.op("Tile", x, [draft.one_of(1, 1, 2, 3) for _ in range(x.rank)])
    return draft.op(
        "Expand", x, [draft.one_of(2, 3), *(draft.one_of(1, 4) if set(dim) == {1} else 1 for dim in x.dims)]
    )


def pick_indexable(draft: Draft) -> tuple[Value, int]:
    x = draft.pick(lambda value: not value.is_ever_empty)
    return x, draft.axis(x)


def gather(draft: Draft) -> Value:
    x, axis = pick_indexable(draft)
    size = min(x.dims[axis])
    if draft.chance(0.4):
        progression = range(draft.random.randrange(-size, size), size, draft.one_of(1, 2, 3))[: draft.one_of(1, 3, 9)]
        return draft.op("Gather", x, progression[:: draft.one_of(1, -1)], axis=axis)
    dims = [draft.dim(5) for _ in range(draft.one_of(0, 1, 2))]
    arrays = [draft.indices(shape, size) for shape in draft.shapes(dims)]
    if all(map(is_static, dims)) and draft.chance(0.5):
        return draft.op("Gather", x, draft.constant(arrays[0], draft.one_of("int32", "int64")), axis=axis)
    return draft.op("Gather", x, draft.input_of(arrays), axis=axis)


def gather_elements(draft: Draft) -> Value:
    x, axis = pick_indexable(draft)
    dims = x.dims
    dims[axis] = draft.dim(5)
    indices = draft.input_of([draft.indices(shape, min(x.dims[axis])) for shape in draft.shapes(dims)])
    return draft.op("GatherElements", x, indices, axis=axis)


def scatter(draft: Draft) -> Value:
    x = draft.pick(lambda value: is_real(value) and value.rank and not value.is_ever_empty)
    size = min(x.dims[0])
    rows = draft.random.sample(range(size), min(size, 3))
    updates = draft.operand(draft.fixed(len(rows)) + x.dims[1:], x.dtype)
    indices = draft.constant(np.array(rows)[:, None])
    return draft.op("ScatterND", x, indices, updates, reduction=draft.one_of("none", "add", "max"))


def resize(draft: Draft) -> Value:
    x = draft.pick(lambda value: is_real(value) and value.rank == 4 and not value.is_ever_empty)
    scales = draft.constant([1, 1, 2, draft.one_of(1, 2)], "float32")
    return draft.op("Resize", x, None, scales, mode=draft.one_of("nearest", "linear"))


def triangle(draft: Draft) -> Value:
    x = draft.pick(lambda value: value.rank > 1)
    return draft.op("Trilu", x, draft.constant(draft.one_of(-1, 0, 1)), upper=draft.one_of(0, 1))


def positions(draft: Draft) -> Value:
    """Adds numbers that depend on a size alone."""
    x = draft.pick(lambda value: is_real(value) and value.rank)
    length = draft.op("Gather", draft.op("Shape", x), draft.constant(-1))
    steps = draft.cast(draft.op("Range", draft.constant(0), length, draft.constant(1)), x.dtype)
    return draft.op("Add", x, draft.op("Div", steps, draft.cast(length, x.dtype)))


def ranking(draft: Draft) -> Value:
    x = draft.pick(lambda value: is_exact_real(value) and not value.is_ever_empty)
    axis = draft.axis(x)
    require(x.largest_size <= 20_000)
    if draft.chance(0.5):
        return draft.op(draft.one_of("ArgMax", "ArgMin"), x, axis=axis, keepdims=draft.one_of(0, 1))
    count = draft.random.randint(1, min(x.dims[axis]))
    values, places = draft.op_with_outputs(2, "TopK", x, [count], axis=axis, largest=draft.one_of(0, 1))
    draft.keep(places)
    return values


MOTIFS = {
    transpose: 6,
    merge_axes: 3,
    split_axis: 3,
    reverse_shape: 1,
    unit_axes: 1,
    strided_slice: 4,
    split: 1,
    concat: 4,
    pad: 2,
    repeat: 1.5,
    gather: 2,
    gather_elements: 0.5,
    scatter: 0.5,
    resize: 1,
    triangle: 0.3,
    positions: 0.5,
    ranking: 0.7,
}
