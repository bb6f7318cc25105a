"""Small models for the tests of the interfaces, and the built programs that run them."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

BUILD = Path(__file__).parents[2] / "build"

WEIGHTS = np.random.default_rng(0).standard_normal((16, 24), dtype=np.float32)


def parse(graph, **initializers):
    """Serialises a graph in ONNX's text syntax, less its name."""
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 17]> test {graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in initializers.items())
    return model.SerializeToString()


def dense_layer(rows="rows"):
    """y = relu(x @ WEIGHTS)"""
    return parse(
        f"(float[{rows}, 16] x) => (float[{rows}, 24] y) {{ product = MatMul(x, w) y = Relu(product) }}", w=WEIGHTS
    )


def dense_layer_result(x):
    return np.maximum(x.astype(np.float64) @ WEIGHTS, 0)


def random_floats(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def save(model, folder, name="model.onnx"):
    path = folder / name
    path.write_bytes(model)
    return path


def run_program(*arguments, program="fusewright", **options):
    return subprocess.run([BUILD / program, *map(str, arguments)], capture_output=True, text=True, **options)


def explained(model, feed, topic):
    """What the lines of `explain` that start with this word say."""
    return [line.removeprefix(topic).strip() for line in model.explain(feed).splitlines() if line.startswith(topic)]


def relative_error(result, reference):
    return np.linalg.norm(result - reference) / np.linalg.norm(reference)


def endless_loop():
    """Counts to `trips`."""
    return parse(
        """(int64 trips) => (float count) {
            count = Loop<body = step (int64 i, bool go, float before) => (bool again, float after) {
                again = Identity(go)
                after = Add(before, one)
            }>(trips, yes, zero)
        }""",
        yes=np.array(True),
        zero=np.array(0, np.float32),
        one=np.array(1, np.float32),
    )


def chain(layers, width):
    """Layers of growing width, so that each needs code of its own."""
    steps = "\n".join(f"p{i} = MatMul(x{i}, w{i}) x{i + 1} = Softmax(p{i})" for i in range(layers))
    sizes = [width + i // 2 if i % 2 else 2 for i in range(layers + 1)]
    weights = {f"w{i}": random_floats(sizes[i], sizes[i + 1]) for i in range(layers)}
    return parse(f"(float[3, 2] x0) => (float[3, {sizes[-1]}] x{layers}) {{ {steps} }}", **weights)


def run_python(script, *flags):
    """Runs it in a new interpreter, which must end well, and returns what it printed."""
    paths = os.pathsep.join(map(str, [BUILD / "python", BUILD.parent, Path(__file__).parent]))
    command = [sys.executable, *flags, "-c", textwrap.dedent(script)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, env=os.environ | {"PYTHONPATH": paths})
    assert done.returncode == 0, f"status {done.returncode}: {done.stderr}"
    return done.stdout
