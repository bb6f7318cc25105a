"""Times recurrent layers, loops and data-dependent sizes beside ONNX Runtime, and prints the error between the two."""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx.parser
from numpy.typing import NDArray

from .beside_ort import HEADER, Case, Feed, race
from .markdown import table

_random = np.random.default_rng(0)


def _floats(*shape: int, scale: float = 1) -> NDArray[np.float32]:
    return scale * _random.standard_normal(shape, dtype=np.float32)


def _model(graph: str, **weights: NDArray[Any]) -> bytes:
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> case {graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    return bytes(model.SerializeToString())


def _recurrent(op: str, steps: int, batch: int, hidden: int, directions: int = 1) -> Case:
    width = {"RNN": 1, "GRU": 3, "LSTM": 4}[op] * hidden
    options = ', direction = "bidirectional"' * (directions == 2) + ", linear_before_reset = 1" * (op == "GRU")
    model = _model(
        f"(float[t, n, {hidden}] x) => (float[] y) {{ y = {op}<hidden_size = {hidden}{options}>(x, w, r, b) }}",
        w=_floats(directions, width, hidden, scale=hidden**-0.5),
        r=_floats(directions, width, hidden, scale=0.5 * hidden**-0.5),
        b=_floats(directions, 2 * width, scale=0.1),
    )
    name = f"{'bidirectional ' * (directions == 2)}{op}, length {steps}, batch {batch}, hidden {hidden}"
    return name, model, {"x": _floats(steps, batch, hidden)}


def _loop(name: str, step: str) -> Case:
    model = _model(
        f"""(int64 count, float[n, 64] x) => (float[1, 64] last, float[t, 1, 64] all) {{
            last, all = Loop(count, , first) <body = body(int64 i, bool go, float[1, 64] h)
                => (bool again, float[1, 64] next, float[1, 64] row) {{
                again = Identity(go) {step} sum = Add(h, item) next = Tanh(sum) row = Identity(next)
            }}>
        }}""",
        first=_floats(1, 64),
        zero=np.array([0]),
        one=np.array([1]),
    )
    return f"Loop of 1000 steps with {name}", model, {"count": np.array(1000), "x": _floats(1000, 64)}


def _detector_head() -> Case:
    model = _model(
        """(float[1, 8400, 64] x) => (float[k, 4] found, int64[k, 3] kept) {
            raw = MatMul(x, to_boxes)
            unit = Sigmoid(raw)
            boxes = Mul(unit, extent)
            logits = MatMul(x, to_scores)
            shifted = Sub(logits, prior)
            chances = Sigmoid(shifted)
            scores = Transpose<perm = [0, 2, 1]>(chances)
            kept = NonMaxSuppression<center_point_box = 1>(boxes, scores, most, overlap, least)
            which = Gather<axis = 1>(kept, two)
            flat = Squeeze(boxes)
            found = Gather(flat, which)
        }""",
        to_boxes=_floats(64, 4, scale=0.125),
        to_scores=_floats(64, 80, scale=0.125),
        extent=np.array([640, 640, 200, 200], np.float32),
        prior=np.array([3.5], np.float32),
        most=np.array([100]),
        overlap=np.array([0.5], np.float32),
        least=np.array([0.25], np.float32),
        two=np.array(2),
    )
    return "Detector head: 8400 boxes, 80 classes", model, {"x": _floats(1, 8400, 64)}


def _selection(op: str, x: NDArray[Any]) -> Case:
    result = "int64[a, b]" if op == "NonZero" else "float[a]"
    return f"{op} of {x.size} elements", _model(f"(float[n, m] x) => ({result} y) {{ y = {op}(x) }}"), {"x": x}


def _cases(piper: str | None, whisper: str | None) -> Iterator[Case]:
    for sizes in [(1, 1, 128), (100, 1, 48), (100, 1, 128), (100, 1, 256, 2), (100, 1, 512), (50, 16, 256)]:
        yield _recurrent("LSTM", *sizes)
    for sizes in [(100, 1, 128), (50, 16, 256)]:
        yield _recurrent("GRU", *sizes)
    yield _recurrent("RNN", 100, 1, 128)
    yield _loop("Gather", "item = Gather(x, i)")
    yield _loop("Slice", "start = Unsqueeze(i, zero) end = Add(start, one) item = Slice(x, start, end)")
    yield _detector_head()
    yield _selection("NonZero", np.maximum(_floats(1000, 1000), 0))
    yield _selection("Unique", np.round(_floats(100, 1000, scale=100)) + 0)
    if piper:
        # Without noise, so that the two can be compared.
        phonemes = {"input": _random.integers(1, 120, (1, 100)), "input_lengths": np.array([100])}
        yield "Piper, 100 phonemes", piper, phonemes | {"scales": np.array([0, 1, 0], np.float32)}
    if whisper:
        feed: Feed = {"input_ids": np.array([[400]]), "encoder_hidden_states": _floats(1, 1500, 384)}
        for layer in range(4):
            for part, length in [("decoder", 20), ("encoder", 1500)]:
                feed |= {
                    f"past_key_values.{layer}.{part}.{name}": _floats(1, 6, length, 64) for name in ("key", "value")
                }
        yield "Whisper-tiny's merged decoder, one token", whisper, feed | {"use_cache_branch": np.array([True])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--piper", help="a Piper voice's .onnx file")
    parser.add_argument("--whisper", help="Whisper-tiny's decoder_model_merged.onnx")
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    cases = _cases(arguments.piper, arguments.whisper)
    print(table(HEADER, [race(case, arguments.threads, bursts=9, seconds=0.9).row() for case in cases]))


if __name__ == "__main__":
    main()
