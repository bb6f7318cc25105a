"""Matrix products and attention."""

import math

import numpy as np

from .draft import Draft, is_real, require
from .graph import Dim, Value
from .movement import sizes


def pick_rows(draft: Draft, least_rank: int) -> Value:
    def fresh() -> Value:
        batch = [draft.dim(3) for _ in range(draft.one_of(0, 1, 1, 2))]
        return draft.input([*batch, draft.dim(65), draft.one_of(draft.dim(130), *draft.fixed(32, 96, 300))])

    return draft.pick(lambda value: is_real(value) and value.rank >= least_rank and max(value.dims[-1]) <= 1000, fresh)


def weights(draft: Draft, x: Value, dims: list[Dim], constant: float = 0.75) -> Value:
    """Scaled so that the product with x's rows is as large as x."""
    return draft.operand(dims, x.dtype, scale=1 / math.sqrt(max(*x.dims[-1], 1)), constant=constant)


def project(draft: Draft, x: Value, columns: Dim) -> Value:
    if draft.chance(0.2):
        right = draft.op("Transpose", weights(draft, x, [columns, x.dims[-1]]))
    else:
        right = weights(draft, x, [x.dims[-1], columns])
    result = draft.op("MatMul", x, right)
    return draft.op("Add", result, draft.operand([columns], x.dtype, constant=0.9)) if draft.chance(0.6) else result


def linear(draft: Draft) -> Value:
    x = pick_rows(draft, 1)
    for _ in range(draft.one_of(0, 0, 0, 1, 2)):
        draft.keep(project(draft, x, draft.dim(65)))
    return project(draft, x, draft.one_of(draft.dim(130), *draft.fixed(draft.random.randint(1, 200))))


def batched_product(draft: Draft) -> Value:
    x = pick_rows(draft, 2)
    batch = [draft.one_of(dim, dim, *draft.fixed(1)) for dim in x.dims[:-2]] or [draft.dim(3)]
    if draft.chance(0.1):
        return draft.op("MatMul", x, weights(draft, x, [x.dims[-1]]))
    if draft.chance(0.25):
        return draft.op("MatMul", weights(draft, x, [*batch, draft.dim(33), x.dims[-1]]), swap_last_axes(draft, x))
    return draft.op("MatMul", x, weights(draft, x, [*batch, x.dims[-1], draft.dim(65)], constant=0.3))


def swap_last_axes(draft: Draft, x: Value) -> Value:
    return draft.op("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])


def gram_matrix(draft: Draft) -> Value:
    x = pick_rows(draft, 2)
    require(max(x.dims[-2]) <= 130)
    return draft.op("MatMul", x, swap_last_axes(draft, x))


def gemm(draft: Draft) -> Value:
    x = draft.op("Flatten", pick_rows(draft, 2), axis=-1)
    columns, flips = draft.dim(100), draft.one_of(0, 1)
    right = weights(draft, x, [columns, x.dims[-1]] if flips else [x.dims[-1], columns])
    bias = draft.operand(draft.one_of([columns], [x.dims[0], columns], []), x.dtype)
    return draft.op("Gemm", x, right, bias, transB=flips, alpha=draft.one_of(1.0, 0.5), beta=draft.one_of(1.0, 2.0))


def integer_product(draft: Draft) -> Value:
    depth = draft.dim(65)
    a = draft.input([draft.dim(17), depth], draft.one_of("uint8", "int8"))
    return draft.op("MatMulInteger", a, draft.operand([depth, draft.dim(33)], "int8"))


def masked(draft: Draft, scores: Value) -> Value:
    """The first key always stays visible, since the softmax of a fully masked row is all rounding."""
    dims = [draft.one_of(dim, *draft.fixed(1)) for dim in scores.dims[:-1]] + scores.dims[-1:]
    visible = [draft.elements(shape, "bool") for shape in draft.shapes(dims)]
    for array in visible:
        array[..., 0] = True
    lowest = draft.one_of(-np.inf, np.finfo("float32").min, -1e4)
    if draft.chance(0.5):
        return draft.op("Where", draft.input_of(visible), scores, draft.like(scores, lowest))
    return draft.op(
        "Add", scores, draft.input_of([np.where(array, 0, lowest).astype(scores.dtype) for array in visible])
    )


def attend(draft: Draft, queries: Value, keys: Value, values: Value) -> Value:
    scores = draft.op("MatMul", queries, swap_last_axes(draft, keys))
    root = math.sqrt(max(queries.dims[-1])) * 2
    divides = draft.chance(0.5)
    scores = draft.op("Div" if divides else "Mul", scores, draft.like(scores, root if divides else 1 / root))
    if draft.chance(0.2):
        scores = draft.op("Add", scores, draft.operand(scores.dims[-2:], scores.dtype))
    if draft.chance(0.1):
        weighting = draft.op(draft.one_of("Softmax", "LogSoftmax"), scores, axis=-2)
    else:
        weighting = draft.op("Softmax", masked(draft, scores) if draft.chance(0.6) else scores, axis=-1)
    if draft.chance(0.3):
        weighting = draft.op("Where", draft.op("IsNaN", weighting), draft.like(weighting, 0), weighting)
    return draft.op("MatMul", weighting, values)


def attention(draft: Draft) -> Value:
    batch = [draft.dim(3) for _ in range(draft.one_of(0, 1, 2, 2))]
    shared = [draft.one_of(dim, dim, dim, *draft.fixed(1)) for dim in batch]
    keys, depth, width = draft.dim(130), *draft.fixed(draft.one_of(5, 16, 32, 64), draft.one_of(7, 16, 64))
    return attend(
        draft,
        draft.input([*batch, draft.dim(65), depth]),
        draft.operand([*shared, keys, depth], "float32", constant=0.1),
        draft.operand([*shared, keys, width], "float32", constant=0.1),
    )


def self_attention(draft: Draft) -> Value:
    x = draft.pick(
        lambda value: is_real(value) and value.rank == 3 and not value.is_ever_empty and max(value.dims[1]) <= 130,
        lambda: draft.input([draft.dim(3), draft.dim(65), *draft.fixed(draft.one_of(24, 64))]),
    )
    heads, depth = draft.one_of(1, 2, 3), draft.one_of(8, 13, 16, 32)

    def split_heads() -> Value:
        shape = draft.op("Concat", sizes(draft, x, 0, 2), [heads, depth], axis=0)
        rows = draft.op("Reshape", project(draft, x, *draft.fixed(heads * depth)), shape)
        return draft.op("Transpose", rows, perm=[0, 2, 1, 3])

    mixed = attend(draft, split_heads(), split_heads(), split_heads())
    return draft.op("Reshape", draft.op("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, -1])


MOTIFS = {
    linear: 6,
    batched_product: 3,
    gram_matrix: 0.5,
    gemm: 1,
    integer_product: 0.3,
    attention: 1.5,
    self_attention: 1.5,
}
