"""Reductions, softmax and norms: as single ops, written out, and written out slightly wrong."""

from .draft import Draft, is_real
from .graph import Value, is_static

# Large enough that a row of nearly equal elements does not magnify their rounding errors.
EPSILON = 0.25


def pick_filled(draft: Draft, least_rank: int = 1) -> Value:
    return draft.pick(lambda value: is_real(value) and value.rank >= least_rank and not value.is_ever_empty)


def likely_last_axis(draft: Draft, x: Value) -> int:
    return -1 if draft.chance(0.7) else draft.axis(x)


def reduction(draft: Draft) -> Value:
    x = draft.pick(lambda value: is_real(value) and value.rank)
    axes = draft.random.sample(range(x.rank), draft.one_of(1, draft.random.randint(1, x.rank)))
    op = draft.one_of("ReduceSum", "ReduceMean", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2", "ReduceLogSumExp")
    if op == "ReduceSum" and x.largest_size > 1000:
        x = draft.op("Abs", x)  # A long sum that cancels would leave only its rounding error.
    return draft.op(op, x, axes, keepdims=draft.one_of(0, 1, 1))


def product(draft: Draft) -> Value:
    x = draft.pick()
    return draft.op("ReduceProd", draft.op("Tanh", x), [draft.axis(x)], keepdims=draft.one_of(0, 1))


def running_sum(draft: Draft) -> Value:
    x = draft.pick()
    options = {"exclusive": draft.one_of(0, 1), "reverse": draft.one_of(0, 1)}
    return draft.op("CumSum", draft.op("Abs", x), draft.constant(draft.axis(x)), **options)


def softmax(draft: Draft) -> Value:
    x = draft.pick(lambda value: is_real(value) and value.rank)
    return draft.op(draft.one_of("Softmax", "Softmax", "LogSoftmax"), x, axis=likely_last_axis(draft, x))


def written_out_softmax(draft: Draft) -> Value:
    x = pick_filled(draft)
    shifted = draft.op("Sub", x, draft.op("ReduceMax", x, [likely_last_axis(draft, x)])) if draft.chance(0.8) else x
    powers = draft.op("Exp", shifted)
    return draft.op("Div", powers, draft.op("ReduceSum", powers, [likely_last_axis(draft, x)]))


def layer_norm(draft: Draft) -> Value:
    x = pick_filled(draft)
    axis = likely_last_axis(draft, x)
    scale, bias = (draft.operand(x.dims[axis:], x.dtype, constant=0.9) for _ in range(2))
    return draft.op("LayerNormalization", x, scale, draft.one_of(bias, None), axis=axis, epsilon=EPSILON)


def written_out_norm(draft: Draft) -> Value:
    x = pick_filled(draft)
    if draft.chance(0.7):
        x = draft.op("Sub", x, draft.op("ReduceMean", x, [likely_last_axis(draft, x)]))
    squares = draft.op("Pow", x, draft.like(x, 2)) if draft.chance(0.5) else draft.op("Mul", x, x)
    variance = draft.op("ReduceMean", squares, [likely_last_axis(draft, x)])
    deviation = draft.op("Sqrt", draft.op("Add", variance, draft.like(x, EPSILON)))
    if draft.chance(0.5):
        return draft.op("Div", x, deviation)
    return draft.op("Mul", x, draft.op("Reciprocal", deviation))


def channel_norm(draft: Draft) -> Value:
    x = draft.pick(
        lambda value: is_real(value) and value.rank > 2 and not value.is_ever_empty and is_static(value.dims[1])
    )
    scale, bias, mean, deviation = (draft.elements([x.dims[1][0]], x.dtype, 0.5) for _ in range(4))
    if draft.chance(0.3):
        return draft.op("InstanceNormalization", x, draft.like(x, scale), draft.like(x, bias), epsilon=EPSILON)
    parameters = (draft.like(x, elements) for elements in (scale, bias, mean, deviation**2))
    return draft.op("BatchNormalization", x, *parameters, epsilon=EPSILON)


MOTIFS = {
    reduction: 5,
    product: 0.3,
    running_sum: 0.5,
    softmax: 2,
    written_out_softmax: 1,
    layer_norm: 2,
    written_out_norm: 2,
    channel_norm: 2,
}
