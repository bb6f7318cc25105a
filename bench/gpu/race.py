"""Prepares many contenders at once, and then times them one at a time."""

import statistics
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TextIO

from .contenders import Case, Contender, Exporter
from .remote import Remote, RemoteError

Setting = tuple[type[Contender], dict[str, Any]]

OURS = "fusewright"
"""Starts the name of every setting that is not a peer."""

_MOST_WORKERS = 54  # Each holds about a gigabyte of the GPU's memory, and two of the host's.
_ROUNDS = 5
_BURST_SECONDS = 0.05
_PATIENCE_SECONDS = 20


@dataclass
class Result:
    error: float = float("nan")
    times: list[float] = field(default_factory=list)
    failure: str = ""

    @property
    def seconds(self) -> float:
        return statistics.median(self.times)


@dataclass
class Standings:
    case: str
    results: dict[str, Result]
    moved_bytes: int


def race(
    cases: Sequence[Case], settings: Mapping[str, Setting], seconds_to_prepare: float, explanations: TextIO | None
) -> Iterator[Standings]:
    """Yields each case as soon as it is timed. Nothing else runs while it is."""
    at_once = max(_MOST_WORKERS // len(settings), 1)
    for first in range(0, len(cases), at_once):
        deadline = time.monotonic() + seconds_to_prepare
        with ThreadPoolExecutor(at_once * (len(settings) + 2)) as threads:
            heats = [_Heat(case, settings, threads, deadline) for case in cases[first : first + at_once]]
        for heat in heats:
            yield heat.run(explanations)


def time_alone(case: Case, setting: Setting, seconds_to_prepare: float) -> float:
    worker = Remote(setting[0], case, setting[1])
    worker.call(time.monotonic() + seconds_to_prepare, "prepare")
    seconds = Result(times=_burst(worker, _ROUNDS * _BURST_SECONDS)).seconds
    worker.close()
    return seconds


def _burst(worker: Remote, seconds: float) -> list[float]:
    times: list[float] = worker.call(time.monotonic() + _PATIENCE_SECONDS, "burst", seconds)
    return times


class _Heat:
    """The contenders of one case. They are ready, or have failed, once `threads` has run dry."""

    def __init__(
        self, case: Case, settings: Mapping[str, Setting], threads: ThreadPoolExecutor, deadline: float
    ) -> None:
        self._case = case
        self._settings = settings
        self._deadline = deadline
        self._start = time.monotonic()
        self._results = {name: Result() for name in settings}
        exporter = Remote(Exporter, case)
        self._workers = {name: Remote(kind, case, options) for name, (kind, options) in settings.items()}
        self._reference: Future[int] = threads.submit(exporter.call, deadline, "write_reference")
        self._exported = threads.submit(self._export, exporter)
        self._prepared = [threads.submit(self._attempt, name, self._prepare) for name in settings]

    def run(self, explanations: TextIO | None) -> Standings:
        for prepared in self._prepared:
            prepared.result()
        for _ in range(_ROUNDS):
            for name in self._workers:
                self._attempt(name, self._time)
        for name, worker in self._workers.items():
            if explanations and name.startswith(OURS):
                print(f"{self._case.name}, {name}\n{self._explain(worker)}\n", file=explanations, flush=True)
            worker.close()
        return Standings(self._case.name, self._results, 0 if self._reference.exception() else self._reference.result())

    def _export(self, exporter: Remote) -> None:
        try:
            self._reference.result()
            exporter.call(self._deadline, "export")
        finally:
            exporter.close()

    def _prepare(self, name: str) -> None:
        if self._settings[name][0].needs_export:
            self._exported.result()
        self._workers[name].call(self._deadline, "prepare")
        self._reference.result()
        self._results[name].error = self._workers[name].call(self._deadline, "error")
        self._note(name, f"ready, error {self._results[name].error:.1e}")

    def _time(self, name: str) -> None:
        self._results[name].times += _burst(self._workers[name], _BURST_SECONDS)

    def _attempt(self, name: str, step: Callable[[str], None]) -> None:
        if self._results[name].failure:
            return
        try:
            step(name)
        except RemoteError as error:
            self._results[name].failure = str(error)
            self._workers[name].close()
            self._note(name, f"failed: {error}")

    def _note(self, name: str, text: str) -> None:
        sys.stderr.write(f"{time.monotonic() - self._start:4.0f} s  {self._case.name}, {name}: {text}\n")

    @staticmethod
    def _explain(worker: Remote) -> str:
        try:
            return str(worker.call(time.monotonic() + _PATIENCE_SECONDS, "explain"))
        except RemoteError as error:
            return str(error)
