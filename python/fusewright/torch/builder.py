"""Writes a graph in ONNX's vocabulary, with PyTorch's element types and sizes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray

from .. import _core
from .sizes import Size, is_real, is_static, parts_of, size_of

_OPSETS = {"": 24, "fusewright": 1}
_NAMES = ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64")
TYPE_NUMBERS = {getattr(torch, name): _core.onnx_type_numbers()[name] for name in _NAMES}
"""The element types that are compiled, with ONNX's numbers for them."""

_PREDICATES = {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "IsNaN", "IsInf"}
_INTEGERS_BY_WIDTH = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}

Operand: TypeAlias = Any
"""A `Value` or a `Size`."""


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in the graph. In arithmetic, a number beside it takes its type."""

    builder: "Builder"
    name: str
    dtype: torch.dtype
    known_shape: tuple[Size, ...] | None = None
    with_affine: "Callable[[Value, Value], Value] | None" = None
    """If a layer with constant weights made it: that layer with a scale and a shift for each channel folded in."""
    transposed_weights: "Value | None" = None
    """The constant matrix that it is the transpose of, if there is one."""

    @property
    def shape(self) -> tuple[Size, ...]:
        """Known for the operands of an ATen op, and for their casts."""
        assert self.known_shape is not None
        return self.known_shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    def to(self, dtype: torch.dtype) -> "Value":
        if dtype == self.dtype:
            return self
        return replace(self.builder.op("Cast", self, to=TYPE_NUMBERS[dtype]), dtype=dtype, known_shape=self.known_shape)

    def reshape(self, shape: Sequence[Size]) -> "Value":
        return self.builder.op("Reshape", self, self.builder.sizes(shape), allowzero=1)

    def expand(self, shape: Sequence[Size]) -> "Value":
        return self.builder.op("Expand", self, self.builder.sizes(shape))

    def permute(self, order: Sequence[int]) -> "Value":
        return self if list(order) == sorted(order) else self.builder.op("Transpose", self, perm=list(order))

    def unsqueeze(self, *axes: int) -> "Value":
        return self.builder.op("Unsqueeze", self, self.builder.sizes(axes))

    def slice(self, axis: int, start: Size, end: Size, step: int = 1) -> "Value":
        return self.builder.op("Slice", self, *(self.builder.sizes([size]) for size in (start, end, axis, step)))

    def reduce(self, kind: str, axes: Sequence[int], keep: bool = True) -> "Value":
        sizes = self.builder.sizes(axes)
        return self.builder.op(f"Reduce{kind}", self, sizes, keepdims=int(keep), noop_with_empty_axes=1)

    def apply(self, op: str, *others: Operand, **attributes: Any) -> "Value":
        return self.builder.op(op, self, *others, **attributes)

    def where(self, if_true: Operand, if_false: Operand) -> "Value":
        dtype = (if_true if isinstance(if_true, Value) else if_false).dtype
        choices = (self.builder.value(choice, dtype) for choice in (if_true, if_false))
        return replace(self.apply("Where", *choices), dtype=dtype)

    def equals(self, other: Operand) -> "Value":
        return self.apply("Equal", other)

    def __add__(self, other: Operand) -> "Value":
        return self.apply("Add", other)

    def scaled(self, factor: Operand) -> "Value":
        return self if isinstance(factor, int | float) and factor == 1 else self * factor

    def __sub__(self, other: Operand) -> "Value":
        return self.apply("Sub", other)

    def __mul__(self, other: Operand) -> "Value":
        return self.apply("Mul", other)

    def __truediv__(self, other: Operand) -> "Value":
        return self.apply("Div", other)

    def __matmul__(self, other: "Value") -> "Value":
        return self.apply("MatMul", other)

    def __lt__(self, other: Operand) -> "Value":
        return self.apply("Less", other)

    def __gt__(self, other: Operand) -> "Value":
        return self.apply("Greater", other)

    def __and__(self, other: "Value") -> "Value":
        return self.apply("And", other)

    def __invert__(self) -> "Value":
        return self.apply("Not")


class Builder:
    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.origin = "input"
        """What new values are named after."""
        self.draws = 0
        """How many elements of the input `SEEDS` have been used."""
        self._inputs: list[tuple[str, int, list[int | str]]] = []
        self._nodes: list[tuple[str, str, list[str], list[str], dict[str, Any]]] = []
        self._constants: dict[str, tuple[int, NDArray[Any]]] = {}
        self._sizes: dict[Size, Value] = {}

    SEEDS = "seeds"

    @property
    def input_names(self) -> list[str]:
        return [name for name, _, _ in self._inputs]

    def input(self, name: str, dtype: torch.dtype, shape: Sequence[Size]) -> Value:
        """Axes with the same formula get the same name, by which the compiler takes them for one symbol."""
        self._inputs.append((name, TYPE_NUMBERS[dtype], [size if is_static([size]) else str(size) for size in shape]))
        return Value(self, name, dtype, tuple(shape))

    def size_input(self, leaf: Size) -> None:
        """Takes one of `sizes.leaves` in the form in which `TorchCall` passes a number."""
        if is_real(leaf):
            self.input(str(leaf), torch.float64, [])
        else:
            self._inputs.append((str(leaf), TYPE_NUMBERS[torch.float32], [str(leaf), f"-{leaf}", 0]))

    def weight(self, name: str, tensor: torch.Tensor) -> Value:
        bits = tensor.detach().cpu().view(_INTEGERS_BY_WIDTH[tensor.element_size()]).numpy()
        self._constants[name] = (TYPE_NUMBERS[tensor.dtype], bits)
        return Value(self, name, tensor.dtype, tuple(tensor.shape))

    def are_constant(self, *values: Value | None) -> bool:
        return all(value is None or value.name in self._constants for value in values)

    def ops(self, count: int, op: str, *operands: Operand, **attributes: Any) -> list[Value]:
        """A node with `count` outputs, taken to be of the first operand's type. An op may start with a domain."""
        domain, _, op = op.rpartition(".")
        dtype = operands[0].dtype
        inputs = [
            "" if operand is None else (operand if isinstance(operand, Value) else self.value(operand, dtype)).name
            for operand in operands
        ]
        stem = f"{self.origin}.{len(self._nodes)}"
        outputs = [stem, *(f"{stem}.{index}" for index in range(1, count))]
        self._nodes.append((domain, op, inputs, outputs, attributes))
        return [Value(self, name, torch.bool if op in _PREDICATES else dtype) for name in outputs]

    def op(self, op: str, *operands: Operand, **attributes: Any) -> Value:
        return self.ops(1, op, *operands, **attributes)[0]

    def value(self, operand: Operand, dtype: torch.dtype) -> Value:
        if isinstance(operand, Value):
            return operand.to(dtype)
        size = size_of(operand)
        return self._constant(size, dtype) if is_static([size]) else self._size(size).to(dtype)

    def sizes(self, sizes: Sequence[Size]) -> Value:
        """An int64 vector."""
        sizes = list(map(size_of, sizes))
        if is_static(sizes):
            return self._constant(sizes, torch.int64)
        return self.op("Concat", *(self.value(size, torch.int64).unsqueeze(0) for size in sizes), axis=0)

    def iota(self, count: Size, start: Size = 0, dtype: torch.dtype = torch.int64) -> Value:
        return self.op("Range", self.value(start, dtype), start + count, 1)

    def random(self, distribution: str, dtype: torch.dtype, shape: Sequence[Size]) -> Value:
        """New "Uniform" or "Normal" numbers."""
        key = self.op("Gather", Value(self, self.SEEDS, torch.int64), self.draws)
        self.draws += 1
        return self.op(f"fusewright.Keyed{distribution}Like", self.value(0, dtype).expand(shape), key)

    def finish(self, name: str, outputs: Sequence[Value]) -> _core.Graph:
        self.origin = "output"
        names = [self.op("Identity", output).name for output in outputs]
        return _core.Graph(name, self._inputs, self._nodes, names, self._constants, _OPSETS)

    def _constant(self, numbers: Any, dtype: torch.dtype) -> Value:
        if dtype == torch.bfloat16:
            return self._constant(numbers, torch.float32).to(dtype)
        type_name = str(dtype).removeprefix("torch.")
        name = f"{type_name}({numbers!r})"
        with np.errstate(all="ignore"):
            self._constants[name] = (TYPE_NUMBERS[dtype], np.array(numbers).astype(type_name))
        return Value(self, name, dtype)

    def _size(self, size: Size) -> Value:
        if size not in self._sizes:
            self._sizes[size] = self._compute_size(size)
        return self._sizes[size]

    def _compute_size(self, size: Size) -> Value:
        if is_real(size):
            return Value(self, str(size), torch.float64)
        if (parts := parts_of(size)) is None:
            shape = self.op("Shape", Value(self, str(size), torch.int64))
            return shape.apply("Gather", 0) - shape.apply("Gather", 1)
        op, (first, *rest) = parts[0], [self.value(part, torch.int64) for part in parts[1]]
        if op == "FloorDiv":
            return (first - first.apply("Mod", rest[0])) / rest[0]
        return reduce(lambda total, part: total.apply(op, part), rest, first)
