"""Times each kernel JSON file that has no matmul or convolution, beside jax.jit and PyTorch's Inductor.

Each contender has a process of its own. They take turns in short bursts, and those that wait are stopped.
"""

import argparse
import json
import math
import multiprocessing
import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import geometric_mean, median
from time import perf_counter
from typing import Any

import numpy as np

import fusewright
from kernel_numpy import attributes_of, inputs_of, operators_of

from ..markdown import table
from .contenders import CONTENDERS
from .floor import write_part

Record = dict[str, Any]

_OURS, *_PEERS = CONTENDERS
_ROUNDS = 5
_MANY_ELEMENTS = 1e6
_MANY_BYTES = 16e6
# The peers take each output from malloc, which would otherwise give large blocks back and fault them in on every call.
_KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**32)}


class Worker:
    def __init__(self, python: str, contender: str, stack: ExitStack) -> None:
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"} | ({} if contender == _OURS else _KEEP_FREED_MEMORY)
        command = [python, "-m", "bench.kernels.worker", contender]
        self._process = stack.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment)
        )
        stack.callback(self._process.send_signal, signal.SIGCONT)

    def ask(self, **request: object) -> Any:
        assert self._process.stdin and self._process.stdout
        self._process.send_signal(signal.SIGCONT)
        print(json.dumps(request), file=self._process.stdin, flush=True)
        reply = self._process.stdout.readline() or sys.exit(f"{self._process.args!r} ended at {request}")
        self._process.send_signal(signal.SIGSTOP)
        return json.loads(reply)


def sizes_of(kernel: Record) -> Record:
    """The elements of the largest tensor, and the bytes that must be read and written."""
    operators = operators_of(kernel)
    fakes = {op["output_desc"][0]["tensor_name"] for op in operators if attributes_of(op).get("fake_output")}
    assigned = [inputs_of(op)[0] for op in operators if op["name"] in ("Assign", "InplaceAssign")]
    moved = inputs_of(kernel) + assigned + [x for x in kernel["output_desc"] if x["tensor_name"] not in fakes]
    return {
        "elements": max(math.prod(x["shape"]) for x in moved + [op["output_desc"][0] for op in operators]),
        "bytes": sum(math.prod(x["shape"]) * np.dtype(x["data_type"]).itemsize for x in moved),
    }


def compile_seconds(path: Path) -> float | None:
    """None for a kernel that is no part of the benchmark."""
    if any(op["name"] in ("MatMul", "BatchMatMul", "Conv2D") for op in operators_of(json.loads(path.read_text()))):
        return None
    start = perf_counter()
    try:
        fusewright.compile(path, cache=False)
    except fusewright.Unsupported as refusal:
        print(f"Left out: {refusal}", file=sys.stderr)
        return None
    return perf_counter() - start


def measured_bandwidth(path: Path) -> float:
    return 1e9 * float(re.findall(r"([\d.]+) GB/s", fusewright.compile(path, cache=False).explain())[0])


def race(path: Path, workers: dict[str, Worker], seconds: float) -> Record:
    record = {name: worker.ask(load=str(path)) for name, worker in workers.items()}
    times: dict[str, list[float]] = {name: [] for name in workers}
    for _ in range(_ROUNDS):
        for name, worker in workers.items():
            times[name] += worker.ask(burst=seconds / _ROUNDS)["times"]
    return {name: record[name] | {"seconds": median(times[name])} for name in workers}


def seconds_in_cache(path: Path, ours: Worker, seconds: float) -> float | None:
    """The time on a part of the data, scaled to all of it."""
    kernel = json.loads(path.read_text())
    with tempfile.TemporaryDirectory() as folder:
        part = Path(folder, path.name)
        if not write_part(kernel, part):
            return None
        scale = sizes_of(kernel)["bytes"] / sizes_of(json.loads(part.read_text()))["bytes"]
        return float(scale * race(part, {_OURS: ours}, seconds)[_OURS]["seconds"])


def ratio(record: Record) -> float:
    peers = [record[name]["seconds"] for name in _PEERS if name in record]
    return float(min(peers) / record[_OURS]["seconds"]) if peers else math.nan


def row(name: str, record: Record) -> list[str]:
    cells = [name, f"{record['bytes'] / 1e6:.2f}"]
    for timing in map(record.get, CONTENDERS):
        cells += [f"{timing['seconds'] * 1e6:.1f}", f"{timing['error']:.0e}"] if timing else ["", ""]
    speed, bandwidth = record["bytes"] / record[_OURS]["seconds"], record.get("bandwidth")
    of_bandwidth = f"{speed / bandwidth:.0%} of {bandwidth / 1e9:.0f} GB/s" if bandwidth else ""
    in_cache = f"{record['in cache'] * 1e6:.0f}" if record.get("in cache") else ""
    return [*cells, f"{ratio(record):.2f}", of_bandwidth, in_cache, f"{record['compile'] * 1e3:.0f}"]


def report(records: dict[str, Record]) -> None:
    times = [title for name in CONTENDERS for title in (f"{name}, µs", "Error")]
    header = ["Kernel", "MB", *times, "Ratio", "Bandwidth", "In cache, µs", "Compile, ms"]
    large = {name: record for name, record in records.items() if record["elements"] > _MANY_ELEMENTS}
    small = {name: record for name, record in records.items() if name not in large}
    for title, part in (("Up to a million elements", small), ("Over a million elements", large), ("All", records)):
        if not part:
            continue
        if part is not records:
            print(table(header, [row(*entry) for entry in sorted(part.items())]), end="\n\n")
        ratios = [ratio(record) for record in part.values()]
        print(f"{title}: {len(part)} kernels, geometric mean {geometric_mean(ratios):.2f}, least {min(ratios):.2f}\n")
    print(f"Median compilation: {median(record['compile'] for record in records.values()) * 1e3:.1f} ms")
    versions = {f"{name} {one[name]['version']}" for one in records.values() for name in CONTENDERS if name in one}
    print(", ".join(sorted(versions)))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.kernels", description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, help="folders of .info files, or files")
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--seconds", type=float, default=0.2, help="to time each contender for, on each kernel")
    parser.add_argument("--record", type=Path, help="a JSON file that keeps the results, so that runs add up")
    for peer in _PEERS:
        parser.add_argument(f"--{peer}-python", default=sys.executable, help="an interpreter that has it")
    arguments = parser.parse_args()
    files = [file for path in arguments.paths for file in (sorted(path.glob("*.info")) if path.is_dir() else [path])]

    # A new process for each, so that no kernel finds code that another has made.
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        compiles = {file: seconds for file in files if (seconds := pool.apply(compile_seconds, [file]))}
    if not compiles:
        parser.error("there is no kernel to time")

    records = json.loads(arguments.record.read_text()) if arguments.record and arguments.record.exists() else {}
    with ExitStack() as stack:
        workers = {
            name: Worker(getattr(arguments, f"{name}_python", sys.executable), name, stack)
            for name in arguments.contenders
        }
        for file, seconds in compiles.items():
            facts = sizes_of(json.loads(file.read_text())) | {"compile": seconds}
            records[file.stem] = records.get(file.stem, {}) | facts | race(file, workers, arguments.seconds)
            if facts["bytes"] > _MANY_BYTES and _OURS in workers:
                records[file.stem]["in cache"] = seconds_in_cache(file, workers[_OURS], arguments.seconds)
                records[file.stem]["bandwidth"] = measured_bandwidth(file)
            if arguments.record:
                arguments.record.write_text(json.dumps(records))
    if timed := {name: record for name, record in records.items() if _OURS in record}:
        report(timed)


if __name__ == "__main__":
    main()
