"""Runs a cluster with its weights compiled in, once for each module that they come from."""

import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Node

from .._core import WeightWatch
from .runner import Job, Runner


def is_running_statistic(node: Node) -> bool:
    """A batch norm that trains in eager mode changes these without PyTorch counting it."""
    norm = torch.ops.aten._native_batch_norm_legit_no_training.default
    return any(user.target is norm and node in user.args[3:5] for user in node.users)


def _bytes_spanned(vector: torch.Tensor) -> int:
    return int((len(vector) - 1) * vector.stride(0) + 1) * int(vector.element_size()) if len(vector) else 0


class _Snapshot:
    """A runner, and the state of the weights that it has copied."""

    def __init__(
        self,
        job: Job,
        tensors: list[torch.Tensor],
        weights: list[int],
        frozen: list[int],
        on_death: Callable[..., None],
    ) -> None:
        inputs = job.cluster.inputs
        self.frozen = frozen
        self.live = sorted(set(range(len(tensors))) - set(frozen))
        self.runner = Runner(job, {inputs[index]: tensors[index].detach() for index in frozen})
        self.calls = 0
        compared = {index: _bytes_spanned(tensors[index]) for index in frozen if is_running_statistic(inputs[index])}
        self.watch = WeightWatch(tensors, weights, frozen, compared)
        self.references = [weakref.ref(tensors[index], on_death) for index in weights]


class FreezingRunner:
    def __init__(self, job: Job, weights: set[Node]) -> None:
        self._job = job
        self._weights = [index for index, node in enumerate(job.cluster.inputs) if node in weights]
        self._snapshots: list[_Snapshot] = []

    def run(self, tensors: list[torch.Tensor], numbers: list[Any]) -> list[torch.Tensor]:
        snapshot = self._find(tensors)
        snapshot.calls += 1
        return snapshot.runner.run([tensors[index] for index in snapshot.live], numbers)

    def _find(self, tensors: list[torch.Tensor]) -> _Snapshot:
        for snapshot in self._snapshots:
            if not snapshot.watch.is_of(tensors):
                continue
            if not (changed := set(snapshot.watch.changed(tensors))):
                return snapshot
            self._snapshots = [each for each in self._snapshots if each is not snapshot]
            # What changes from one call to the next is state, and would otherwise be compiled for every call.
            return self._take(
                tensors, [index for index in snapshot.frozen if snapshot.calls > 1 or index not in changed]
            )
        return self._take(tensors, self._weights)

    def _take(self, tensors: list[torch.Tensor], frozen: list[int]) -> _Snapshot:
        snapshot = _Snapshot(self._job, tensors, self._weights, frozen, self._forget)
        self._snapshots = [*self._snapshots, snapshot]
        return snapshot

    def _forget(self, dead: object) -> None:
        self._snapshots = [each for each in self._snapshots if all(own is not dead for own in each.references)]
