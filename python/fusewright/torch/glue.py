"""The Python function that calls a graph's clusters and, between them, PyTorch."""

import operator
from collections.abc import Collection
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.graph import _BoxedCodeGen

from .layouts import laid_out
from .partition import Cluster, Partition
from .saved_images import traced_order
from .sizes import Size, as_function, is_static, size_of


def _stored(gradient: torch.Tensor) -> torch.Tensor:
    """Autograd may pass zeros that have no memory, or a tensor whose memory holds its negation."""
    return gradient.clone() if gradient._is_zerotensor() else gradient.resolve_neg()


class Glue:
    """Writes the function. Views and sizes appear in it only where PyTorch needs them."""

    def __init__(self, module: GraphModule, partition: Partition, is_backward: bool) -> None:
        self._module = module
        self._partition = partition
        self._graph = torch.fx.Graph()
        self._nodes = {node: self._graph.placeholder(node.name) for node in module.graph.find_nodes(op="placeholder")}
        self._unchecked = set(self._nodes) if is_backward else set()
        self._numbers: dict[Size, Node] = {}
        for node, given in self._nodes.items():
            if is_backward and node.name.startswith("tangents") and isinstance(node.meta.get("val"), torch.Tensor):
                self._nodes[node] = self._graph.call_function(_stored, (given,))

    def write(self, runners: dict[Cluster, Any], done_in_place: Collection[Node]) -> Any:
        skipped = set(done_in_place)
        for step in self._partition.steps:
            if isinstance(step, Cluster):
                arguments = [self._nodes[node] for node in step.inputs], list(map(self._number, step.numbers))
                outputs = self._graph.call_function(runners[step].run, arguments)
                for index, node in enumerate(step.outputs):
                    self._nodes[node] = self._graph.call_function(operator.getitem, (outputs, index))
            elif step in skipped:
                self._nodes[step] = self._nodes[step.args[0]]
            else:
                self._nodes[step] = self._graph.node_copy(step, self._for_pytorch)
        self._graph.output(torch.fx.map_arg(self._module.graph.output_node().args[0], self._for_pytorch))
        self._graph.set_codegen(_BoxedCodeGen())
        return GraphModule(self._module, self._graph).forward

    def _for_pytorch(self, node: Node) -> Any:
        if node in self._unchecked:
            self._unchecked.remove(node)
            if (order := traced_order(node)) is not None:
                self._nodes[node] = self._graph.call_function(laid_out, (self._nodes[node], order))
        if node not in self._nodes:
            is_view = node in self._partition.views
            self._nodes[node] = (
                self._graph.node_copy(node, self._for_pytorch) if is_view else self._number(size_of(node.meta["val"]))
            )
        return self._nodes[node]

    def _number(self, size: Size) -> Any:
        if is_static([size]):
            return size
        if size not in self._numbers:
            self._numbers[size] = self._compute_number(size)
        return self._numbers[size]

    def _compute_number(self, size: Size) -> Node:
        if size not in self._partition.symbols:
            symbols = sorted(size.free_symbols, key=str)
            return self._graph.call_function(as_function(size, symbols), tuple(map(self._number, symbols)))
        source, axis = self._partition.symbols[size]
        return self._nodes[source] if axis is None else self._graph.call_method("size", (self._nodes[source], axis))
