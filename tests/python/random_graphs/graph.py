"""A graph together with the elements of every value, for each of several runs."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

OPSET = 19

Array = NDArray[Any]
# The size of an axis in each run.
Dim = tuple[int, ...]


def is_static(dim: Dim) -> bool:
    return len(set(dim)) == 1


@dataclass(eq=False)
class Value:
    name: str
    arrays: list[Array]
    varies: bool  # Whether it depends on an input's elements.
    exact: bool = True  # Whether every engine must give the same bits.
    free_axes: frozenset[int] = frozenset()  # Axes that an input leaves undeclared even if all runs agree on them.

    @property
    def dims(self) -> list[Dim]:
        return list(zip(*(array.shape for array in self.arrays), strict=True))

    @property
    def rank(self) -> int:
        return self.arrays[0].ndim

    @property
    def dtype(self) -> str:
        return self.arrays[0].dtype.name

    @property
    def largest_size(self) -> int:
        return max(array.size for array in self.arrays)

    @property
    def is_ever_empty(self) -> bool:
        return any(array.size == 0 for array in self.arrays)

    @property
    def is_same_in_every_run(self) -> bool:
        return all(np.array_equal(array, self.arrays[0]) for array in self.arrays)


@dataclass(eq=False)
class Node:
    op: str
    inputs: list[Value | None]
    outputs: list[str]
    attributes: dict[str, Any]

    def to_onnx(self) -> onnx.NodeProto:
        names = [value.name if value else "" for value in self.inputs]
        return helper.make_node(self.op, names, self.outputs, **self.attributes)


def make_model(
    nodes: Iterable[Node], inputs: Iterable[onnx.ValueInfoProto], constants: dict[str, Array], outputs: Iterable[str]
) -> onnx.ModelProto:
    graph = helper.make_graph(
        [node.to_onnx() for node in nodes],
        "random",
        list(inputs),
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=9)


@dataclass
class Graph:
    """An operand that no node produces is an input if it varies, and a constant if not."""

    nodes: list[Node] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    runs: list[int] = field(default_factory=list)  # Which of each value's arrays to feed, in order.

    def values(self) -> list[Value]:
        operands = (value for node in self.nodes for value in node.inputs if value)
        return list(dict.fromkeys([*operands, *self.outputs]))

    def sources(self) -> list[Value]:
        produced = {name for node in self.nodes for name in node.outputs}
        return [value for value in self.values() if value.name not in produced]

    def feed(self, run: int) -> dict[str, Array]:
        return {value.name: value.arrays[run] for value in self.sources() if value.varies}

    def pruned(self) -> "Graph":
        needed = {value.name for value in self.outputs}
        kept = []
        for node in reversed(self.nodes):
            if needed.intersection(node.outputs):
                kept.append(node)
                needed.update(value.name for value in node.inputs if value)
        return Graph(kept[::-1], self.outputs, self.runs)

    def to_onnx(self) -> onnx.ModelProto:
        sources = self.sources()
        return make_model(
            self.nodes,
            [_declare(value) for value in sources if value.varies],
            {value.name: value.arrays[0] for value in sources if not value.varies},
            [value.name for value in self.outputs],
        )

    def __str__(self) -> str:
        lines = [self._describe_source(value) for value in self.sources()]
        for node in self.nodes:
            arguments = [value.name if value else "_" for value in node.inputs]
            arguments += [f"{name}={attribute}" for name, attribute in node.attributes.items()]
            lines.append(f"{', '.join(node.outputs)} = {node.op}({', '.join(arguments)})")
        return "\n".join([*lines, f"return {', '.join(value.name for value in self.outputs)}"])

    def _describe_source(self, value: Value) -> str:
        if value.varies:
            shapes = " then ".join(str(list(value.arrays[run].shape)) for run in self.runs)
            return f"{value.name} = input {value.dtype}{_declared_shape(value)}, fed {shapes}"
        array = value.arrays[0]
        return f"{value.name} = constant {value.dtype}{list(array.shape)} {array.tolist() if array.size <= 8 else ''}"


def _declared_shape(value: Value) -> list[int | str]:
    return [dim[0] if is_static(dim) and axis not in value.free_axes else "n" for axis, dim in enumerate(value.dims)]


def _declare(value: Value) -> onnx.ValueInfoProto:
    element_type = helper.np_dtype_to_tensor_dtype(value.arrays[0].dtype)
    return helper.make_tensor_value_info(value.name, element_type, _declared_shape(value))
