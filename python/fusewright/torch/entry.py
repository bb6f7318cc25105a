"""What Dynamo calls: it has AOTAutograd turn a traced function into graphs of ATen ops, and compiles each."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch import config as functorch_config
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._guards import TracingContext

from .._core import Error
from .compiled_graph import CompiledGraph
from .decompositions import decompositions
from .saved_images import mark_saved_for_backward
from .settings import Settings


def backend(
    module: torch.fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
    name: str | None = None,
) -> Callable[..., Any]:
    """For `torch.compile(backend=...)`, which also finds it as "fusewright"."""
    if mode is not None:
        raise Error(f"mode '{mode}' is Inductor's; this back end takes `options`")
    return compile_traced(module, example_inputs, Settings.from_options(options or {}), name)


def compile_traced(
    module: torch.fx.GraphModule, example_inputs: Sequence[Any], settings: Settings, name: str | None = None
) -> Callable[..., Any]:
    def compile_graph(kind: str, graph: torch.fx.GraphModule, _example_inputs: Sequence[Any]) -> CompiledGraph:
        if settings.freeze and kind != "inference":
            raise Error("frozen weights cannot be trained: call the module under torch.no_grad()")
        metadata = TracingContext.get().fw_metadata
        metadata.bw_donated_idxs = []  # We overwrite no saved tensor, so a graph may be retained at any step.
        weights = metadata.static_input_indices if settings.freeze else ()
        return CompiledGraph(graph, f"{name} {kind}" if name else kind, kind == "backward", settings, weights)

    compiled: Callable[..., Any] = aot_autograd(
        fw_compiler=partial(compile_graph, "forward"),
        bw_compiler=partial(compile_graph, "backward"),
        inference_compiler=partial(compile_graph, "inference"),
        partition_fn=_split_at_backward,
        decompositions=decompositions(settings.may_be_calibrated),
        keep_inference_input_mutations=True,
    )(module, example_inputs)
    return compiled


def _split_at_backward(
    joint: torch.fx.GraphModule, inputs: Any, *, num_fwd_outputs: int, **others: Any
) -> tuple[torch.fx.GraphModule, torch.fx.GraphModule]:
    """Saves as little as it can for the backward graph, which computes views and element-wise values again."""
    with functorch_config.patch(recompute_views=True, ban_recompute_materialized_backward=False):
        forward, backward = min_cut_rematerialization_partition(
            joint, inputs, num_fwd_outputs=num_fwd_outputs, **others
        )
    mark_saved_for_backward(forward.graph, num_fwd_outputs)
    return forward, backward
