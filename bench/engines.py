"""Times the zoo on each engine, beside that engine when it is called directly; its clusters; and their borders."""

import argparse
import ctypes
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from math import sqrt
from pathlib import Path
from statistics import median
from types import SimpleNamespace
from typing import Any, cast

import numpy as np
import onnx.helper
import onnx.parser

import fusewright
from fusewright.bin import bench_worker

from . import bare_calls
from .markdown import table
from .zoo import Case, Feed, add_case_arguments, cases_from_arguments

Call = Callable[[], object]

PEERS = ("openvino", "onnxruntime", "xla")
_THREADS = len(os.sched_getaffinity(0))
_LEAST_ROUNDS = 10
_BURST_SECONDS = 0.02
_RESOLUTION = 0.01
_PARTS = 8
_CLUSTERS = 50


def keep_freed_memory() -> None:
    """XLA takes its scratch memory from `malloc` in each call. Whether the pages are then fresh, and fault, depends on
    the heap's history, which moves its time by up to a third whoever calls it. Call this before any engine starts."""
    trim_threshold, mmap_max, arena_max = -1, -4, -8
    for parameter, value in ((trim_threshold, -1), (mmap_max, 0), (arena_max, 1)):
        ctypes.CDLL(None).mallopt(parameter, value)


def _rest() -> None:
    """Until the threads of the one before have stopped spinning."""
    while True:
        start = time.process_time()
        time.sleep(0.005)
        if time.process_time() - start < 0.001:
            return


def _take_turn(call: Call) -> float:
    """A call too long for the caches' state to matter is timed once, so that the two of a pair lie close in time."""
    _rest()
    start = time.perf_counter()
    call()
    first = time.perf_counter() - start
    return first if first > 2 * _BURST_SECONDS else median(bench_worker.time_burst(call, _BURST_SECONDS))


def _rounds(calls: Mapping[str, Call], seconds: float) -> Iterator[dict[str, list[float]]]:
    """Each one's times so far, after every round from the least on. The order turns round each time."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    order, deadline = list(calls), time.perf_counter() + seconds
    while True:
        for name in order:
            times[name].append(_take_turn(calls[name]))
        order.reverse()
        if len(times[order[0]]) >= _LEAST_ROUNDS:
            yield times
            if time.perf_counter() > deadline:
                return


def race(calls: Mapping[str, Call], seconds: float) -> dict[str, float]:
    """Their median times."""
    *_, times = _rounds(calls, seconds)
    return {name: median(own) for name, own in times.items()}


@dataclass
class Excess:
    """How much longer one call takes than another: the median over pairs, and half of its 95% confidence interval."""

    seconds: float
    share: float
    doubt: float

    @classmethod
    def of(cls, ours: list[float], theirs: list[float]) -> "Excess":
        ratios = sorted(a / b for a, b in zip(ours, theirs, strict=True))
        outside = int(len(ratios) / 2 - sqrt(len(ratios)))
        return cls(median(ours), median(ratios) - 1, (ratios[-1 - outside] - ratios[outside]) / 2)

    @classmethod
    def measure(cls, ours: Call, theirs: Call, seconds: float) -> "Excess":
        for times in _rounds({"ours": ours, "theirs": theirs}, seconds):
            excess = cls.of(**times)
            if excess.doubt < _RESOLUTION:
                break
        return excess

    def __str__(self) -> str:
        return f"{1e3 * self.seconds:.2f} ({self.share:+.1%} ±{self.doubt:.1%})"


def _direct(engine: str, path: Path, feed: Feed) -> Call:
    """The feed must outlive the call."""
    if engine == "xla":
        with tempfile.TemporaryDirectory() as folder:
            fusewright.compile(path, engines=engine, fallback=False, dump_dir=folder).run(feed)
            (module,) = Path(folder).glob("*.mlir")
            return bare_calls.xla_call(module.read_text(), _THREADS)
    setting = SimpleNamespace(
        model=str(path), threads=_THREADS, force_f32=True, static_shapes=False, instruction_set=""
    )
    _, load = bench_worker.RUNTIMES[engine](cast(bench_worker.Setting, setting))
    return load(feed).call


def _aligned(feed: Feed) -> Feed:
    """To 64 bytes, as a model's outputs are. XLA copies any other input, and its direct call has them all in place."""
    copies = {}
    for name, array in feed.items():
        room = np.empty(array.nbytes + 64, np.uint8)
        copies[name] = np.ndarray(array.shape, array.dtype, room, -room.ctypes.data % 64)
        copies[name][...] = array
    return copies


def _error(results: list[Any], references: list[Any]) -> float:
    return max(float(np.linalg.norm(a - b) / np.linalg.norm(b)) for a, b in zip(results, references, strict=True))


@dataclass
class Contest:
    """One case on each engine, with no fallback. Errors are against the native engine."""

    name: str
    calls: dict[str, Call]
    errors: dict[str, float]
    choice: str

    @classmethod
    def prepare(cls, case: Case, peers: tuple[str, ...] = PEERS) -> "Contest":
        feed = _aligned(case.feed(1))
        auto = fusewright.compile(case.model_path, engines="auto", example=feed)
        calls: dict[str, Call] = {"auto": partial(auto.run, feed)}
        references, errors = fusewright.compile(case.model_path).run(feed), {}
        for engine in ("native", *peers):
            model = fusewright.compile(case.model_path, engines=engine, fallback=False)
            calls[engine], errors[engine] = partial(model.run, feed), _error(model.run(feed), references)
            if engine != "native":
                calls[f"direct {engine}"] = _direct(engine, case.model_path, feed)
        for call in calls.values():
            call()
        return cls(case.name, calls, errors, " + ".join(auto.plan.engines))

    def row(self, seconds: float) -> list[str]:
        peers = {
            name: Excess.measure(self.calls[name], self.calls[f"direct {name}"], seconds)
            for name in self.errors
            if name != "native"
        }
        times = race({"native": self.calls["native"]}, 0) | {name: excess.seconds for name, excess in peers.items()}
        auto = Excess.measure(self.calls["auto"], self.calls[min(times, key=times.__getitem__)], seconds)
        cells = [f"{excess} {self.errors[name]:.0e}" for name, excess in peers.items()]
        return [self.name, f"{1e3 * times['native']:.2f}", *cells, f"{self.choice} {auto}"]


def prepare_clusters(path: Path, feed: Feed, peers: tuple[str, ...] = PEERS) -> dict[str, dict[str, Call]]:
    """The model in about as many parts as `auto` times, each as a model of its own with the inputs that it gets."""
    whole = onnx.load(path)
    with tempfile.TemporaryDirectory() as folder:
        fusewright.compile(path, cluster_maximum_nodes=len(whole.graph.node) // _PARTS + 1, dump_dir=folder).run(feed)
        files = sorted(Path(folder).glob("*.onnx"), key=lambda file: int(file.stem.split("_")[1]))
        parts = [onnx.load(file) for file in files]
    inner = sorted({port.name for part in parts for port in part.graph.input} - feed.keys())
    del whole.graph.output[:]
    whole.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, inner))
    values = feed | dict(zip(inner, fusewright.compile(whole.SerializeToString()).run(feed), strict=True))
    clusters = {}
    for part in parts:
        source, inputs = part.SerializeToString(), {port.name: values[port.name] for port in part.graph.input}
        calls: dict[str, Call] = {
            engine: partial(fusewright.compile(source, engines=engine).run, inputs) for engine in ("native", *peers)
        }
        for call in calls.values():
            call()
        clusters[f"up to {part.graph.node[-1].name}"] = calls
    return clusters


def cluster_row(name: str, calls: Mapping[str, Call], seconds: float) -> list[str]:
    times = race(calls, seconds)
    native = times.pop("native")
    return [name, f"{1e3 * native:.2f}", *(f"{peer / native:.2f}" for peer in times.values())]


def _chain(steps: int, elements: int) -> bytes:
    """Of an op whose inputs are searched for NaN."""
    body = " ".join(f"x{index + 1} = Relu(x{index})" for index in range(steps))
    text = f'<ir_version: 8, opset_import: ["": 17]> chain (float[{elements}] x0) => (x{steps}) {{ {body} }}'
    source: bytes = onnx.parser.parse_model(text).SerializeToString()
    return source


def border_row(engine: str, elements: int, seconds: float) -> list[str]:
    """What one more cluster adds to a run, and how much of that is the engine's own call."""
    feed, single = {"x0": np.ones(elements, np.float32)}, _chain(1, elements)
    calls: dict[str, Call] = {
        name: partial(fusewright.compile(source, engines=engine, cluster_maximum_nodes=1).run, feed)
        for name, source in {"one": single, "many": _chain(_CLUSTERS, elements)}.items()
    }
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        Path(file.name).write_bytes(single)
        if engine == "openvino":
            calls["bare"] = bare_calls.openvino_call(single, _THREADS)
        else:
            calls["bare"] = _direct(engine, Path(file.name), feed)
    times = {name: 1e6 * own for name, own in race(calls, seconds).items()}
    border = (times["many"] - times["one"]) / (_CLUSTERS - 1)
    return [engine, str(4 * elements), *(f"{time:.1f}" for time in (border, times["bare"], border - times["bare"]))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_case_arguments(parser)
    parser.add_argument("--borders", action="store_true", help="time the engines' borders instead")
    parser.add_argument("--clusters", action="store_true", help="time each model's parts on each engine instead")
    parser.add_argument("--seconds", type=float, default=10, help="the most for each comparison; default: %(default)s")
    arguments = parser.parse_args()
    keep_freed_memory()
    if arguments.borders:
        rows = [border_row(engine, elements, arguments.seconds) for engine in PEERS for elements in (4, 4096)]
        print(table(["engine", "bytes", "microseconds a border", "the engine's bare call", "our share"], rows))
        return
    cases = cases_from_arguments(parser, arguments)
    if arguments.clusters:
        for case in cases:
            clusters = prepare_clusters(case.model_path, case.feed(1))
            rows = [cluster_row(name, calls, arguments.seconds / _PARTS) for name, calls in clusters.items()]
            print(table([case.name, "native, ms", *(f"{peer} over native" for peer in PEERS)], rows), end="\n\n")
        return
    rows = [Contest.prepare(case).row(arguments.seconds) for case in cases]
    print(table(["ms (over a direct call) and error", "native", *PEERS, "auto (over the best)"], rows))


if __name__ == "__main__":
    main()
