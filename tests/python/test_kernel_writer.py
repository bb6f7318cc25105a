"""Nodes and fused kernels written as kernel JSON, and read back."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest

import fusewright
import kernel_numpy
from described_kernels import hashed_name, run_described
from fusewright._core import op_example
from listed_ops import small_numbers
from onnx_cases import build
from random_graphs.compare import difference
from random_graphs.generate import random_graph
from small_models import dense_layer, parse, random_floats, relative_error, run_program, save

SEEDS = range(*map(int, os.environ.get("FUSEWRIGHT_SEEDS", "0:40").split(":")))
ZOO = Path(os.environ.get("FUSEWRIGHT_ZOO", "unset"))

NORM = parse(
    """(float[8, 64] x) => (float[8, 64] y) {
        mean = ReduceMean<axes = [1]>(x)  centred = Sub(x, mean)  scaled = Mul(centred, w)  y = Softmax(scaled) }""",
    w=random_floats(64),
)
CONVOLUTIONS = parse(
    """(float[n, 3, 12, 12] x) => (float[n, 8, 3, 3] y) {
        a = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(x, u)  b = Relu(a)
        c = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], strides = [2, 2]>(b)  y = Conv(c, v) }""",
    u=random_floats(8, 3, 3, 3),
    v=random_floats(8, 8, 1, 1),
)


def operators(kernel):
    return [operator["name"] for operator in kernel_numpy.operators_of(json.loads(kernel.json))]


def all_nodes(graph):
    return [next(filter(None, node.outputs)) for node in graph.nodes]


def assert_same(graph, values, feed, expected):
    for output, wanted in zip(graph.outputs, expected, strict=True):
        if output.name in values.keys() - feed.keys():
            assert difference(output, values[output.name].reshape(wanted.shape), wanted) is None, output.name


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_graph_reads_back_from_its_nodes_and_from_its_kernels(seed):
    graph = random_graph(seed)
    model = fusewright.compile(graph.to_onnx().SerializeToString())
    feed = graph.feed(graph.runs[-1])
    expected = model.run(feed)
    kernels = fusewright.describe_kernels(model, feed)
    if any("kernel JSON has no" in (kernel.refusal or "") for kernel in kernels):
        pytest.skip("the format cannot express it")
    values = run_described(kernels, feed)
    if all(array.size for array in feed.values()):  # What follows from an empty input is a constant, with no name.
        assert all(output.name in values for output in graph.outputs if output.varies and output.arrays[-1].size)
    assert_same(graph, values, feed, expected)
    assert_same(graph, run_described([fusewright.describe_nodes(model, all_nodes(graph), feed)], feed), feed, expected)


def test_each_op_reads_back_or_is_refused_by_name():
    listing = json.loads((Path(__file__).parents[1] / "ops.json").read_text())["ops"]
    refused = set()
    for op, types in listing.items():
        if (dtype := next((t for t in ("float32", "uint8") if t in types.get("native/cpu", ())), None)) is None:
            continue
        model = fusewright.compile(op_example(op, dtype), engines="reference", threads=1)
        feed = {port.name: small_numbers(port) for port in model.inputs}
        try:
            kernel = fusewright.describe_nodes(model, model.outputs[0].name, feed)
        except fusewright.Unsupported as refusal:
            assert f"{op.rpartition('.')[2]} '" in str(refusal)
            refused.add(op)
            continue
        values = run_described([kernel], feed)
        for port, wanted in zip(model.outputs, model.run(feed), strict=True):
            np.testing.assert_allclose(values[port.name].reshape(wanted.shape), wanted, 1e-5, 1e-6, err_msg=op)
    assert {"TopK", "BitShift", "RandomNormal"} < refused
    assert len(refused) < 30, refused


@pytest.mark.parametrize("source", [NORM, dense_layer(5), CONVOLUTIONS], ids=["norm", "dense", "convolutions"])
def test_an_independent_reader_agrees(source):
    model = fusewright.compile(source)
    feed = {"x": random_floats(*(size if isinstance(size, int) else 2 for size in model.inputs[0].shape))}
    values = run_described(
        fusewright.describe_kernels(model, feed),
        feed,
        lambda text, inputs: kernel_numpy.evaluate(json.loads(text), inputs)[0],
    )
    assert relative_error(values["y"], model.run(feed)[0]) < 1e-5


def test_the_bits_of_floats_are_exact():
    model = fusewright.compile(
        build(
            "(float[n] x, int32[n] b) => (int32[n] c, float[n] y) { c = BitCast<to = 6>(x)  y = BitCast<to = 1>(b) }",
            26,
        ).SerializeToString()
    )
    powers = np.ldexp(np.float32(1), np.arange(-149, 128))
    sizes = np.concatenate([powers, np.nextafter(powers, 0), np.nextafter(powers, np.inf), np.float32([np.inf, 0.3])])
    x = np.concatenate([sizes, -sizes])
    feed = {"x": x, "b": x.view(np.int32)}
    values = run_described([fusewright.describe_nodes(model, ["c", "y"], feed)], feed)
    np.testing.assert_array_equal([values["c"], values["y"].view(np.int32)], [feed["b"]] * 2)


@pytest.mark.parametrize("size", [(14, 14), (5, 7)])
def test_each_step_of_winograds_algorithm(size):
    source = parse(
        "(float[2, 64, h, w] x) => (y) { a = Conv<pads = [1, 0, 1, 2]>(x, u)  y = Relu(a) }",
        u=random_floats(512, 64, 3, 3),
    )
    model, feed = fusewright.compile(source, threads=2, rewrite_limit=1), {"x": random_floats(2, 64, *size)}
    kernels = fusewright.describe_kernels(model, feed)
    steps = [kernel for kernel in kernels if re.search(r"F\(|products", kernel.launch)]
    assert [[name for name in operators(kernel) if "MatMul" in name] for kernel in steps] == [
        ["MatMul"],
        ["MatMul", "BatchMatMul"],
        ["MatMul"],
    ]
    assert [kernel.only_recodes for kernel in kernels] == [kernel.launch == "scale rows" for kernel in kernels]
    assert relative_error(run_described(kernels, feed)["y"], model.run(feed)[0]) < 1e-5


def test_chosen_nodes_with_their_sizes_and_the_map_back():
    kernel = fusewright.describe_nodes(fusewright.compile(NORM), ["scaled", "Sub 'centred'"], save_ptr_address=True)
    text = json.loads(kernel.json)
    assert operators(kernel) == ["Sub", "Mul"]
    assert kernel.nodes == ["Sub 'centred'", "Mul 'scaled'"]
    assert [kernel.nodes_by_address[operator["ptr_address"]] for operator in text["op_desc"]] == kernel.nodes
    assert [(x.tensor_name, x.values, x.bytes) for x in kernel.inputs + kernel.outputs] == [
        ("input_0", ["x"], 2048),
        ("input_1", ["mean"], 32),
        ("input_3", ["w"], 256),
        ("output_0_1", ["scaled"], 2048),
    ]
    np.testing.assert_array_equal(kernel.inputs[2].constant, random_floats(64))
    assert re.fullmatch(r"Fused_Sub_Mul_fusion_\d+", kernel.name)
    assert kernel.name == text["op"] == hashed_name(text)


@pytest.mark.parametrize(("numbered", "ports"), [(False, ["x", "y"]), (True, ["input_0", "input_1"])])
def test_one_operator_takes_the_single_op_form(numbered, ports):
    kernel = fusewright.describe_nodes(fusewright.compile(NORM), "centred", extract_opinfo_from_anfnode=numbered)
    text = json.loads(kernel.json)
    assert (text["composite"], text["name"], text["process"]) == (False, "Sub", "cpu")
    assert [tensor["name"] for tensor in kernel_numpy.inputs_of(text)] == ports
    assert re.fullmatch(r"Sub_\d+", kernel.name)
    assert "target_info" not in text


def test_a_long_label_is_shortened():
    steps = " ".join(f"x{index + 1} = Tanh(x{index})" for index in range(30))
    model = fusewright.compile(parse(f"(float[4] x0) => (float[4] x30) {{ {steps} }}"))
    text = json.loads(fusewright.describe_kernels(model)[0].json)
    assert text["op_full_name"] == "Fused_" + "Tanh_" * 30 + "fusion"
    assert text["op"].startswith("Fused_" + ("Tanh_" * 30)[:73] + "_more_fusion_")


def test_nodes_behind_sizes_that_depend_on_data():
    model = fusewright.compile(
        parse("""(float[6] x, int64[2] s) => (float[a, b] y, float[1, c] z) {
            y = Reshape(x, s)  found = NonZero(x)  z = Cast<to = 1>(found) }""")
    )
    feed = {"x": np.float32([0, 1, 2, 0, 3, 4]), "s": np.int64([3, 2])}
    assert [x.shape for x in fusewright.describe_nodes(model, ["y", "z"], feed).outputs] == [(3, 2), (1, 4)]
    with pytest.raises(fusewright.Unsupported, match="NonZero 'found'"):
        fusewright.describe_nodes(model, "found", feed)
    refusals = {kernel.launch: kernel.refusal for kernel in fusewright.describe_kernels(model, feed)}
    assert refusals["host NonZero"] == "it is no kernel of the native engine"


def test_mistakes_are_named():
    model = fusewright.compile(NORM)
    with pytest.raises(fusewright.Error, match="no node 'absent'"):
        fusewright.describe_nodes(model, "absent")
    with pytest.raises(fusewright.Error, match="no node is chosen"):
        fusewright.describe_nodes(model, [])
    with pytest.raises(fusewright.Error, match="no option 'save_address'"):
        fusewright.describe_kernels(model, save_address=True)


def test_tensors_have_their_stored_order_unless_that_is_before_selection():
    model = fusewright.compile(CONVOLUTIONS, rewrite_limit=0)
    feed = {"x": random_floats(2, 3, 12, 12)}
    for is_before, shape, layout in [(False, [2, 6, 6, 8], "NHWC"), (True, [2, 8, 6, 6], "DefaultFormat")]:
        kernels = fusewright.describe_kernels(model, feed, is_before_select_kernel=is_before)
        (output,) = next(json.loads(k.json) for k in kernels if k.outputs and "b" in k.outputs[0].values)["output_desc"]
        assert (output["shape"], output["format"]) == (shape, layout)
        assert relative_error(run_described(kernels, feed)["y"], model.run(feed)[0]) < 1e-5


def described(source, **options):
    return [json.loads(kernel.json) for kernel in fusewright.describe_kernels(fusewright.compile(source, **options))]


def producers(kernel, names):
    return [op["name"] for op in kernel["op_desc"] if op["output_desc"][0]["tensor_name"] in names]


def test_the_stitch_hint():
    (kernel,) = described(NORM)
    cuts = [name for (name,) in kernel["buffer_stitch"]["stitch_op"]]
    assert producers(kernel, cuts) == ["ReduceSum", "ReduceMax", "ReduceSum"]
    assert sum(kernel_numpy.attributes_of(op).get("stitch") == "common" for op in kernel["op_desc"]) == 3
    assert kernel["op"] == hashed_name(kernel)
    assert not any("buffer_stitch" in kernel for kernel in described(NORM, rewrite_limit=0))


def test_the_parallel_fusion_hint():
    source = parse("(float[5] a, float[7, 3] b) => (float[5] x, float[7, 3] y) { x = Exp(a)  y = Sin(b) }")
    (kernel,) = described(source)
    hint = kernel["parallel_fusion"]
    assert [producers(kernel, names) for names in hint["sub_graph"]] == [["Exp"], ["Sin"]]
    assert (hint["core_num"], hint["fusion_type"], hint["type_info"]) == ([1, 1], "block_fusion", [])
    assert "_parallel_" in kernel["op"] == hashed_name(kernel)


def test_the_recompute_hint():
    source = parse("""(float[512, 512] x) => (float[512, 512] y) {
        cheap = Add(x, x)  rows = ReduceMax<axes = [1]>(cheap)  total = ReduceMin(rows)  y = Sub(cheap, total) }""")
    *_, last = described(source)
    assert producers(last, last["recompute_ops"]) == ["Add"]
    assert len(kernel_numpy.inputs_of(last)) == 2
    assert not any("recompute_ops" in kernel for kernel in described(source, rewrite_limit=0))


@pytest.mark.parametrize(
    ("device", "process", "key"), [("cpu", "cpu", "feature"), ("cuda:sm_90", "cuda", "compute_capability")]
)
def test_explain_writes_the_folder(tmp_path, device, process, key):
    done = run_program("explain", save(dense_layer(8), tmp_path), "--dump-dir", tmp_path, "--device", device)
    assert done.returncode == 0, done.stderr
    (entry,) = json.loads((tmp_path / "descriptions.json").read_text())
    assert "1 of 1 kernels are described" in done.stdout
    assert len(list(tmp_path.glob("cluster_*.onnx"))) == 1
    text = json.loads((tmp_path / entry["file"]).read_text())
    assert (text["process"], text["op"] + ".info") == (process, entry["file"])
    assert key in text["target_info"]
    x = random_floats(8, 16)
    feed = {
        arg["tensor_name"]: np.load(tmp_path / arg["constant"]) if "constant" in arg else x for arg in entry["inputs"]
    }
    (y,) = fusewright.compile(tmp_path / entry["file"]).run(feed)
    assert relative_error(y, fusewright.compile(dense_layer(8)).run({"x": x})[0]) < 1e-6


def test_explain_takes_the_writers_options(tmp_path):
    arguments = "explain", save(NORM, tmp_path), "--dump-dir", tmp_path, "--kernel-json"
    assert run_program(*arguments, "save_ptr_address").returncode == 0
    assert "ptr_address" in next(tmp_path.glob("*.info")).read_text()
    assert "no option 'other'" in run_program(*arguments, "other").stderr


@pytest.mark.skipif("FUSEWRIGHT_KERNEL_SAMPLES" not in os.environ, reason="needs FUSEWRIGHT_KERNEL_SAMPLES")
def test_the_tests_hash_gives_published_names():
    kernels = [json.loads(path.read_text()) for path in Path(os.environ["FUSEWRIGHT_KERNEL_SAMPLES"]).rglob("*.info")]
    assert sum(kernel["op"] == hashed_name(kernel) for kernel in kernels if kernel["composite"]) >= 10


@pytest.mark.parametrize("inputs", sorted(ZOO.glob("*/*-b1")), ids=lambda path: path.name)
def test_the_zoo_reads_back(inputs):
    """FUSEWRIGHT_ZOO is the folder that `python -m bench.zoo` fills."""
    model = fusewright.compile(inputs.parent / "model.onnx", cache=False)
    feed = {path.stem: np.load(path) for path in inputs.glob("*.npy")}
    kernels = fusewright.describe_kernels(model, feed)
    values = run_described(kernels, feed)
    error = max(relative_error(values[port.name], y) for port, y in zip(model.outputs, model.run(feed), strict=True))
    described, recoding = sum(not kernel.refusal for kernel in kernels), sum(kernel.only_recodes for kernel in kernels)
    print(f"{described} of {len(kernels)} kernels, {recoding} only recoding, error {error:.1e}")
    assert described >= 0.9 * len(kernels)
    assert error < 1e-4
