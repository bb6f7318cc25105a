"""Exports a PyTorch module to ONNX and checks the file against it."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from .catalog import Exporter
from .layout import BATCHES, MODEL_FILE, Feed, first_items

Axes = dict[int, str]
"""The names of a tensor's dynamic axes."""

BATCH_AXIS: Axes = {0: "batch"}

SCRIPT_OPSET = 17
_TRACED_BATCH = 2  # Tracing may specialise a size of 1.
_TOLERANCE = 1e-3  # Relative L2. Rounding stays far below it, and a shape frozen by tracing lands far above.


@dataclass(frozen=True)
class Recipe:
    """What to export. `call(module, *inputs)` returns the outputs; `inputs` and `outputs` are in graph order."""

    module: torch.nn.Module
    call: Callable[..., Sequence[torch.Tensor]]
    inputs: dict[str, Axes]
    outputs: dict[str, Axes]
    feeds: Sequence[Feed]
    traced_feed: Feed | None = None  # For when the first feed would take a special path through the module.


class Flattened(torch.nn.Module):
    """The recipe as a module from positional tensors to a tuple of tensors, which both exporters accept."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.model = recipe.module
        self._call = recipe.call

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(self._call(self.model, *inputs))


def export(recipe: Recipe, exporter: Exporter, folder: Path) -> None:
    """Writes one self-contained file. Raises if it disagrees with PyTorch on any feed at any batch size."""
    module = Flattened(recipe).eval()
    path = folder / MODEL_FILE
    example = arguments(recipe, first_items(recipe.traced_feed or recipe.feeds[0], _TRACED_BATCH))
    options: dict[str, Any]
    if exporter == "script":
        options = {"dynamo": False, "opset_version": SCRIPT_OPSET, "dynamic_axes": recipe.inputs | recipe.outputs}
    else:
        shapes = (tuple(recipe.inputs.values()),)
        options = {"dynamo": True, "dynamic_shapes": shapes, "external_data": False, "verbose": False}
    torch.onnx.export(
        module.requires_grad_(False),
        example,
        str(path),
        input_names=list(recipe.inputs),
        output_names=list(recipe.outputs),
        **options,
    )
    error = _worst_error(recipe, module, path)
    if not error <= _TOLERANCE:
        raise RuntimeError(f"the export of {folder.name} differs from PyTorch by {error:.1e} (relative L2)")
    print(f"{folder.name}: ONNX Runtime is within {error:.1e} of PyTorch", file=sys.stderr)


def arguments(recipe: Recipe, feed: Feed) -> tuple[torch.Tensor, ...]:
    return tuple(torch.tensor(feed[name]) for name in recipe.inputs)


def _worst_error(recipe: Recipe, module: torch.nn.Module, path: Path) -> float:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Must precede the import.
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    errors = []
    for feed in (first_items(feed, batch) for feed in recipe.feeds for batch in BATCHES):
        expected = [tensor.numpy() for tensor in module(*arguments(recipe, feed))]
        for got, want in zip(session.run(None, feed), expected, strict=True):
            errors.append(np.linalg.norm(got - want) / np.linalg.norm(want) if got.shape == want.shape else np.inf)
    return float(np.array(errors).max())  # Unlike the built-in max, this keeps a NaN.
