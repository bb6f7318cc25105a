"""What runs in the worker processes: the export of a case, and each way to run it."""

import copy
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

import fusewright

from ..zoo.export import SCRIPT_OPSET, Flattened, Recipe, arguments
from ..zoo.layout import BATCHES, MODEL_FILE, first_items
from .kernels import KERNELS

_FEED_FILE = "feed.pt"
_REFERENCE_FILE = "reference.pt"
_WARM_UP_CALLS = 5  # PyTorch records its CUDA graph on the third.
_QUEUED_CALLS = 20


@dataclass(frozen=True)
class Case:
    name: str
    folder: Path
    device: str

    @property
    def is_kernel(self) -> bool:
        return self.name in KERNELS

    def recipe(self) -> Recipe:
        if self.is_kernel:
            return KERNELS[self.name].recipe()
        from ..zoo.offline import seeded_recipe  # Takes seconds, and most workers need only the exported file.

        return seeded_recipe(self.name)

    def in_pytorch(self, recipe: Recipe, dtype: torch.dtype | None) -> tuple[torch.nn.Module, list[torch.Tensor]]:
        """The module and its inputs on the device, with their floats as `dtype` if that is given."""
        module = Flattened(recipe).eval().requires_grad_(False).to(self.device, dtype)
        inputs = arguments(recipe, first_items(recipe.feeds[0], 1))
        return module, [x.to(self.device, dtype if x.is_floating_point() else None) for x in inputs]


class Exporter:
    """Fills the folder of a case."""

    def __init__(self, case: Case) -> None:
        warnings.simplefilter("ignore")
        self._case = case

    def write_reference(self) -> int:
        """Runs eager PyTorch in float64. Returns the bytes of the inputs and outputs in their own type."""
        self._recipe = self._case.recipe()
        module, inputs = self._case.in_pytorch(copy.deepcopy(self._recipe), torch.float64)
        outputs = module(*inputs)
        torch.save(outputs, self._case.folder / _REFERENCE_FILE)
        width = next(iter(self._recipe.feeds[0].values())).itemsize
        return width * sum(tensor.numel() for tensor in [*inputs, *outputs])

    def export(self) -> None:
        """With fixed sizes, which are what the peers compile for."""
        recipe = self._recipe
        torch.save(
            {name: torch.tensor(array) for name, array in recipe.feeds[0].items()}, self._case.folder / _FEED_FILE
        )
        torch.onnx.export(
            Flattened(recipe).eval().requires_grad_(False),
            arguments(recipe, first_items(recipe.feeds[0], 1)),
            str(self._case.folder / MODEL_FILE),
            input_names=list(recipe.inputs),
            output_names=list(recipe.outputs),
            dynamo=False,
            opset_version=SCRIPT_OPSET,
        )


class Contender:
    """One way to run a case. Its inputs lie on the device, and its outputs stay there."""

    needs_export = False
    _run: Callable[[], Sequence[Any]]

    def __init__(self, case: Case, options: dict[str, Any]) -> None:
        warnings.simplefilter("ignore")
        torch.set_grad_enabled(False)
        self._case = case
        self._options = options
        self._synchronize = torch.get_device_module(case.device).synchronize

    def prepare(self) -> None:
        self._run = self._compile()
        self._warm_up()

    def error(self) -> float:
        """Relative L2 against the reference, the worst over the outputs."""
        references = torch.load(self._case.folder / _REFERENCE_FILE)
        outputs = [torch.from_dlpack(output).to(self._case.device) for output in self._run()]
        errors = [(got - want).norm() / want.norm() for got, want in zip(outputs, references, strict=True)]
        return float(torch.stack(errors).max())

    def burst(self, seconds: float) -> list[float]:
        """Wall times of calls. A model is waited for after each, and a kernel after several."""
        calls = _QUEUED_CALLS if self._case.is_kernel else 1
        self._warm_up()
        times: list[float] = []
        end = time.perf_counter() + seconds
        while (start := time.perf_counter()) < end:
            for _ in range(calls):
                self._run()
            self._synchronize()
            times.append((time.perf_counter() - start) / calls)
        return times

    def _warm_up(self) -> None:
        for _ in range(_WARM_UP_CALLS):
            self._run()
        self._synchronize()

    def _compile(self) -> Callable[[], Sequence[Any]]:
        raise NotImplementedError


class Fusewright(Contender):
    """Its options go to `fusewright.compile`."""

    needs_export = True

    def explain(self) -> str:
        return self._model.explain(self._feed)

    def _compile(self) -> Callable[[], Sequence[Any]]:
        items = torch.load(self._case.folder / _FEED_FILE)
        options = self._options
        if "tolerance" in options:
            samples = [
                {name: x[item : item + 1].numpy() for name, x in items.items()} for item in range(1, max(BATCHES))
            ]
            options = options | {"samples": samples}
        self._model = fusewright.compile(self._case.folder / MODEL_FILE, device=self._case.device, **options)
        self._feed = {port.name: items[port.name][:1].to(self._case.device) for port in self._model.inputs}
        return lambda: self._model.run(self._feed)


class Inductor(Contender):
    """Its options are `tf32` and `dtype`."""

    def _compile(self) -> Callable[[], Sequence[Any]]:
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = self._options.get("tf32", False)
        module, inputs = self._case.in_pytorch(self._case.recipe(), self._options.get("dtype"))
        # A CUDA graph would first copy its inputs, which takes as long as a kernel does.
        compiled = torch.compile(module, mode="default" if self._case.is_kernel else "reduce-overhead", dynamic=False)
        return lambda: compiled(*inputs)


class Copy(Contender):
    """Moves `bytes` in all, which measures the bandwidth."""

    def _compile(self) -> Callable[[], Sequence[Any]]:
        source = torch.randn(self._options["bytes"] // 8, device=self._case.device)
        target = torch.empty_like(source)
        return lambda: [target.copy_(source)]
