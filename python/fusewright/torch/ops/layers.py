"""Matrix products and norms."""

from collections.abc import Sequence

from ..builder import Operand, Value
from ..sizes import Size, shape_of
from .table import Call, translates, widened


@translates("bmm")
def bmm(_: Call, a: Value, b: Value) -> Value:
    return a @ b


@translates("mm")
def mm(_: Call, a: Value, b: Value, bias: Value | None = None) -> Value:
    """A layer names its weights themselves, by which calibration and other engines know it for one."""
    biases = [] if bias is None else [bias]
    return a.apply("Gemm", b.transposed_weights or b, *biases, transB=int(b.transposed_weights is not None))


@translates("addmm")
def addmm(call: Call, bias: Value, a: Value, b: Value, *, beta: Operand = 1, alpha: Operand = 1) -> Value:
    if alpha == 1 and beta == 1:
        return mm(call, a, b, bias)
    product = (widened(a) @ widened(b)).scaled(alpha)
    return product if beta == 0 else product + widened(bias).scaled(beta)


@translates("native_layer_norm")
def layer_norm(
    call: Call, x: Value, shape: Sequence[Size], weight: Value | None, bias: Value | None, epsilon: Size
) -> list[Value]:
    axes, wide = range(x.rank - len(shape), x.rank), widened(x)
    mean = wide.reduce("Mean", axes)
    deviation = wide - mean
    inverse = ((deviation * deviation).reduce("Mean", axes) + epsilon).apply("Sqrt").apply("Reciprocal")
    y = deviation * inverse
    y = y if weight is None else y * call.promoted(weight)
    return [y if bias is None else y + call.promoted(bias), mean, inverse]


@translates("_native_batch_norm_legit_no_training")
def fixed_batch_norm(
    call: Call,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    mean: Value,
    variance: Value,
    _momentum: Size,
    epsilon: Size,
) -> list[Value]:
    inverse = (call.promoted(variance) + epsilon).apply("Sqrt").apply("Reciprocal")
    scale = inverse if weight is None else inverse * call.promoted(weight)
    shift = call.promoted(0 if bias is None else bias) - call.promoted(mean) * scale
    if x.with_affine is not None and call.builder.are_constant(weight, bias, mean, variance):
        y = x.with_affine(scale, shift)
    else:
        per_channel = [x.shape[1], *[1] * (x.rank - 2)]
        y = widened(x) * scale.reshape(per_channel) + shift.reshape(per_channel)
    # The statistics that are saved for the gradient are empty on the CPU.
    saved = shape_of(call.node.meta["val"][1])[0]
    return [y, mean.slice(0, 0, saved), inverse.slice(0, 0, saved)]
