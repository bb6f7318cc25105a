"""What was compiled, and what stays in PyTorch and why."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from .._core import Model

log = logging.getLogger("fusewright.torch")


@dataclass(frozen=True)
class Fallback:
    """An op that PyTorch runs."""

    op: str
    node: str
    reason: str


@dataclass
class GraphReport:
    """One graph of ATen ops: "inference", "forward" or "backward"."""

    name: str
    device: str
    clusters: int
    """How many runs of compiled ops the fallbacks cut it into."""
    compiled: Counter[str]
    """How often each op occurs in the clusters."""
    fallbacks: list[Fallback]
    updates_in_place: int
    """How many inputs a cluster writes its results into, which then need no copy by PyTorch."""
    models: list[Model] = field(default_factory=list)
    """The latest compilation of each cluster that has run. `explain()` lists its kernels."""

    def __str__(self) -> str:
        counts = f"{self.compiled.total()} ops in {self.clusters} clusters, {len(self.fallbacks)} in PyTorch"
        causes = Counter((fallback.op, fallback.reason) for fallback in self.fallbacks)
        lines = [f"  {count} x {op}: {reason}" for (op, reason), count in causes.items()]
        return "\n".join([f"{self.name} on {self.device}: {counts}", *lines])


_collectors: dict[object, list[GraphReport]] = {}


@contextmanager
def reports() -> Iterator[list[GraphReport]]:
    """Gives a list, which gets a report for each graph that any thread compiles meanwhile."""
    key = object()
    _collectors[key] = []
    try:
        yield _collectors[key]
    finally:
        del _collectors[key]


def publish(report: GraphReport) -> bool:
    """Whether anyone has collected it."""
    log.info("%s", report)
    collectors = list(_collectors.values())
    for collector in collectors:
        collector.append(report)
    return bool(collectors)
