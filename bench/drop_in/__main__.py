"""Times whole library calls on each runtime, in a process each and by turns, and compares their results."""

import argparse
import multiprocessing
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from statistics import median
from typing import Any

import numpy as np

from ..markdown import table
from . import libraries
from .libraries import Job

_FP32_BOUND = 1e-3
"""Two fp32 runtimes differ by far less, but for the phase of a long waveform."""
_REST_SECONDS = 0.2
"""Lets the threads of the process before stop spinning."""


@dataclass(frozen=True)
class Case:
    load: Callable[[], Job]
    texts: list[str]
    tolerance: float | None = None
    tuning_texts: tuple[str, ...] = ()


def _cases() -> dict[str, Case]:
    sentences = libraries.sentences()
    seen, unseen = sentences[::2], sentences[1::2]
    tuning = (*seen, *(" ".join(seen[:count]) for count in (2, 3)), "Yes.", "\n".join(seen))
    batch = ["\n".join(unseen * 4)]
    return {
        "embed-one": Case(libraries.embedding, unseen),
        "embed-one-1e-3": Case(libraries.embedding, unseen, 1e-3, tuning),
        "embed-batch": Case(libraries.embedding, batch),
        "embed-batch-1e-3": Case(libraries.embedding, batch, 1e-3, tuning),
        "piper": Case(libraries.speech, unseen[:3]),
        "whisper": Case(libraries.transcription, [" ".join(sentences[:2])]),
    }


_loaded: list[Job] = []


def _start(case: Case, on_fusewright: bool) -> list[Any]:
    """In a contender's process: loads the library, and gives its results."""
    if on_fusewright:
        import fusewright

        fusewright.install(fallback=False)
        if case.tolerance:
            job = case.load()
            with fusewright.record_samples() as samples:
                for text in case.tuning_texts:
                    job(text)
            fusewright.install(tolerance=case.tolerance, samples=samples, fallback=False)
    _loaded.append(case.load())
    return [_loaded[0](text) for text in case.texts]


def _time(case: Case) -> float:
    start = time.perf_counter()
    for text in case.texts:
        _loaded[0](text)
    return (time.perf_counter() - start) / len(case.texts)


def _error(result: Any, reference: Any) -> float:
    """Relative L2, the worst over rows. Texts must be the same."""
    if isinstance(reference, str):
        return 0 if result == reference else np.inf
    if result.shape != reference.shape:
        return np.inf
    return float(np.max(np.linalg.norm(result - reference, axis=1) / np.linalg.norm(reference, axis=1)))


def _measure(name: str, case: Case, rounds: int) -> tuple[list[str], bool]:
    """A row of the table, and whether the results agree."""
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as theirs, ProcessPoolExecutor(1, spawn) as ours:
        started = [theirs.submit(_start, case, False), ours.submit(_start, case, True)]
        references, results = (future.result() for future in started)
        times: dict[ProcessPoolExecutor, list[float]] = {theirs: [], ours: []}
        for _ in range(rounds):
            for contender, seconds in times.items():
                time.sleep(_REST_SECONDS)
                seconds.append(contender.submit(_time, case).result())
    if isinstance(results[0], str):
        print(f"heard: {results[0].strip()}", file=sys.stderr)
    error = max(map(_error, results, references))
    their_time, our_time = median(times[theirs]), median(times[ours])
    row = [name, f"{1e3 * their_time:.1f}", f"{1e3 * our_time:.1f}", f"{their_time / our_time:.2f}x", f"{error:.1e}"]
    return row, error <= (case.tolerance or _FP32_BOUND)


def main() -> None:
    cases = _cases()
    parser = argparse.ArgumentParser(prog="python -m bench.drop_in", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(cases)}; by default all")
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - cases.keys():
        parser.error(f"unknown case '{unknown.pop()}'")
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    measured = [_measure(name, cases[name], arguments.rounds) for name in arguments.cases or cases]
    print(table(["case", "ONNX Runtime, ms", "Fusewright, ms", "ratio", "difference"], [row for row, _ in measured]))
    if not all(agrees for _, agrees in measured):
        sys.exit("the results differ by more than is allowed")


if __name__ == "__main__":
    main()
