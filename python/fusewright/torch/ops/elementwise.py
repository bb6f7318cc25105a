import math
from collections.abc import Callable
from typing import Any

import torch
from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND, elementwise_dtypes

from ..builder import Operand, Value
from ..layouts import is_dense
from .table import Call, Unsupported, translates, widened, working_type


def _direct(op: str, **attributes: Any) -> Callable[..., Value]:
    return lambda call, *operands: call.builder.op(op, *map(call.promoted, operands), **attributes)


def _rounding(op: str) -> Callable[..., Value]:
    return lambda _, x: widened(x).apply(op) if x.dtype.is_floating_point else x


def _logical(op: str) -> Callable[..., Value]:
    return lambda call, *operands: call.builder.op(op, *(call.builder.value(x, torch.bool) for x in operands))


def _bitwise(op: str) -> Callable[..., Value]:
    def translation(call: Call, *operands: Operand) -> Value:
        dtype = call.result.dtype
        name = op if dtype == torch.bool else f"Bitwise{op}"
        return call.builder.op(name, *(call.builder.value(x, dtype) for x in operands))

    return translation


def _comparison(op: str, negated: bool = False) -> Callable[..., Value]:
    def translation(call: Call, *operands: Operand) -> Value:
        kind = ELEMENTWISE_TYPE_PROMOTION_KIND.DEFAULT
        _, common = elementwise_dtypes(call.traced(0), call.traced(1), type_promotion_kind=kind)
        result = call.builder.op(op, *(widened(call.builder.value(x, common)) for x in operands))
        return ~result if negated else result

    return translation


for _name in (
    *("abs", "acos", "acosh", "asin", "asinh", "atan", "atanh", "cos", "cosh", "erf", "exp", "log", "neg"),
    *("reciprocal", "relu", "sigmoid", "sin", "sinh", "sqrt", "tan", "tanh"),
):
    translates(_name)(_direct(_name.capitalize()))
translates("silu")(_direct("Swish"))
translates("maximum")(_direct("Max"))
translates("minimum")(_direct("Min"))
translates("mul.Tensor", "mul.Scalar")(_direct("Mul"))
translates("remainder.Tensor", "remainder.Scalar", "remainder.Scalar_Tensor")(_direct("Mod"))
translates("fmod.Tensor", "fmod.Scalar")(_direct("Mod", fmod=1))
translates("expm1")(_direct("Expm1"))
translates("log1p")(_direct("Log1p"))
for _name in ("ceil", "floor", "round"):
    translates(_name)(_rounding(_name.capitalize()))
for _name in ("and", "or", "xor", "not"):
    translates(f"logical_{_name}")(_logical(_name.capitalize()))
    _overloads = [""] if _name == "not" else [".Tensor", ".Scalar"]
    translates(*(f"bitwise_{_name}{overload}" for overload in _overloads))(_bitwise(_name.capitalize()))
for _name, _op in {"eq": "Equal", "lt": "Less", "le": "LessOrEqual", "gt": "Greater", "ge": "GreaterOrEqual"}.items():
    translates(f"{_name}.Tensor", f"{_name}.Scalar")(_comparison(_op))
translates("ne.Tensor", "ne.Scalar")(_comparison("Equal", negated=True))


@translates("_to_copy", "clone", "lift_fresh_copy", "prims.convert_element_type")
def convert(call: Call, x: Value, _dtype: torch.dtype | None = None) -> Value:
    # A float that is too large for a short integer wraps in PyTorch, where our cast would saturate.
    is_short_integer = call.result.dtype in (torch.uint8, torch.int8, torch.int16)
    return x.to(torch.int32) if x.dtype.is_floating_point and is_short_integer else x


@translates("copy")
def copy(call: Call, _destination: Value, source: Operand, _non_blocking: bool = False) -> Value:
    return (convert(call, source) if isinstance(source, Value) else call.promoted(source)).expand(call.shape)


@translates("prims.copy_strided")
def copy_strided(call: Call, x: Value, _strides: object) -> Value:
    if not is_dense(call.result):
        raise Unsupported("its result has gaps or overlaps")
    return x


@translates("add.Tensor", "add.Scalar")
def add(call: Call, a: Operand, b: Operand, alpha: Operand = 1) -> Value:
    return call.promoted(a) + call.promoted(b).scaled(alpha)


@translates("sub.Tensor", "sub.Scalar")
def sub(call: Call, a: Operand, b: Operand, alpha: Operand = 1) -> Value:
    return call.promoted(a) - call.promoted(b).scaled(alpha)


@translates("prims.fma")
def multiply_add(call: Call, a: Operand, b: Operand, c: Operand) -> Value:
    return call.promoted(a) * call.promoted(b) + call.promoted(c)


@translates("div.Tensor", "div.Scalar", "div.Tensor_mode", "div.Scalar_mode", "true_divide.Tensor")
def div(call: Call, dividend: Operand, divisor: Operand, rounding_mode: str | None = None) -> Value:
    a, b = call.promoted(dividend), call.promoted(divisor)
    if rounding_mode != "floor":
        return trunc(call, a / b) if rounding_mode == "trunc" else a / b
    # Flooring a / b would be wrong where that rounds up to a whole number.
    rest = a.apply("Mod", b, fmod=1)
    quotient = (a - rest) / b
    floored = (~rest.equals(0) & (rest < 0).apply("Xor", b < 0)).where(quotient - 1, quotient)
    return b.equals(0).where(a / b, floored.apply("Round")) if a.dtype.is_floating_point else floored


@translates("pow.Tensor_Scalar", "pow.Tensor_Tensor", "pow.Scalar")
def power(call: Call, base: Operand, exponent: Operand) -> Value:
    x = call.promoted(base)
    if x.dtype.is_floating_point and exponent in (0.5, -0.5, -1, -2):
        positive = x.apply("Sqrt") if abs(exponent) == 0.5 else x if exponent == -1 else x * x
        return positive if exponent > 0 else positive.apply("Reciprocal")
    if not x.dtype.is_floating_point and x.dtype != torch.int64:
        x = x.to(torch.int64)
    return x.apply("Pow", call.builder.value(exponent, x.dtype))


@translates("rsqrt")
def rsqrt(call: Call, x: Value) -> Value:
    return power(call, x, -0.5)


@translates("exp2")
def exp2(call: Call, x: Value) -> Value:
    return power(call, 2, x)


@translates("log2")
def log2(call: Call, x: Value) -> Value:
    """In float64, so that a power of two gives a whole number, as one that is floored next must."""
    if call.result.dtype == torch.float64:
        raise Unsupported("it would not be exact for powers of its base in float64")
    return x.to(torch.float64).apply("Log") / math.log(2)


@translates("log10")
def log10(call: Call, x: Value) -> Value:
    return log2(call, x) * math.log10(2)


@translates("trunc")
def trunc(_: Call, x: Value) -> Value:
    x = widened(x)
    return (x < 0).where(x.apply("Ceil"), x.apply("Floor")) if x.dtype.is_floating_point else x


@translates("sign")
def sign(_: Call, x: Value) -> Value:
    dtype = working_type(x.dtype)
    return (x.to(dtype) > 0).to(dtype) - (x.to(dtype) < 0).to(dtype)


@translates("isnan")
def isnan(_: Call, x: Value) -> Value:
    return ~x.equals(x)


@translates("isinf")
def isinf(_: Call, x: Value) -> Value:
    return (x if x.dtype.is_floating_point else x.to(torch.float32)).apply("IsInf")


@translates("where.self")
def where(call: Call, condition: Value, a: Operand, b: Operand) -> Value:
    dtype = call.result.dtype
    return condition.to(torch.bool).where(call.builder.value(a, dtype), call.builder.value(b, dtype))


@translates("clamp", "clamp.Tensor")
def clamp(call: Call, x: Value, low: Operand = None, high: Operand = None) -> Value:
    x = call.promoted(x)
    x = x if low is None else x.apply("Max", call.promoted(low))
    return x if high is None else x.apply("Min", call.promoted(high))


@translates("hardtanh")
def hardtanh(call: Call, x: Value, low: Operand = -1, high: Operand = 1) -> Value:
    return clamp(call, x, low, high)


@translates("leaky_relu")
def leaky_relu(_: Call, x: Value, slope: Operand = 0.01) -> Value:
    x = widened(x)
    return (x > 0).where(x, x * slope)


@translates("elu")
def elu(_: Call, x: Value, alpha: Operand = 1, scale: Operand = 1, input_scale: Operand = 1) -> Value:
    x = widened(x)
    return (x > 0).where(x, x.scaled(input_scale).apply("Expm1").scaled(alpha)).scaled(scale)


@translates("gelu")
def gelu(_: Call, x: Value, approximate: str = "none") -> Value:
    return x.apply("Gelu", approximate=approximate)
