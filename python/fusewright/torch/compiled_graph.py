"""One graph of ATen ops, compiled, as AOTAutograd calls it."""

import warnings
from collections import Counter
from collections.abc import Collection
from functools import partial
from typing import Any

from torch.fx import GraphModule

from .._core import Error, Model, release_free_memory
from .freezing import FreezingRunner, is_running_statistic
from .glue import Glue
from .in_place import find_updates
from .layouts import laid_out
from .partition import Partition, is_mutation
from .pieces import find_cuts
from .report import Fallback, GraphReport, publish
from .runner import Job, Runner
from .saved_images import follow_convolutions, is_only_saved, output_order, traced_order
from .settings import Settings
from .translation import op_name


class CompiledGraph:
    def __init__(
        self, module: GraphModule, name: str, is_backward: bool, settings: Settings, weights: Collection[int]
    ) -> None:
        """`weights` are the positions of the inputs to freeze."""
        partition = Partition(module.graph, find_cuts(module.graph) if is_backward else ())
        updates = find_updates(partition)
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
        self._is_watched = publish(self._report)

        inputs = module.graph.find_nodes(op="placeholder")
        frozen = {inputs[index] for index in weights if not any(map(is_mutation, inputs[index].users))}
        if partition.device.type != "cpu":  # Watching their values would wait for the GPU in every call.
            frozen -= set(filter(is_running_statistic, frozen))
        images = follow_convolutions(module.graph)
        runners = {}
        for number, cluster in enumerate(partition.clusters):
            job = Job(
                f"cluster {number} of the {name} graph",
                cluster,
                partition.device,
                settings,
                {node: output_order(partition, node, images) for node in cluster.outputs},
                {node for node in cluster.outputs if is_backward or is_only_saved(partition, node)},
                {node: updates[node].args[0] for node in cluster.outputs if node in updates},
                partial(self._keep_model, number),
            )
            runners[cluster] = FreezingRunner(job, frozen) if frozen & set(cluster.inputs) else Runner(job, {})
        self._compiled = Glue(module, partition, is_backward).write(runners, updates.values())
        self._run = self._run_first
        # AOTAutograd then passes one list, which is emptied so that saved tensors are freed as early as they can be.
        self._boxed_call = True

    def __call__(self, arguments: list[Any]) -> Any:
        return self._run(arguments)

    def _keep_model(self, number: int, model: Model) -> None:
        if self._is_watched:  # A model would otherwise keep frozen weights beyond their module.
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
            arguments.clear()
            release_free_memory()  # This run has held its inputs to the end, which later ones do not.
        return outputs

    def _run_in_pytorch(self, arguments: list[Any]) -> Any:
        inputs = self._module.graph.find_nodes(op="placeholder")
        orders = map(traced_order, inputs)
        return self._module(
            *(x if order is None else laid_out(x, order) for x, order in zip(arguments, orders, strict=True))
        )
