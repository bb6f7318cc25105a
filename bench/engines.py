"""Times the zoo on each engine, beside that engine when it is called directly; and a border between two clusters."""

import argparse
import os
import time
from collections.abc import Callable
from functools import partial
from statistics import median
from types import SimpleNamespace
from typing import cast

import numpy as np
import onnx.parser

import fusewright
from fusewright.bin import bench_worker

from .markdown import table
from .zoo import Case, Feed, add_case_arguments, cases_from_arguments

_PEERS = ("openvino", "onnxruntime")
_ROUNDS = 8
_BURST_SECONDS = 0.06
_REST_SECONDS = 0.04
"""For the threads of the one before to stop spinning."""
_CLUSTERS = 50


def _race(calls: list[Callable[[], object]]) -> list[float]:
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(_ROUNDS):
        for own, call in zip(times, calls, strict=True):
            time.sleep(_REST_SECONDS)
            own += bench_worker.time_burst(call, _BURST_SECONDS)
    return [median(own) for own in times]


def _direct(engine: str, case: Case, feed: Feed) -> Callable[[], object]:
    """The feed must outlive the call."""
    threads = len(os.sched_getaffinity(0))
    setting = SimpleNamespace(
        model=str(case.model_path), threads=threads, force_f32=True, static_shapes=False, instruction_set=""
    )
    _, load = bench_worker.RUNTIMES[engine](cast(bench_worker.Setting, setting))
    return load(feed).call


def _case_row(case: Case) -> list[str]:
    feed = case.feed(1)
    models = [fusewright.compile(case.model_path, engines=name, fallback=False) for name in ("native", *_PEERS)]
    models.append(fusewright.compile(case.model_path, engines="auto", example=feed))
    calls: list[Callable[[], object]] = [partial(model.run, feed) for model in models]
    native, *through_us, auto, openvino, onnxruntime = _race(calls + [_direct(name, case, feed) for name in _PEERS])
    peers = [
        f"{1e3 * ours:.2f} ({ours / direct - 1:+.1%})"
        for ours, direct in zip(through_us, (openvino, onnxruntime), strict=True)
    ]
    return [case.name, f"{1e3 * native:.2f}", *peers, f"{1e3 * auto:.2f}", ", ".join(models[-1].plan.engines)]


def _border_row(engine: str) -> list[str]:
    """What a tiny cluster adds to a run. That includes the engine's own cost of a call."""
    steps = " ".join(f"x{index + 1} = Sigmoid(x{index})" for index in range(_CLUSTERS))
    text = f'<ir_version: 8, opset_import: ["": 17]> chain (float[4] x0) => (x{_CLUSTERS}) {{ {steps} }}'
    source, feed = onnx.parser.parse_model(text).SerializeToString(), {"x0": np.ones(4, np.float32)}
    models = [fusewright.compile(source, engines=engine, cluster_maximum_nodes=most) for most in (1, _CLUSTERS)]
    cut, whole = _race([partial(model.run, feed) for model in models])
    return [engine, f"{1e6 * (cut - whole) / (_CLUSTERS - 1):.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_case_arguments(parser)
    parser.add_argument("--borders", nargs="+", metavar="ENGINE", help="time these engines' borders instead")
    arguments = parser.parse_args()
    if arguments.borders:
        print(table(["engine", "microseconds a border"], [_border_row(engine) for engine in arguments.borders]))
        return
    rows = [_case_row(case) for case in cases_from_arguments(parser, arguments)]
    print(table(["ms (against a direct call)", "native", *_PEERS, "auto", "its choice"], rows))


if __name__ == "__main__":
    main()
