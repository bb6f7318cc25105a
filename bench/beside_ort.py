"""Times small models in this process, in turns with ONNX Runtime."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

import fusewright

Feed = dict[str, NDArray[Any]]
Case = tuple[str, bytes | str, Feed]
"""A name, a model and its inputs."""

HEADER = ["Case", "Fusewright, ms", "ONNX Runtime, ms", "Ratio", "Error"]
_REST_SECONDS = 0.08  # Lets ONNX Runtime's workers go to sleep. Ours do so at once.


@dataclass(frozen=True)
class Race:
    name: str
    ours: float
    theirs: float
    error: float
    """Relative L2 between the two first outputs."""

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours

    def row(self) -> list[str]:
        return [
            self.name,
            f"{self.ours * 1e3:.3g}",
            f"{self.theirs * 1e3:.3g}",
            f"{self.ratio:.2f}",
            f"{self.error:.0e}",
        ]


def _burst(call: Callable[[], object], seconds: float) -> float:
    times: list[float] = []
    while len(times) < 3 or sum(times) < seconds:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return median(times)


def median_seconds(calls: list[Callable[[], Any]], bursts: int, seconds: float) -> list[float]:
    """Each is called for `seconds` in all."""
    rounds = []
    for _ in range(bursts):
        time.sleep(_REST_SECONDS)
        rounds.append([_burst(call, seconds / bursts) for call in calls])
    return [median(times) for times in zip(*rounds, strict=True)]


def race(case: Case, threads: int, bursts: int, seconds: float) -> Race:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Must precede the import.
    import onnxruntime

    name, source, feed = case
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    calls: list[Callable[[], Any]] = [
        partial(fusewright.compile(source, threads=threads).run, feed),
        partial(onnxruntime.InferenceSession(source, options).run, None, feed),
    ]
    result, reference = (call()[0].astype(np.float64) for call in calls)
    error = float(np.linalg.norm(result - reference) / (np.linalg.norm(reference) or 1))
    ours, theirs = median_seconds(calls, bursts, seconds)
    return Race(name, ours, theirs, error)
