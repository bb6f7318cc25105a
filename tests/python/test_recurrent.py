"""RNN, GRU and LSTM with every attribute, against ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest

import fusewright
from onnx_cases import build, each_engine, load
from small_models import random_floats

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
FEATURES = 5
BOTH = 'direction = "bidirectional"'


def layer(op, attributes="", inputs="x, w, r, b", hidden=20, dtype="float32"):
    directions = 2 if BOTH in attributes else 1
    width = GATES[op] * hidden
    shapes = {"w": (width, FEATURES), "r": (width, hidden), "b": (2 * width,), "p": (3 * hidden,)}
    names = inputs.split(", ")
    weights = {
        name: (random_floats(directions, *shape, seed=seed) / np.sqrt(hidden)).astype(dtype)
        for seed, (name, shape) in enumerate(shapes.items())
        if name in names
    }
    element = {"float32": "float", "float64": "double"}.get(dtype, dtype)
    ports = [f"{element}[?, ?, ?] {name}" for name in ("x", "h", "c") if name in names] + ["int32[?] n"] * (
        "n" in names
    )
    results = ["y", "last", "memory"][: 3 if op == "LSTM" else 2]
    node = f"{', '.join(results)} = {op}<hidden_size = {hidden}{', ' * bool(attributes)}{attributes}>({inputs})"
    return build(f"({', '.join(ports)}) => ({', '.join(results)}) {{ {node} }}", **weights)


def feed_for(model, steps, batch):
    directions, _, hidden = next(tensor.dims for tensor in model.graph.initializer if tensor.name == "r")
    feed = {
        "x": random_floats(steps, batch, FEATURES),
        "h": random_floats(directions, batch, hidden, seed=1),
        "c": random_floats(directions, batch, hidden, seed=2),
        "n": (steps - 2 * np.arange(batch, dtype=np.int32)).clip(0),
    }
    return {port.name: feed[port.name] for port in model.graph.input}


def assert_close(outputs, expected, tolerance=2e-5):
    for output, wanted in zip(outputs, expected, strict=True):
        assert output.shape == wanted.shape
        np.testing.assert_allclose(output, wanted, rtol=tolerance, atol=tolerance)


@each_engine
@pytest.mark.parametrize(
    ("op", "attributes", "inputs"),
    [
        ("RNN", "", "x, w, r"),
        ("RNN", f'{BOTH}, activations = ["Relu", "Softsign"], clip = 0.7', "x, w, r, b, n, h"),
        ("GRU", 'direction = "reverse"', "x, w, r, b, n, h"),
        ("GRU", f"{BOTH}, linear_before_reset = 1, clip = 0.9", "x, w, r, b, n"),
        ("GRU", "linear_before_reset = 1", "x, w, r, , , h"),
        ("LSTM", "", "x, w, r, b"),
        ("LSTM", f"{BOTH}, clip = 0.8", "x, w, r, b, n, h, c, p"),
        ("LSTM", "input_forget = 1", "x, w, r, , , , c"),
        (
            "LSTM",
            f'{BOTH}, activations = ["HardSigmoid", "LeakyRelu", "ScaledTanh", "Sigmoid", "Elu", "Affine"], '
            "activation_alpha = [0.3, 0.1, 0.9, 0.8, 0.5], activation_beta = [0.4, 1.2, 0.1]",
            "x, w, r, b",
        ),
    ],
)
def test_attributes(engine, op, attributes, inputs):
    source = layer(op, attributes, inputs)
    model, peer = load(source, engine), onnxruntime.InferenceSession(source.SerializeToString())
    for steps, batch in [(6, 4), (1, 1), (9, 1)]:
        feed = feed_for(source, steps, batch)
        assert_close(model.run(feed), peer.run(None, feed))


@each_engine
@pytest.mark.parametrize("op", GATES)
def test_the_batch_may_come_first(engine, op):
    usual = layer(op, BOTH, "x, w, r, b, n, h")
    feed = feed_for(usual, 5, 3)
    y, *states = load(usual, engine).run(feed)
    swapped = feed | {name: feed[name].swapaxes(0, 1) for name in "xh"}
    outputs = load(layer(op, f"{BOTH}, layout = 1", "x, w, r, b, n, h"), engine).run(swapped)
    assert_close(outputs, [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)])


@each_engine
@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 3e-3), ("float64", 1e-5)])
def test_other_types(engine, dtype, tolerance):
    x = random_floats(7, 2, FEATURES)
    outputs = load(layer("LSTM", dtype=dtype), engine).run({"x": x.astype(dtype)})
    assert {output.dtype.name for output in outputs} == {dtype}
    assert_close(outputs, load(layer("LSTM")).run({"x": x}), tolerance)


def test_opset_7():
    source = layer("LSTM", BOTH)
    feed = feed_for(source, 4, 2)
    expected = load(source).run(feed)
    source.opset_import[0].version = 7
    assert_close(load(source).run(feed), expected)


@each_engine
def test_no_steps_leave_the_state(engine):
    source = layer("GRU", BOTH, "x, w, r, b, , h")
    feed = feed_for(source, 0, 3)
    assert_close(load(source, engine).run(feed), [np.zeros((0, 2, 3, 20)), feed["h"]])


@pytest.mark.parametrize("hidden", [48, 300])
def test_new_lengths_and_batches_generate_no_code(hidden):
    source = layer("LSTM", BOTH, hidden=hidden)
    model, peer = load(source, "native"), onnxruntime.InferenceSession(source.SerializeToString())
    for sizes in [(3, 2), (3, 1)]:
        model.run(feed_for(source, *sizes))
    variants = model.variant_count
    for sizes in [(30, 1), (2, 9), (17, 3)]:
        feed = feed_for(source, *sizes)
        assert_close(model.run(feed), peer.run(None, feed))
    assert model.variant_count == variants


@pytest.mark.parametrize("length", [-1, 4])
def test_a_length_beyond_the_steps_is_refused(length):
    source = layer("RNN", inputs="x, w, r, b, n")
    with pytest.raises(fusewright.Error, match="RNN 'y'"):
        load(source, "native").run(feed_for(source, 3, 2) | {"n": np.int32([2, length])})


@pytest.mark.parametrize(
    ("attributes", "inputs", "message"),
    [
        ("", "x, r, w", "R must have shape"),
        ("", "x, w, r, r", "B must have shape"),
        ("", "x, w, r, b, , h, c", "input 6 .* is not expected"),
        ('activations = ["Tanh"]', "x, w, r", "must have 2 names"),
        ('activations = ["Tanh", "Cube"]', "x, w, r", "activation 'Cube' is not supported"),
        ('direction = "up"', "x, w, r", "direction 'up' is not supported"),
        ("input_forget = 1", "x, w, r", "attribute 'input_forget' is not supported"),
    ],
)
def test_misuse_names_the_node_and_the_cause(attributes, inputs, message):
    source = layer("GRU", attributes, inputs)
    with pytest.raises(fusewright.Error, match=f"GRU 'y': .*{message}"):
        load(source).run(feed_for(source, 3, 2))
