"""Times whole library calls on each runtime, in a process each and by turns, and compares their results."""

import argparse
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from statistics import median
from typing import Any

import numpy as np

from ..markdown import table
from .cases import Case, all_cases, load_and_run, seconds_a_call

_FP32_BOUND = 1e-4
_REST_SECONDS = 0.2
"""Lets the threads of the process before stop spinning."""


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
        started = [theirs.submit(load_and_run, case, False), ours.submit(load_and_run, case, True)]
        references, results = (future.result() for future in started)
        times: dict[ProcessPoolExecutor, list[float]] = {theirs: [], ours: []}
        for _ in range(rounds):
            for contender, seconds in times.items():
                time.sleep(_REST_SECONDS)
                seconds.append(contender.submit(seconds_a_call, case).result())
    if isinstance(results[0], str):
        print(f"heard: {results[0].strip()}", file=sys.stderr)
    error = max(map(_error, results, references))
    their_time, our_time = median(times[theirs]), median(times[ours])
    row = [name, f"{1e3 * their_time:.1f}", f"{1e3 * our_time:.1f}", f"{their_time / our_time:.2f}x", f"{error:.1e}"]
    return row, error <= (case.tolerance or _FP32_BOUND)


def main() -> None:
    cases = all_cases()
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
