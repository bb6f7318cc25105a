"""Times a call from Python on a tiny model, beside ONNX Runtime's."""

import os
from collections.abc import Callable
from statistics import median
from timeit import timeit

import numpy as np
import onnx.parser

import fusewright

from .markdown import table

_MODEL = """
<ir_version: 8, opset_import: ["": 17]>
tiny (float[batch, 4] x) => (float[batch, 4] y) <float[4] bias = {1, 2, 3, 4}> {
    sum = Add(x, bias)
    y = Relu(sum)
}
"""
_ROUNDS = 25
_CALLS = 2000


def main() -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Must precede the import.
    import onnxruntime

    source = onnx.parser.parse_model(_MODEL).SerializeToString()
    model = fusewright.compile(source)
    session = onnxruntime.InferenceSession(source, providers=["CPUExecutionProvider"])
    ours = fusewright.InferenceSession(source)
    feed = {"x": np.array([[-3, -2, -1, 0]], dtype=np.float32)}
    calls: dict[str, Callable[[], object]] = {
        "fusewright": lambda: model.run(feed),
        "fusewright.InferenceSession": lambda: ours.run(["y"], feed),
        "onnxruntime": lambda: session.run(["y"], feed),
    }
    np.testing.assert_array_equal(model.run(feed), session.run(["y"], feed))

    rounds = [[timeit(call, number=_CALLS) / _CALLS for call in calls.values()] for _ in range(_ROUNDS)]
    rows = [[name, f"{1e6 * median(times):.2f}"] for name, *times in zip(calls, *rounds, strict=True)]
    print(table(["runtime", "microseconds a call"], rows))


if __name__ == "__main__":
    main()
