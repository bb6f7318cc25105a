"""Prints the resident memory of a process as it makes 100,000 calls, with other sizes each time."""

import os
from pathlib import Path

import numpy as np
import onnx.parser

import fusewright

from .markdown import table

# Attention, and then a stage whose sizes depend on the data.
_MODEL = """
<ir_version: 8, opset_import: ["": 17]>
attend (float[batch, queries, 32] q, float[batch, keys, 32] k) => (float[batch, queries, 32] y, float[n] kept)
<float limit = {0.5}> {
    turned = Transpose<perm = [0, 2, 1]>(k)
    scores = MatMul(q, turned)
    shares = Softmax(scores)
    y = MatMul(shares, k)
    large = Greater(y, limit)
    marks = NonZero(large)
    places = Transpose(marks)
    picked = GatherND(y, places)
    kept = Tanh(picked)
}
"""
_CALLS = 100_000
_READINGS = 10
_MOST_BATCH, _MOST_LENGTH = 4, 160


def _resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def resident_megabytes_during(calls: int) -> list[float]:
    """A reading after each tenth of the calls."""
    session = fusewright.InferenceSession(onnx.parser.parse_model(_MODEL).SerializeToString())
    random = np.random.default_rng(0)
    data = random.standard_normal((_MOST_BATCH, _MOST_LENGTH, 32), dtype=np.float32)

    def run(batch: int, queries: int, keys: int) -> None:
        session.run(None, {"q": data[:batch, :queries], "k": data[:batch, :keys]})

    readings = []
    for _ in range(_READINGS):
        for sizes in random.integers(
            1, [_MOST_BATCH, _MOST_LENGTH, _MOST_LENGTH], (calls // _READINGS, 3), endpoint=True
        ):
            run(*sizes)
        readings.append(_resident_megabytes())
    return readings


def main() -> None:
    readings = enumerate(resident_megabytes_during(_CALLS), start=1)
    print(table(["calls", "resident MB"], [[f"{n * _CALLS // _READINGS:,}", f"{size:.1f}"] for n, size in readings]))


if __name__ == "__main__":
    main()
