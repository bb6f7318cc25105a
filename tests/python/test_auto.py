"""`engines="auto"`. The engines here differ in speed by far more than any noise."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import fusewright
from small_models import dense_layer, dense_layer_result, explained, random_floats, run_program, run_python, save

PLANS = Path(__file__).with_name("plans")

# In a process of its own, since "auto" tries every engine that has been registered.
SET_UP = """
import numpy as np, fusewright
from small_models import parse, random_floats

class Missing(fusewright.Engine):
    def __init__(self, settings):
        raise fusewright.Error("it is not installed")

def register(name, result, experimental=False):
    class Instant(fusewright.Engine):
        def refusal(self, node):
            return None

        def compile(self, cluster):
            return lambda inputs, outputs: outputs[0].fill(result)

    fusewright.register_engine(name, Instant, experimental=experimental)

for name in ("openvino", "onnxruntime"):
    fusewright.register_engine(name, Missing)
# Its result is known, but takes milliseconds to compute.
source = parse("(float[600, 600] x) => (y) { p = MatMul(x, x) y = ReduceMax<keepdims = 0>(p) }")
feed = {"x": np.ones((600, 600), "f4")}
"""


def test_keeps_the_fastest_engine_whose_result_is_right():
    printed = run_python(
        SET_UP
        + """
register("wrong", 601)
register("untried", 600, experimental=True)
print(fusewright.compile(source, engines="auto", example=feed).plan.engines[0] in ("native", "xla"))
register("right", 600)
print(fusewright.compile(source, engines="auto", example=feed).plan.engines)
print(fusewright.compile(source, engines="auto", tolerance=1e-5, samples=[feed, feed]).plan.engines)
"""
    )
    assert printed.split() == ["True", "['right']", "['right']"]


def test_an_engine_that_leaves_the_call_to_native_is_not_timed():
    printed = run_python(
        SET_UP
        + """
class Declining(fusewright.Engine):
    calls = 0

    def refusal(self, node):
        return None

    def compile(self, cluster):
        def run(inputs, outputs):
            Declining.calls += 1
            raise fusewright.Declined("not this call")

        return run

fusewright.register_engine("declining", Declining)
print("declining" in fusewright.compile(source, engines="auto", example=feed).plan.engines, Declining.calls)
"""
    )
    assert printed.split() == ["False", "1"]


def test_mixes_engines_that_are_each_fast_on_a_part():
    printed = run_python(
        SET_UP
        + """
import time, onnx

class Lopsided(fusewright.Engine):
    def refusal(self, node):
        return None

    def compile(self, cluster):
        ops = [node.op_type for node in onnx.load_from_string(cluster.onnx).graph.node]

        def run(inputs, outputs):
            time.sleep(ops.count("Neg") * 0.004)
            outputs[0].fill(0)

        return run

steps = [f"x{i + 1} = MatMul(x{i}, x{i})" if i < 8 else f"x{i + 1} = Neg(x{i})" for i in range(15)]
# On one thread the matmuls take longer than all the sleeps, and the negations far less than one.
source = parse(f"(float[900, 900] x0) => (x15) {{ {' '.join(steps)} }}")
feed = {"x0": np.zeros((900, 900), "f4")}
fusewright.register_engine("lopsided", Lopsided)
print(fusewright.compile(source, engines="auto", example=feed, threads=1).explain(feed))
"""
    )
    assert "8 nodes on lopsided, in 1 cluster" in printed
    assert "the plan puts it there" in printed


def test_the_command_records_its_choice_in_a_plan(tmp_path):
    path = save(dense_layer(), tmp_path)
    done = run_program("tune", path, "--engines", "auto", "-o", tmp_path / "plan.json")
    assert done.returncode == 0, done.stderr
    plan = json.loads((tmp_path / "plan.json").read_text())
    assert plan["version"] == 3 and f"engines: {plan['engines'][0]}" in done.stdout
    x = random_floats(3, 16)
    model = pickle.loads(pickle.dumps(fusewright.compile(path, plan=tmp_path / "plan.json", engines="auto")))
    assert model.plan.engines == plan["engines"]
    np.testing.assert_allclose(model.run({"x": x})[0], dense_layer_result(x), atol=1e-5)


def test_auto_stands_alone():
    with pytest.raises(fusewright.Error, match="name no other beside it"):
        fusewright.compile(dense_layer(), engines=["auto", "native"])


def test_version_3_opens_and_is_written_as_it_was_read(tmp_path):
    stored = PLANS / "version-3.json"
    model = fusewright.compile(PLANS / "model.onnx", plan=stored)
    assert "1 node on reference, in 1 cluster" in explained(model, {"x": random_floats(1, 16, 32)}, "placed")
    model.plan.save(tmp_path / "plan.json")
    assert json.loads((tmp_path / "plan.json").read_text()) == json.loads(stored.read_text())
