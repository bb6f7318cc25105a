"""Models of one node, and their comparison with ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper

from onnx_cases import load

MICROSOFT = "com.microsoft"


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def int32(values):
    return np.array(values, np.int32)


def single_node(op, inputs, outputs=1, domain="", opset=21, constant=(), **attributes):
    """A model and its feed. An input of None is omitted, and those numbered in `constant` are initializers."""
    names = ["" if array is None else f"x{index}" for index, array in enumerate(inputs)]
    feed = {name: np.asarray(array) for name, array in zip(names, inputs, strict=True) if name}
    initializers = [onnx.numpy_helper.from_array(feed.pop(f"x{index}"), f"x{index}") for index in constant]
    results = [f"y{index}" for index in range(outputs)] if isinstance(outputs, int) else outputs
    graph = helper.make_graph(
        [helper.make_node(op, names, results, domain=domain, **attributes)],
        op,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in feed.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in results if name],
        initializers,
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid(MICROSOFT, 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feed


def assert_same_as_onnx_runtime(case, engine, atol=2e-5):
    model, feed = case
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)
    for actual, wanted in zip(load(model, engine).run(feed), expected, strict=True):
        assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
        np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=atol)
