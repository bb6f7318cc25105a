"""ONNX's own node tests, unchanged, through `fusewright.backend`. Each passes, or is refused as docs/ops.md lists."""

import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.backend.test.loader import load_model_tests

import fusewright
from fusewright import backend
from onnx_cases import each_engine

# The stored result counts the part of a last window that hangs over the padding. ONNX Runtime does not, and exported
# models rely on that.
CHECKED_AGAINST_ONNX_RUNTIME = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
# The stored results are what NumPy's generator drew. The tests of the random ops check their distributions.
RANDOM = re.compile(r"test_(bernoulli.*|training_dropout(_default)?(_mask)?)")


def names_refused_in_the_docs():
    docs = (Path(__file__).parents[2] / "docs/ops.md").read_text()
    return set(re.findall(r"`([\w.]+)`", docs.partition("## Refused")[2].partition("\n## ")[0]))


REFUSED = names_refused_in_the_docs()
with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    CASES = load_model_tests(kind="node")


def has_strings(case):
    graph = case.model.graph
    return any(port.type.tensor_type.elem_type == onnx.TensorProto.STRING for port in [*graph.input, *graph.output])


def refused_names(case):
    names = {name for node in case.model.graph.node for name in (node.op_type, node.domain)} & REFUSED
    return names | {"string"} if has_strings(case) else names


def as_value(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def assert_matches(actual, stored, case):
    if stored is None or isinstance(stored, list):
        assert type(actual) is type(stored)
        for actual_item, stored_item in zip(actual or [], stored or [], strict=True):
            assert_matches(actual_item, stored_item, case)
        return
    expected = np.asarray(as_value(stored))
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if RANDOM.fullmatch(case.name):
        return
    if expected.dtype.kind in "biuc":
        np.testing.assert_array_equal(actual, expected)
    else:
        # The expected 16-bit results were rounded at every step, and ours only at the end.
        rtol = {"float16": 4e-3, "bfloat16": 2e-2}.get(expected.dtype.name, case.rtol)
        np.testing.assert_allclose(actual.astype("f8"), expected.astype("f8"), rtol=rtol, atol=max(case.atol, 1e-6))


def check_case(case, **options):
    prepared = backend.prepare(case.model, cache=False, **options)
    for stored_inputs, results in case.data_sets:
        inputs = [as_value(value) for value in stored_inputs]
        if case.name == CHECKED_AGAINST_ONNX_RUNTIME:
            results = onnxruntime.InferenceSession(case.model.SerializeToString()).run(None, {"x": inputs[0]})
        for actual, stored in zip(prepared.run(inputs), results, strict=True):
            assert_matches(actual, stored, case)


@each_engine
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name.removeprefix("test_"))
def test_node(case, engine):
    if names := refused_names(case):
        with pytest.raises(fusewright.Error, match=f"({'|'.join(names)}).* not supported"):
            backend.prepare(case.model, engines=[engine], fallback=False)
        return
    check_case(case, engines=[engine], fallback=False)


def test_stored_results_are_met_on_97_percent_of_the_numeric_tests():
    numeric = [case for case in CASES if not has_strings(case)]
    met = [case for case in numeric if not refused_names(case) and not RANDOM.fullmatch(case.name)]
    assert len(met) - 1 >= 0.97 * len(numeric), f"{len(met) - 1} of {len(numeric)}"


def test_runs_a_node_and_names_its_outputs():
    node = onnx.helper.make_node("Clip", ["x", "", "most"], ["y"])
    outputs = backend.run_node(node, [np.float32([1, 5]), np.float32(2)], opset_version=13)
    assert outputs["y"].tolist() == outputs[0].tolist() == [1, 2]


def test_refuses_another_device():
    assert backend.supports_device("CPU")
    with pytest.raises(fusewright.Error, match="device 'CUDA' is not supported"):
        backend.prepare(CASES[0].model, "CUDA")
