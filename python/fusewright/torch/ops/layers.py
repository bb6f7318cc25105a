"""Matrix products and the layer norm."""

from collections.abc import Sequence

from ..builder import Operand, Value
from ..sizes import Size
from .table import Call, translates, widened


@translates("mm", "bmm")
def matmul(_: Call, a: Value, b: Value) -> Value:
    return a @ b


@translates("addmm")
def addmm(_: Call, bias: Value, a: Value, b: Value, *, beta: Operand = 1, alpha: Operand = 1) -> Value:
    if alpha == 1 and beta == 1:
        return a.apply("Gemm", b, bias)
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
