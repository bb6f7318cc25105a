"""Runs a cluster. It is compiled at its first call, and again for tensors that lie differently in memory."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch._C._dynamo import guards
from torch.fx import Node

from .. import _core
from .builder import Builder, Value
from .layouts import Port, from_memory, is_dense, memory_order, moving_axes
from .partition import Cluster
from .settings import Settings
from .sizes import shape_of
from .translation import translate
from .tuning import as_feed

_PYTORCH_THREADS = _core.OpenMp.of_library(torch._C.__file__)
_SEED_LIMIT = 2**63 - 1


@dataclass(frozen=True)
class Job:
    """All that is known of a cluster before its first call."""

    name: str
    cluster: Cluster
    device: torch.device
    settings: Settings
    orders: Mapping[Node, tuple[int, ...]]
    """How each output lies in memory."""
    transient: Collection[Node]
    """The outputs that live only within a training step."""
    overwritten: Mapping[Node, Node]
    """The input that an output goes into, for those that do."""
    on_compiled: Callable[[_core.Model], None]


class Runner:
    def __init__(self, job: Job, weights: Mapping[Node, torch.Tensor]) -> None:
        """The inputs among `weights` are compiled in, and calls leave them out."""
        self._job = job
        self._weights = weights
        self._variants: list[_Variant] = []

    def run(self, tensors: list[torch.Tensor], numbers: list[Any]) -> list[torch.Tensor]:
        device, draws = self._job.device, self._job.cluster.draws
        if draws:
            tensors.append(torch.randint(_SEED_LIMIT, (draws,), device=device))
        arguments = tensors + numbers
        if (tuning := self._job.settings.tuning) and tuning.is_recording:
            tuning.record(self._job.cluster, arguments, self._forget_variants)
        if device.type == "cpu":
            return self._dispatch(arguments, 0)
        with torch.cuda.device(device.index):
            return self._dispatch(arguments, torch._C._cuda_getCurrentRawStream(device.index))

    def _forget_variants(self) -> None:
        self._variants = []

    def _dispatch(self, arguments: list[Any], stream: int) -> list[torch.Tensor]:
        for variant in self._variants:
            if (outputs := variant(arguments, stream)) is not None:
                return outputs
        variant = _Variant(self._job, self._weights, arguments)
        _core.release_free_memory()  # Tracing and compiling leave tens of megabytes.
        outputs = variant(arguments, stream)
        assert outputs is not None
        self._variants = sorted([*self._variants, variant], key=lambda each: len(each.copied))
        return outputs


class _Variant:
    """A cluster compiled for inputs with the same order of axes as these."""

    def __init__(self, job: Job, weights: Mapping[Node, torch.Tensor], arguments: list[Any]) -> None:
        live = [node for node in job.cluster.inputs if node not in weights]
        overwritten = set(job.overwritten.values())
        self.copied: list[int] = []
        """The arguments that have gaps or overlaps."""
        inputs = {}
        for index, (node, tensor) in enumerate(zip(live, arguments, strict=False)):
            order = memory_order(tensor) if node in overwritten else moving_axes(tensor)
            if not is_dense(tensor, order):
                self.copied.append(index)
                order = tuple(range(tensor.dim()))
            inputs[node] = Port(node.meta["val"].dtype, tensor.device, order)

        positions = {node: index for index, node in enumerate(live)}
        outputs = []
        for node in job.cluster.outputs:
            target = job.overwritten.get(node)
            order = job.orders[node] if target is None else inputs[target].order
            outputs.append(
                Port(node.meta["val"].dtype, job.device, order, positions.get(target), node in job.transient)
            )
        self._written_back = [port.overwrites for port in outputs if port.overwrites in self.copied]

        graph, names = _write_graph(job, weights, inputs, outputs)
        ports = [*inputs.values(), *([Port(torch.int64, job.device, (0,))] if job.cluster.draws else [])]
        budget = job.settings.tuning.budget(job.cluster, names, ports) if job.settings.tuning else {}
        model = job.settings.compile(graph, job.device, **budget)
        job.on_compiled(model)
        if job.settings.before_first_run:
            job.settings.before_first_run(job.name, model, as_feed(names, arguments, ports))
        allocate = guards._empty_strided_cpu if job.device.type == "cpu" else guards._empty_strided_cuda
        self._call = _core.TorchCall(model, ports, outputs, allocate, _PYTORCH_THREADS)

    def __call__(self, arguments: list[Any], stream: int) -> list[torch.Tensor] | None:
        """None if a tensor lies differently."""
        if not self.copied:
            return self._call(arguments, stream)
        dense = list(arguments)
        for index in self.copied:
            dense[index] = arguments[index].detach().clone(memory_format=torch.contiguous_format)
        outputs = self._call(dense, stream)
        for index in self._written_back if outputs is not None else ():
            arguments[index].detach().copy_(dense[index])
        return outputs


def _write_graph(
    job: Job, weights: Mapping[Node, torch.Tensor], inputs: Mapping[Node, Port], outputs: list[Port]
) -> tuple[_core.Graph, list[str]]:
    """The graph and the names of its inputs, which are the tensors, any seeds, and the numbers."""
    cluster, builder = job.cluster, Builder(job.device)
    values: dict[Node, Value] = {node: builder.weight(node.name, tensor) for node, tensor in weights.items()}
    for node, port in inputs.items():
        shape = shape_of(node.meta["val"])
        stored = builder.input(node.name, port.dtype, [shape[axis] for axis in port.order])
        values[node] = replace(from_memory(stored, port.order, shape), known_shape=shape)
    if cluster.draws:
        builder.input(Builder.SEEDS, torch.int64, [cluster.draws])
    for leaf in cluster.numbers:
        builder.size_input(leaf)
    for node in cluster.nodes:
        values[node] = translate(builder, node, values)
    results = [values[node].permute(port.order) for node, port in zip(cluster.outputs, outputs, strict=True)]
    return builder.finish(job.name, results), builder.input_names
