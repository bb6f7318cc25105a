"""A graph under construction, and the random choices that its motifs share.

Each node is evaluated as it is added, alone and on constants, so a motif sees real shapes and needs no shape rules.

Comparisons are well conditioned by construction. Floats that motifs reuse are finite and scaled to at most
`LARGEST`; motifs keep divisors and variances away from zero; and steps such as Floor or Less read exact values only.
"""

import math
import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import helper

import fusewright

from .graph import Array, Dim, Graph, Node, Value, is_static, make_model

LARGEST = 4.0
MOST_ELEMENTS = 150_000
MOST_AXES = 6

SIZES = (1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 13, 16, 17, 24, 31, 33, 48, 64, 65, 100, 130)

# Ops that never round.
EXACT_OPS = frozenset(
    {"Abs", "Cast", "Ceil", "Clip", "Concat", "Expand", "Flatten", "Floor", "Gather", "GatherElements", "GlobalMaxPool"}
    | {"Identity", "Max", "MaxPool", "Min", "Neg", "Pad", "ReduceMax", "ReduceMin", "Relu", "Reshape", "Round", "Sign"}
    | {"Slice", "Split", "Squeeze", "Tile", "TopK", "Transpose", "Trilu", "Unsqueeze", "Where"}
)


class Unsuitable(Exception):
    """The motif cannot go on with what it has drawn."""


def require(condition: object) -> None:
    if not condition:
        raise Unsuitable


def is_real(value: Value) -> bool:
    """Whether it is a float that is precise enough to compute on."""
    return value.dtype in ("float32", "float64")


class Draft:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self._numbers = np.random.default_rng(seed)
        self.run_count = 3 if self.chance(0.4) else 1
        self.graph = Graph(runs=list(range(self.run_count)))
        self.pool: list[Value] = []  # What later motifs may read.
        self._names = 0

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def one_of(self, *options: Any) -> Any:
        return self.random.choice(options)

    def axis(self, value: Value) -> int:
        """Counts from either end."""
        require(value.rank)
        return self.random.randrange(-value.rank, value.rank)

    def static_axis(self, value: Value) -> int:
        """An axis whose size is the same in every run, and not zero."""
        axes = [axis for axis, dim in enumerate(value.dims) if is_static(dim) and dim[0] > 0]
        require(axes)
        return self.random.choice(axes)

    def fixed(self, *sizes: int) -> list[Dim]:
        return [(size,) * self.run_count for size in sizes]

    def dim(self, largest: int, smallest: int = 1) -> Dim:
        """A size that may differ between runs."""
        sizes = [size for size in (0, *SIZES) if smallest <= size <= largest] or [smallest]
        if self.chance(0.5):
            return tuple(self.random.choices(sizes, k=self.run_count))
        return self.fixed(self.random.choice(sizes))[0]

    def random_dims(self, rank: int) -> list[Dim]:
        dims, room = [], 6000
        for _ in range(rank):
            dims.append(self.dim(room, smallest=0 if self.chance(0.2) else 1))
            room //= max(*dims[-1], 1)
        self.random.shuffle(dims)
        return dims

    def elements(self, shape: Sequence[int], dtype: str, scale: float = 1.0) -> Array:
        require(math.prod(shape) <= MOST_ELEMENTS)
        if dtype.startswith("float"):
            return np.asarray(self._numbers.uniform(-2 * scale, 2 * scale, shape), dtype)
        if dtype == "bool":
            return np.asarray(self._numbers.random(shape) < 0.6)
        return np.asarray(self._numbers.integers(-100, 100, shape)).astype(dtype)

    def indices(self, shape: Sequence[int], size: int) -> Array:
        return np.asarray(self._numbers.integers(-size, size, shape))

    def input_of(self, arrays: list[Array]) -> Value:
        free_axes = frozenset(axis for axis in range(arrays[0].ndim) if self.run_count > 1 and self.chance(0.15))
        return Value(self._new_name("x"), arrays, varies=True, free_axes=free_axes)

    def shapes(self, dims: Sequence[Dim]) -> list[list[int]]:
        return [[dim[run] for dim in dims] for run in range(self.run_count)]

    def input(self, dims: Sequence[Dim], dtype: str = "float32", scale: float = 1.0) -> Value:
        return self.input_of([self.elements(shape, dtype, scale) for shape in self.shapes(dims)])

    def constant(self, elements: Any, dtype: str = "int64") -> Value:
        return Value(self._new_name("c"), [np.asarray(elements, dtype)] * self.run_count, varies=False)

    def like(self, value: Value, elements: Any) -> Value:
        return self.constant(elements, value.dtype)

    def operand(self, dims: Sequence[Dim], dtype: str, scale: float = 1.0, constant: float = 0.5) -> Value:
        """A constant with the given probability, if the shape allows; else a value of the pool, or a new input."""
        if all(map(is_static, dims)) and self.chance(constant):
            return self.constant(self.elements(self.shapes(dims)[0], dtype, scale), dtype)
        known = [value for value in self.pool if value.dims == list(dims) and value.dtype == dtype]
        return (
            self.random.choice(known) if known and scale == 1 and self.chance(0.7) else self.input(dims, dtype, scale)
        )

    def partner(self, value: Value, dtype: str | None = None) -> Value:
        """Something that broadcasts with the value, either way."""
        dims = value.dims
        if self.chance(0.6):
            dims = [dim if self.chance(0.5) else self.fixed(1)[0] for dim in dims]
            dims = dims[self.random.randint(0, len(dims)) :] if self.chance(0.4) else dims
        if self.chance(0.1):
            dims = [self.dim(5) if max(dim) == min(dim) == 1 else dim for dim in [*self.fixed(1), *value.dims]]
        return self.operand(dims, dtype or value.dtype)

    def pick(self, suits: Callable[[Value], object] = is_real, otherwise: Callable[[], Value] | None = None) -> Value:
        """Mostly the latest value that suits, so that chains form; at times an older one, which is then shared."""
        candidates = [value for value in self.pool if suits(value)]
        if candidates and self.chance(0.93):
            return candidates[-1] if self.chance(0.75) else self.random.choice(candidates)
        value = otherwise() if otherwise else self._fresh_input()
        require(suits(value))
        self.pool.append(value)
        return value

    def pick_any(self) -> Value:
        return self.pick(lambda value: True)

    def cast(self, value: Value, dtype: str) -> Value:
        return self.op("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def op(self, op: str, /, *inputs: Value | Sequence[int] | None, **attributes: Any) -> Value:
        return self.op_with_outputs(1, op, *inputs, **attributes)[0]

    def op_with_outputs(
        self, count: int, op: str, /, *inputs: Value | Sequence[int] | None, **attributes: Any
    ) -> list[Value]:
        """Adds a node; a list of integers stands for an int64 constant."""
        operands = [self.constant(item) if isinstance(item, Sequence) else item for item in inputs]
        node = Node(op, operands, [self._new_name("v") for _ in range(count)], attributes)
        given = [value for value in operands if value]
        results = [self._evaluate(node, given, run) for run in range(self.run_count)]
        varies = op != "Shape" and any(value.varies for value in given)
        keeps_bits = op in EXACT_OPS and all(value.exact for value in given)
        outputs = []
        for name, *arrays in zip(node.outputs, *results, strict=True):
            outputs.append(Value(name, arrays, varies, exact=keeps_bits or arrays[0].dtype.kind != "f"))
            require(outputs[-1].largest_size <= MOST_ELEMENTS and outputs[-1].rank <= MOST_AXES)
        self.graph.nodes.append(node)
        if self.chance(0.04):
            self.graph.outputs.append(outputs[0])
        return outputs

    def keep(self, value: Value) -> None:
        """Offers a motif's result to later motifs if it is fit to compute on, and else makes it an output."""
        largest = float(np.max([np.abs(array.astype("float64")).max(initial=0) for array in value.arrays]))
        if not math.isfinite(largest) or (value.dtype == "float16" and not value.exact):
            self.graph.outputs.append(value)
        elif is_real(value) and largest > LARGEST:
            self.pool.append(self.op("Mul", value, self.like(value, LARGEST / 2 / largest)))
        else:
            self.pool.append(value)

    def _fresh_input(self) -> Value:
        return self.input(self.random_dims(self.one_of(0, 1, 2, 2, 3, 3, 3, 4, 4, 5)), self.real_type())

    def real_type(self) -> str:
        return "float64" if self.chance(0.07) else "float32"

    def _new_name(self, prefix: str) -> str:
        self._names += 1
        return f"{prefix}{self._names}"

    @staticmethod
    def _evaluate(node: Node, operands: list[Value], run: int) -> list[Array]:
        model = make_model([node], [], {value.name: value.arrays[run] for value in operands}, node.outputs)
        return fusewright.compile(model.SerializeToString(), engines=["reference"], threads=1).run({})
