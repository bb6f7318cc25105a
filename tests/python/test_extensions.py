"""Custom ops, and the examples of each kind of extension."""

import re
from pathlib import Path

import numpy as np
import onnx.parser
import pytest

import fusewright
from onnx_cases import floats
from small_models import parse, run_program, run_python, save

EXAMPLES = Path(__file__).parents[2] / "examples"
SINES = parse("(float[1, 3] x) => (y) { a = Neg(x) b = Sin(a) c = Sin(b) y = Abs(c) }")


def with_domain(graph):
    header = '<ir_version: 9, opset_import: ["": 17, "com.example": 1]>'
    return onnx.parser.parse_model(f"{header} test {graph}").SerializeToString()


SORTING = with_domain("(float[1, 3] x) => (y) { a = Neg(x) b = com.example.Sort<descending = 1>(a) y = Add(b, x) }")


def run_example(name, *arguments):
    arguments = [str(EXAMPLES / name), *map(str, arguments)]
    return run_python(f"import runpy, sys; sys.argv = {arguments!r}; runpy.run_path(sys.argv[0])")


def test_the_example_of_an_engine_in_python(tmp_path):
    assert "placed   2 nodes on sines, in 1 cluster" in run_example("python_engine.py", save(SINES, tmp_path))


def test_the_example_of_an_op_in_python(tmp_path):
    assert run_example("python_op.py", save(SORTING, tmp_path), 3, 1, 2).split() == ["2.0", "-1.0", "-1.0"]


def test_the_example_of_an_engine_in_cpp(tmp_path):
    done = run_program(save(SINES, tmp_path), program="cpp_engine")
    np.testing.assert_allclose(floats(done.stdout.split()), np.abs(np.sin(np.sin([-3, -1, -2]))), rtol=1e-5)


def test_the_example_of_an_op_in_cpp(tmp_path):
    assert run_program(save(SORTING, tmp_path), program="cpp_op").stdout.split() == ["2", "-1", "-1"]


def test_an_op_in_a_branch_gives_sizes_of_its_own():
    def positives(x, omitted, *, label):
        assert (omitted, label) == (None, "kept")
        return x[x > 0], x

    fusewright.register_op("com.example", "Positives", positives)
    model = fusewright.compile(
        with_domain("""(float[n] x, bool go) => (y, z) {
            picked, z = If(go) <then_branch = a () => (p, q) { p, q = com.example.Positives<label = "kept">(x, "") },
                                else_branch = b () => (r, s) { r = Neg(x) s = Neg(x) }>
            y = Add(picked, picked)
        }""")
    )
    for x, go, expected in [([1, -2, 3], True, [2, 6]), ([4, 5, 6], True, [8, 10, 12]), ([1], False, [-2])]:
        feed = {"x": floats(x), "go": np.array(go)}
        y, z = model.run(feed)
        assert y.tolist() == expected and not np.shares_memory(z, feed["x"])
    assert re.search("custom Positives", model.explain({"x": floats([1]), "go": np.array(True)}))


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: (x, x), fusewright.Error, "Faulty 'y': it gave 2 outputs, but the node has 1"),
        (lambda x: "text", fusewright.Error, "Faulty 'y': .* not supported"),
        (lambda x: np.negative(x, out=x), ValueError, "read-only"),
    ],
)
def test_a_faulty_op(function, error, message):
    fusewright.register_op("com.example", "Faulty", function)
    model = fusewright.compile(with_domain("(float[1] x) => (y) { y = com.example.Faulty(x) }"))
    with pytest.raises(error, match=message):
        model.run({"x": floats([1])})


def test_a_built_in_op_cannot_be_replaced():
    with pytest.raises(fusewright.Error, match="Relu is built in"):
        fusewright.register_op("", "Relu", abs)
