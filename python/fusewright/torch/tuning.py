"""An error budget for a module: its samples are run once, to learn what each cluster is given for them."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import zip_longest
from typing import Any

import numpy as np
import torch

from .._core import Error
from .layouts import Port

_LEAST_SAMPLES = 2
_UNTUNED = (
    "This call runs in float32: PyTorch traces it as another graph than the samples, as when a size is 1 in only one "
    f"of them. To tune it too, add {_LEAST_SAMPLES} or more samples like it."
)


class Tuning:
    def __init__(self, tolerance: float) -> None:
        self.tolerance = tolerance
        self.is_recording = False
        self._samples: dict[object, list[list[Any]]] = defaultdict(list)
        self._on_finish: set[Callable[[], None]] = set()

    @contextmanager
    def recording(self) -> Iterator[None]:
        self._samples.clear()
        self.is_recording = True
        try:
            yield
        finally:
            self.is_recording = False
        if all(len(samples) < _LEAST_SAMPLES for samples in self._samples.values()):
            raise Error(f"a tolerance needs at least {_LEAST_SAMPLES} samples that PyTorch traces as one graph")
        while self._on_finish:
            self._on_finish.pop()()

    def record(self, cluster: object, arguments: list[Any], on_finish: Callable[[], None]) -> None:
        copies = [each.detach().to("cpu", copy=True) if isinstance(each, torch.Tensor) else each for each in arguments]
        self._samples[cluster].append(copies)
        self._on_finish.add(on_finish)

    def budget(self, cluster: object, names: list[str], ports: list[Port]) -> dict[str, Any]:
        """Keywords of `fusewright.compile`. There are none for a cluster that too few samples have reached."""
        # Those that were recorded before a weight thawed lack it.
        samples = [sample for sample in self._samples.get(cluster, []) if len(sample) == len(names)]
        if self.is_recording:
            return {}
        if len(samples) < _LEAST_SAMPLES:
            warnings.warn(_UNTUNED, RuntimeWarning, stacklevel=2)
            return {}
        feeds = [as_feed(names, sample, ports) for sample in samples]
        return {"tolerance": self.tolerance, "samples": feeds}


def as_feed(names: list[str], arguments: list[Any], ports: list[Port]) -> dict[str, Any]:
    return {name: _as_fed(*given) for name, *given in zip_longest(names, arguments, ports)}


def _as_fed(argument: Any, port: Port | None) -> Any:
    """What `TorchCall` makes of it."""
    if port is None:
        is_real = isinstance(argument, float)
        return np.array(argument) if is_real else np.empty((max(argument, 0), max(-argument, 0), 0), np.float32)
    broadcast = [axis for axis in range(argument.dim()) if axis not in port.order]
    return argument.detach().permute([*broadcast, *port.order])[(0,) * len(broadcast)].contiguous()
