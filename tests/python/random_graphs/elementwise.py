"""Motifs that work element by element, among them each algebraic rewrite and its near misses."""

import math

import numpy as np

from .draft import Draft, is_real
from .graph import Value

INTEGER_TYPES = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")


def is_exact_real(value: Value) -> bool:
    return is_real(value) and value.exact


def positive(draft: Draft, x: Value) -> Value:
    return draft.op("Add", draft.op("Abs", x), draft.like(x, 0.5))


def unary(draft: Draft) -> Value:
    common = ("Relu", "Relu", "Neg", "Abs", "Sigmoid", "Tanh", "Erf", "Exp", "HardSwish", "LeakyRelu", "Identity")
    rare = ("Sin", "Cos", "Atan", "Asinh", "Sinh", "Softplus", "Softsign", "Elu", "HardSigmoid", "Mish")
    return draft.op(draft.one_of(*(common if draft.chance(0.75) else rare)), draft.pick())


def unary_of_positive(draft: Draft) -> Value:
    return draft.op(draft.one_of("Sqrt", "Log", "Reciprocal"), positive(draft, draft.pick()))


def binary(draft: Draft) -> Value:
    x = draft.pick()
    operands = [x, draft.partner(x)]
    draft.random.shuffle(operands)
    op = draft.one_of("Add", "Add", "Add", "Sub", "Mul", "Mul", "Div", "Min", "Max")
    return draft.op(op, operands[0], positive(draft, operands[1]) if op == "Div" else operands[1])


def scale(draft: Draft) -> Value:
    x = draft.pick()
    return draft.op(draft.one_of("Mul", "Div"), x, draft.like(x, draft.one_of(1, -1, 2, 0.25, 3, 1.0001)))


def power(draft: Draft) -> Value:
    x = draft.pick()
    if draft.chance(0.15):
        return draft.op("Pow", draft.like(x, 2), x)
    exponent = draft.one_of(0, 1, 2, 2, 3, 4, 0.5, -0.5, -1, 2.5)
    return draft.op("Pow", x if exponent in range(5) else positive(draft, x), draft.like(x, exponent))


def gated_activation(draft: Draft) -> Value:
    x = draft.pick()
    gate = draft.op(draft.one_of("Erf", "Tanh", "Sigmoid"), draft.op("Div", x, draft.like(x, math.sqrt(2))))
    return draft.op("Mul", x, draft.op("Add", gate, draft.like(x, 1)) if draft.chance(0.5) else gate)


def clip(draft: Draft) -> Value:
    x = draft.pick()
    return draft.op("Clip", x, draft.like(x, draft.one_of(0, -0.5)), draft.one_of(None, draft.like(x, 1.25)))


def select(draft: Draft) -> Value:
    x = draft.pick_any()
    condition = draft.partner(x, "bool")
    if x.exact and x.dtype != "bool" and draft.chance(0.7):
        comparison = draft.one_of("Less", "LessOrEqual", "Greater", "Equal")
        condition = draft.op(comparison, x, draft.like(x, draft.one_of(0, 1)))
    if draft.chance(0.3):
        condition = draft.op(draft.one_of("And", "Or", "Xor"), draft.op("Not", condition), draft.input([], "bool"))
    other = draft.operand(draft.one_of([], x.dims), x.dtype)
    return draft.op("Where", condition, *draft.one_of((x, other), (other, x)))


def rounding(draft: Draft) -> Value:
    return draft.op(draft.one_of("Floor", "Ceil", "Round", "Sign"), draft.pick(is_exact_real))


def conversion(draft: Draft) -> Value:
    x = draft.pick_any()
    if not x.exact or (not is_real(x) and draft.chance(0.6)):
        return draft.cast(x, draft.one_of("float32", "float32", "float64"))
    return draft.cast(x, draft.one_of("bool", "float16", "float16", "float32", "float64", *INTEGER_TYPES))


def integer_arithmetic(draft: Draft) -> Value:
    x = draft.pick(
        lambda value: value.dtype in INTEGER_TYPES,
        lambda: draft.input(draft.random_dims(draft.one_of(1, 2, 3)), draft.one_of(*INTEGER_TYPES)),
    )
    if draft.chance(0.2):
        return draft.op(draft.one_of("ReduceSum", "ReduceMax", "ReduceMin"), x, [draft.axis(x)])
    if x.dtype.startswith("u") and draft.chance(0.2):
        return draft.op("BitShift", x, draft.partner(x), direction=draft.one_of("LEFT", "RIGHT"))
    op = draft.one_of("Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "BitwiseAnd", "BitwiseXor")
    return draft.op(op, x, draft.partner(x))


def half_arithmetic(draft: Draft) -> Value:
    """One rounding only, since engines may differ in where they round a chain."""
    x = draft.cast(draft.pick(is_exact_real), "float16")
    if draft.chance(0.3):
        return draft.op(draft.one_of("Tanh", "Exp"), x)
    return draft.op(draft.one_of("Add", "Mul"), x, draft.partner(x))


def special_values(draft: Draft) -> Value:
    """NaN and infinity must come through as they do in the reference."""
    specials = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0], "float32")
    arrays = [draft.elements(shape, "float32") for shape in draft.shapes([draft.dim(9), draft.dim(40)])]
    for array in arrays:
        for _ in range(3):
            array.flat[draft.random.randrange(array.size)] = draft.one_of(*specials)
    x = draft.input_of(arrays)
    if draft.chance(0.3):
        return draft.op(draft.one_of("ReduceMax", "ReduceMin", "ReduceSum"), x, [draft.axis(x)])
    if draft.chance(0.3):
        return draft.op(draft.one_of("Min", "Max", "Mul", "Pow"), x, draft.like(x, draft.one_of(0, 0.5, 1, 2, 3)))
    return draft.op(draft.one_of("Relu", "Exp", "Log", "Tanh", "Erf", "Sigmoid", "Sqrt", "Softmax", "IsNaN"), x)


MOTIFS = {
    unary: 6,
    unary_of_positive: 1,
    binary: 8,
    scale: 1,
    power: 1,
    gated_activation: 1,
    clip: 1,
    select: 2,
    rounding: 0.5,
    conversion: 2,
    integer_arithmetic: 1,
    half_arithmetic: 0.3,
    special_values: 0.4,
}
