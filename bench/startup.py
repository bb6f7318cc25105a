"""Times the way to a first result, with a cold and a warm cache, beside ONNX Runtime and OpenVINO.

Each start is a new process that has imported its runtime. It loads the model, compiles it and calls it once; the time
of a steady call is then taken off. The error is relative L2 against the reference engine, the worst over outputs.
"""

import argparse
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np

from .markdown import table
from .zoo import Case, Feed, add_case_arguments, cases_from_arguments

Run = Callable[[Feed], Sequence[Any]]
Load = Callable[[str, int], Run]
"""From a model's path and a number of threads to a function that runs it."""

_STEADY_CALLS = 3


def _import_fusewright() -> Load:
    import fusewright

    return lambda path, threads: fusewright.compile(path, threads=threads).run


def _import_onnxruntime() -> Load:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    def load(path: str, threads: int) -> Run:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        return lambda feed: session.run(None, feed)

    return load


def _import_openvino() -> Load:
    # The converter sends telemetry as it is imported.
    sys.modules.update(dict.fromkeys(["openvino.tools.ovc", "openvino_telemetry"]))  # type: ignore[arg-type]
    import openvino

    def load(path: str, threads: int) -> Run:
        config = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
        request = openvino.Core().compile_model(path, "CPU", config).create_infer_request()
        return lambda feed: request.infer(feed, share_outputs=True).to_tuple()

    return load


_RUNTIMES = {"fusewright": _import_fusewright, "onnxruntime": _import_onnxruntime, "openvino": _import_openvino}


@dataclass(frozen=True)
class Start:
    milliseconds: float
    peak_megabytes: float
    error: float


def start_here(runtime: str, case: Case, threads: int, reference: Path) -> Start:
    load, feed = _RUNTIMES[runtime](), case.feed(1)
    times = [perf_counter()]
    run = load(str(case.model_path), threads)
    for _ in range(1 + _STEADY_CALLS):
        run(feed)
        times.append(perf_counter())
    first, *steady = (end - begin for begin, end in itertools.pairwise(times))
    (peak_kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    pairs = zip(run(feed), np.load(reference).values(), strict=True)
    error = np.max([np.linalg.norm(found - exact) / np.linalg.norm(exact) for found, exact in pairs])
    return Start(1e3 * (first - median(steady)), int(peak_kilobytes) / 1024, float(error))


def start_anew(runtime: str, case: Case, threads: int, cache: str, reference: str) -> Start:
    zoo = case.model_path.parents[1]
    arguments = [case.name, f"--dir={zoo}", f"--threads={threads}", f"--start={runtime}", f"--reference={reference}"]
    # NumPy's own threads would spin for a while after the import.
    environment = os.environ | {"FUSEWRIGHT_CACHE_DIR": cache, "OPENBLAS_NUM_THREADS": "1"}
    output = subprocess.check_output([sys.executable, "-m", "bench.startup", *arguments], env=environment)
    return Start(**json.loads(output))


def measure(case: Case, threads: int, rounds: int) -> list[str]:
    import fusewright

    starts = []
    with tempfile.NamedTemporaryFile(suffix=".npz") as reference:
        np.savez(reference.name, *fusewright.compile(case.model_path, engines=["reference"]).run(case.feed(1)))
        for _ in range(rounds):
            case.model_path.read_bytes()  # No contender then waits for the disk.
            with tempfile.TemporaryDirectory() as cache:
                order = ["fusewright", "fusewright", "onnxruntime", "openvino"]
                starts.append([start_anew(runtime, case, threads, cache, reference.name) for runtime in order])
    errors = np.max([[start.error for start in one_round] for one_round in starts], axis=0)
    times = [median(start.milliseconds for start in column) for column in zip(*starts, strict=True)]
    peaks = [max(start.peak_megabytes for start in column) for column in zip(*starts, strict=True)]
    cold, warm, onnxruntime, openvino = times
    cells = [f"{time:.0f} ({peak:.0f})" for time, peak in zip(times, peaks, strict=True)]
    return [
        case.name,
        *cells,
        f"{onnxruntime / warm:.1f}",
        f"{cold / openvino:.2f}",
        ", ".join(f"{error:.0e}" for error in errors),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.startup", description=__doc__)
    add_case_arguments(parser)
    parser.add_argument("--threads", type=int, default=2, help="default: %(default)s")
    parser.add_argument("--rounds", type=int, default=5, help="default: %(default)s")
    parser.add_argument("--start", choices=_RUNTIMES, help="time one start in this process, and print it as JSON")
    parser.add_argument("--reference", type=Path, help="with --start, the exact outputs as .npz")
    args = parser.parse_args()
    cases = cases_from_arguments(parser, args)
    if args.start:
        print(json.dumps(asdict(start_here(args.start, cases[0], args.threads, args.reference))))
        return

    header = [
        "Model",
        "Cold",
        "Warm",
        "ONNX Runtime",
        "OpenVINO f32",
        "ONNX Runtime / warm",
        "Cold / OpenVINO",
        "Error of each",
    ]
    print(f"Median ms of {args.rounds} starts and, in brackets, the peak of the process in MB.\n")
    print(table(header, [measure(case, args.threads, args.rounds) for case in cases]))


if __name__ == "__main__":
    main()
