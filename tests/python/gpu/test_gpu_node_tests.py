"""ONNX's own node tests, on the native engine on a GPU."""

import pytest

import test_onnx_node_tests as node_tests


@pytest.mark.sampled(8)
@pytest.mark.parametrize("case", node_tests.CASES, ids=lambda case: case.name.removeprefix("test_"))
def test_node(case, native_on_gpu):
    node_tests.test_node(case, "native")
