"""Building models for the tests of the reader and the ops, and running them on each engine."""

import numpy as np
import onnx
import onnx.parser
import pytest

import fusewright

each_engine = pytest.mark.parametrize("engine", ["reference", "native"])


def build(graph, opset=17, functions="", **initializers):
    """A model from a graph in ONNX's text syntax, less its name. Functions go in the domain "local"."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>'
    model = onnx.parser.parse_model(f"{header} test {graph} {functions}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in initializers.items())
    return model


def load(model, engine="reference"):
    return fusewright.compile(model.SerializeToString(), engines=[engine], fallback=False)


def floats(values):
    return np.array(values, np.float32)


def integers(*values):
    return np.array(values, np.int64)
