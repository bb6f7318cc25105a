"""ONNX's own tests of single ops. Each passes, or is refused for a reason that is listed here."""

import re
import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.backend.test.loader import load_model_tests

import fusewright
from onnx_cases import each_engine, load

UNSUPPORTED_OPS = {
    "BitCast", "BlackmanWindow", "CausalConvWithState", "DFT", "DeformConv",
    "DequantizePacked", "Det", "GroupedMatMul", "HammingWindow", "HannWindow", "ImageDecoder",
    "LinearAttention", "LogCumSumExp", "MelWeightMatrix",
    "Pack", "RegexFullMatch", "RoiAlign", "STFT",
    "StringNormalizer", "TfIdfVectorizer", "Unpack",
}  # fmt: skip

# What else may be refused: a pattern for the test's name, and one for the message.
EXPECTED_REFUSALS = [
    (r"string", r"element type \w+ is not supported"),
    (r"_seq|_opt", "input|not supported"),
    (r"if_seq|if_opt|split_to_sequence", "is a sequence|attribute type 13"),
    (r"scatter.*_mean", "reduction 'mean' is not supported"),
    (r"training", "training mode is not supported"),
]

# The stored result counts the part of a last window that hangs over the padding. ONNX Runtime does not, and exported
# models rely on that.
CHECKED_AGAINST_ONNX_RUNTIME = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"

# Their stored results hold NumPy's random numbers.
RANDOM = r"bernoulli|training_dropout(?!_zero)"

# The inputs that steer sizes, and so have to be constants, by op.
SIZE_INPUTS = {
    "AffineGrid": [1], "CenterCropPad": [1], "Col2Im": [1, 2], "ConstantOfShape": [0], "CumProd": [1], "CumSum": [1],
    "Dropout": [1, 2], "Expand": [1], "If": [0], "MaxUnpool": [2], "OneHot": [1], "Pad": [1, 3], "Range": [0, 1, 2],
    "Reduce": [1], "Reshape": [1], "Resize": [2, 3], "Slice": [1, 2, 3, 4], "Split": [1], "Squeeze": [1], "Tile": [1],
    "TopK": [1], "Unsqueeze": [1], "Upsample": [1],
}  # fmt: skip


def single_op_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = load_model_tests(kind="node")
    single_ops = [case for case in cases if len(case.model.graph.node) == 1 and "_expanded" not in case.name]
    fixed = [case for case in single_ops if not re.search(RANDOM, case.name)]
    return [case for case in fixed if not case.model.graph.node[0].domain]


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def with_constant_sizes(case):
    """The case's model with the inputs that steer sizes made initializers, and a feed of the others."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    graph = model.graph
    feed = {port.name: as_array(value) for port, value in zip(graph.input, case.data_sets[0][0], strict=True)}
    node = graph.node[0]
    indices = SIZE_INPUTS.get("Reduce" if node.op_type.startswith("Reduce") else node.op_type, [])
    steering = {name for index, name in enumerate(node.input) if index in indices}
    for port in [port for port in graph.input if port.name in steering]:
        graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(feed.pop(port.name)), port.name))
        graph.input.remove(port)
    return model, feed


def is_expected_refusal(case, message):
    if case.model.graph.node[0].op_type in UNSUPPORTED_OPS:
        return "not supported" in message
    return any(re.search(name, case.name.lower()) and re.search(text, message) for name, text in EXPECTED_REFUSALS)


@each_engine
@pytest.mark.parametrize("case", single_op_cases(), ids=lambda case: case.name.removeprefix("test_"))
def test_node(case, engine):
    model, feed = with_constant_sizes(case)
    try:
        outputs = load(model, engine).run(feed)
    except fusewright.Error as error:
        if is_expected_refusal(case, str(error)):
            return
        raise
    assert case.model.graph.node[0].op_type not in UNSUPPORTED_OPS
    results = case.data_sets[0][1]
    if case.name == CHECKED_AGAINST_ONNX_RUNTIME:
        results = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)
    for actual, stored in zip(outputs, results, strict=True):
        expected = np.asarray(as_array(stored))
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind in "biu":
            np.testing.assert_array_equal(actual, expected)
        else:
            # The expected 16-bit results were rounded at every step, and ours only at the end.
            rtol = {"float16": 4e-3, "bfloat16": 2e-2}.get(expected.dtype.name, case.rtol)
            np.testing.assert_allclose(actual.astype("f8"), expected.astype("f8"), rtol=rtol, atol=max(case.atol, 1e-6))
