"""The `options` of `torch.compile`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import sympy
import torch

from .. import _core
from .builder import Builder
from .tuning import Tuning

_REFUSED = {
    "device": "a graph runs where its tensors are",
    "seed": "random numbers follow torch.manual_seed",
    **dict.fromkeys(
        ("example", "metric", "pins", "plan", "samples", "tolerance"), "it needs a whole model, as XRTModule has"
    ),
}
_dump_numbers = count()

BeforeFirstRun = Callable[[str, _core.Model, dict[str, Any]], None]
"""Takes the name of a cluster, its model and its feed."""


@dataclass(frozen=True)
class Settings:
    freeze: bool
    strict: bool
    compile_options: Mapping[str, Any]
    """Keywords of `fusewright.compile`."""
    tuning: Tuning | None = None
    before_first_run: BeforeFirstRun | None = None

    @staticmethod
    def from_options(options: Mapping[str, Any], before_first_run: BeforeFirstRun | None = None) -> "Settings":
        rest = dict(options)
        for name in rest.keys() & _REFUSED.keys():
            raise _core.Error(f"torch.compile cannot take the option '{name}': {_REFUSED[name]}")
        settings = Settings(
            bool(rest.pop("freeze", False)), bool(rest.pop("strict", False)), rest, None, before_first_run
        )
        if not settings.freeze and (rest.get("precision") or rest.get("calibration")):
            raise _core.Error("lower precisions need constant weights: add the option 'freeze'")
        return settings

    @property
    def may_be_calibrated(self) -> bool:
        options = self.compile_options
        return bool(options.get("calibration")) or options.get("precision") in ("int8", "int8-static")

    @property
    def lets_pytorch_take_over(self) -> bool:
        """When a graph fails to compile. A table or a budget that does not fit is for the user to see."""
        return not (self.strict or self.tuning or self.before_first_run or self.compile_options.get("calibration"))

    def compile(self, graph: _core.Graph, device: torch.device, **overrides: Any) -> _core.Model:
        options = {"threads": torch.get_num_threads(), **self.compile_options, **overrides}
        if options.get("dump_dir") is not None:
            options["dump_dir"] = Path(options["dump_dir"], f"model_{next(_dump_numbers)}")
        return _core.compile(graph, device=str(device), **options)

    def check(self, device: torch.device) -> None:
        """Raises for a bad option now, since a later error would be taken for the graph's, and it would fall back."""
        builder = Builder(device)
        graph = builder.finish("options", [builder.input("x", torch.float32, [sympy.Symbol("length")])])
        try:
            self.compile(graph, device, calibration=None, dump_dir=None)
        except TypeError as error:
            raise _core.Error(f"an option is unknown or of the wrong type: {dict(self.compile_options)}") from error
