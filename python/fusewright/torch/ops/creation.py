import torch

from ..builder import Operand, Value
from ..layouts import is_dense
from ..sizes import Size
from .table import Call, Unsupported, static, translates, widened


@translates("scalar_tensor", "prims.scalar_tensor")
def filled(call: Call, value: Operand) -> Value:
    return call.builder.value(value, call.result.dtype).expand(call.shape)


@translates("full", "full_like")
def full(call: Call, _shape: object, value: Operand) -> Value:
    return filled(call, value)


@translates("empty.memory_format", "empty_permuted", "empty_strided", "new_empty_strided", "_efficientzerotensor")
def zeros(call: Call, *_geometry: object) -> Value:
    if not is_dense(call.result):
        raise Unsupported("its result has gaps or overlaps")
    return filled(call, 0)


@translates("arange.start_step")
def arange(call: Call, start: Size, _end: Size, step: Size = 1) -> Value:
    dtype = torch.float64 if call.result.dtype.is_floating_point else torch.int64
    return call.builder.iota(call.shape[0]).to(dtype).scaled(step).apply("Add", start)


@translates("prims.iota")
def iota(call: Call, length: Size, *, start: Size, step: Size) -> Value:
    return call.builder.iota(length).scaled(step).apply("Add", start)


@translates("rand", "rand_like")
def rand(call: Call, _shape: object) -> Value:
    return call.builder.random("Uniform", call.result.dtype, call.shape)


@translates("randn", "randn_like")
def randn(call: Call, _shape: object) -> Value:
    return call.builder.random("Normal", call.result.dtype, call.shape)


@translates("bernoulli.p")
def bernoulli(call: Call, _shape: Value, chance: Size = 0.5) -> Value:
    (chance,) = static([chance], "probability")
    if not 0 <= chance <= 1:
        raise Unsupported("its probability is out of range")
    return call.builder.random("Uniform", torch.float32, call.shape) < float(chance)


@translates("native_dropout")
def dropout(call: Call, x: Value, chance: Size, train: bool | None) -> list[Value]:
    if train is False:
        return [x, call.builder.value(True, torch.bool).expand(x.shape)]
    (chance,) = static([chance], "probability")
    kept = ~(call.builder.random("Uniform", torch.float32, x.shape) < chance)
    return [widened(x) * kept.to(widened(x).dtype) * (0 if chance == 1 else 1 / (1 - chance)), kept]
