"""One graph of ATen ops as a function that calls our clusters and, between them, PyTorch."""

import operator
import warnings
from collections import Counter
from collections.abc import Collection
from functools import partial
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.graph import _BoxedCodeGen

from .._core import Error, Model
from .freezing import FreezingRunner
from .in_place import find_updates
from .layouts import CHANNELS_LAST, is_dense, is_saved_for_backward, laid_out, memory_order
from .partition import Cluster, Partition, is_mutation
from .report import Fallback, GraphReport, publish
from .runner import Job, Runner
from .settings import Settings
from .sizes import Size, as_function, is_static, size_of
from .translation import op_name, tensors_of


class CompiledGraph:
    def __init__(
        self, module: GraphModule, name: str, is_backward: bool, settings: Settings, weights: Collection[int]
    ) -> None:
        """`weights` are the positions of the inputs to freeze."""
        partition = Partition(module.graph)
        updates = find_updates(partition) if settings.is_native else {}
        self._module = module
        self._may_retry = settings.lets_pytorch_take_over and not partition.has_early_effects()
        self._report = GraphReport(
            name,
            str(partition.device),
            len(partition.clusters),
            Counter(op_name(node) for cluster in partition.clusters for node in cluster.nodes),
            [Fallback(op_name(node), node.name, reason) for node, reason in partition.reasons.items()],
            len(updates),
        )
        del self._report.compiled["getitem"]
        if settings.strict and partition.reasons:
            raise Error(f"no op may fall back under 'strict' or a tolerance, but {self._report}")
        if partition.clusters:
            settings.check(partition.device)
        publish(self._report)

        inputs = module.graph.find_nodes(op="placeholder")
        frozen = {inputs[index] for index in weights if not any(map(is_mutation, inputs[index].users))}
        images = _follow_convolutions(module.graph)
        runners = {}
        for number, cluster in enumerate(partition.clusters):
            job = Job(
                f"cluster {number} of the {name} graph",
                cluster,
                partition.device,
                settings,
                {node: _output_order(cluster, node, images) for node in cluster.outputs},
                {node: updates[node].args[0] for node in cluster.outputs if node in updates},
                partial(self._keep_model, number),
            )
            runners[cluster] = FreezingRunner(job, frozen) if frozen & set(cluster.inputs) else Runner(job, {})
        self._compiled = _Glue(module, partition, is_backward).write(runners, updates.values())
        self._run = self._run_first
        # AOTAutograd then passes one list, which is emptied so that saved tensors are freed as early as they can be.
        self._boxed_call = True

    def __call__(self, arguments: list[Any]) -> Any:
        return self._run(arguments)

    def _keep_model(self, number: int, model: Model) -> None:
        self._report.models[number : number + 1] = [model]

    def _run_first(self, arguments: list[Any]) -> Any:
        """An engine may refuse what it is given. PyTorch then has the graph, unless it finds a fault in it too."""
        try:
            outputs = self._compiled(list(arguments))
        except Error as error:
            if not self._may_retry:
                raise
            outputs = self._run_in_pytorch(arguments)
            self._run = self._run_in_pytorch
            self._report.fallbacks.append(Fallback("the whole graph", self._report.name, str(error)))
            warnings.warn(f"PyTorch runs a graph that Fusewright cannot: {error}", RuntimeWarning, stacklevel=2)
        else:
            self._run = self._compiled
        return outputs

    def _run_in_pytorch(self, arguments: list[Any]) -> Any:
        inputs = self._module.graph.find_nodes(op="placeholder")
        orders = map(_traced_order, inputs)
        return self._module(
            *(x if order is None else laid_out(x, order) for x, order in zip(arguments, orders, strict=True))
        )


def _traced_order(node: Node) -> tuple[int, ...] | None:
    """For an input that a forward graph may have left channels last, the order that PyTorch's views rely on."""
    tensors = tensors_of(node)
    is_image = len(tensors) == 1 and tensors[0].dim() == len(CHANNELS_LAST) and tensors[0].layout == torch.strided
    return memory_order(tensors[0]) if is_image and is_dense(tensors[0]) else None


def _follow_convolutions(graph: torch.fx.Graph) -> set[Node]:
    """The images that our engines have channels last: results of convolutions, and what is computed from those."""
    images: set[Node] = set()
    for node in graph.nodes:
        follows = op_name(node) == "aten.convolution" or not images.isdisjoint(node.all_input_nodes)
        is_view = getattr(node.target, "is_view", False)
        if follows and not is_view and any(tensor.dim() == len(CHANNELS_LAST) for tensor in tensors_of(node)):
            images.add(node)
    return images


def _output_order(cluster: Cluster, node: Node, images: set[Node]) -> tuple[int, ...]:
    """The strides that were traced, unless only the backward graph will see it."""
    stays_ours = all(user.op == "output" or user in cluster.members for user in node.users)
    if node in images and is_saved_for_backward(node) and stays_ours:
        return CHANNELS_LAST
    return memory_order(node.meta["val"])


class _Glue:
    """Writes the function. Views and sizes appear in it only where PyTorch needs them."""

    def __init__(self, module: GraphModule, partition: Partition, is_backward: bool) -> None:
        self._module = module
        self._partition = partition
        self._graph = torch.fx.Graph()
        self._nodes = {node: self._graph.placeholder(node.name) for node in module.graph.find_nodes(op="placeholder")}
        self._unchecked = set(self._nodes) if is_backward else set()
        self._numbers: dict[Size, Node] = {}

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
            if (order := _traced_order(node)) is not None:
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
