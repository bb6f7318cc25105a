"""OpenVINO and ONNX Runtime as engines. FUSEWRIGHT_ENGINE_STRIDE=1 runs all the node tests and 400 random graphs."""

import os
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnx.parser
import pytest

import fusewright
import test_onnx_node_tests as node_tests
from onnx_cases import build, floats, integers, load
from random_graphs.compare import difference
from random_graphs.generate import random_graph
from small_models import (
    dense_layer,
    dense_layer_result,
    explained,
    parse,
    random_floats,
    relative_error,
    run_program,
    run_python,
    save,
)
from xla_cases import XRT_OPS, network

STRIDE = int(os.environ.get("FUSEWRIGHT_ENGINE_STRIDE", "29"))
each_engine = pytest.mark.parametrize("engine", ["openvino", "onnxruntime"])

# With those that XLA has, the ONNX forms of what OneFlow-XRT gives to its engines.
MORE_XRT_OPS = """(float[2, 4, 6, 6] x) => (
    relu, leaky, prelu, joined, narrow, padded, conv, up, most, mean, near, normed, average
) {
    relu = Relu(x)
    leaky = LeakyRelu<alpha = 0.2>(x)
    prelu = PRelu(x, slopes)
    joined = Concat<axis = 1>(x, relu)
    narrow = Slice(x, one, two, one)
    padded = Pad(x, pads)
    conv = Conv<group = 2, pads = [1, 1, 1, 1], strides = [2, 2]>(x, w)
    up = ConvTranspose<strides = [2, 2], output_padding = [1, 0]>(x, w)
    most = MaxPool<kernel_shape = [2, 2]>(x)
    mean = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(x)
    near = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(x, "", scales)
    normed = BatchNormalization(x, v, v, v, v)
    average = ReduceMean(x, one)
}"""


def alone(model, engine, **options):
    return fusewright.compile(model.SerializeToString(), engines=[engine], fallback=False, **options)


def assert_like_reference(compiled, model, feed):
    for port, *pair in zip(model.graph.output, compiled.run(feed), load(model).run(feed), strict=True):
        np.testing.assert_allclose(*pair, 2e-5, 2e-5, err_msg=port.name, strict=True)


@each_engine
@pytest.mark.parametrize("case", node_tests.CASES[::STRIDE], ids=lambda case: case.name.removeprefix("test_"))
def test_node(case, engine):
    if node_tests.refused_names(case):
        pytest.skip("Fusewright has no such op")
    try:
        node_tests.check_case(case, engines=[engine], fallback=False)
    except fusewright.Unsupported as error:
        assert engine in str(error)
        pytest.skip("declined")


@pytest.mark.parametrize(
    "options",
    [
        {"engines": ["openvino"]},
        {"engines": ["onnxruntime"]},
        {"engines": ["openvino", "onnxruntime"], "cluster_minimum_nodes": 2, "cluster_maximum_nodes": 3},
        {"engines": ["native"], "cluster_maximum_nodes": 2, "cluster_ignore_pipeline": False},
    ],
    ids=["openvino", "onnxruntime", "mix", "pieces"],
)
@pytest.mark.parametrize("seed", range(0, 400, STRIDE))
def test_agrees_with_the_reference(seed, options):
    graph = random_graph(seed)
    model = graph.to_onnx()
    compiled, reference = fusewright.compile(model.SerializeToString(), cache=False, **options), load(model)
    for feed in map(graph.feed, graph.runs):
        for value, *results in zip(graph.outputs, compiled.run(feed), reference.run(feed), strict=True):
            assert difference(value, *results) is None, value.name


def test_openvino_keeps_an_operand_for_its_other_readers(monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    run_python("""
        from test_onnx_engines import alone, assert_like_reference, build, random_floats

        feed = {"x": random_floats(1, 4, 64, 64), "r": random_floats(1, 4, 64, 1, seed=1)}
        for operand in ["s = Sub(x, r)", "s = LogSoftmax(x)", "a = MatMul(x, x) b = Add(a, r) s = Softmax(b)"]:
            for test in ["IsNaN", "IsInf"]:
                nodes = f"{operand} i = {test}(s) t = Where(i, r, s) y = MatMul(t, x)"
                model = build(f"(float[1, 4, 64, 64] x, float[1, 4, 64, 1] r) => (y) {{ {nodes} }}")
                assert_like_reference(alone(model, "openvino"), model, feed)
    """)


@each_engine
def test_the_ops_of_xrt(engine):
    constants = {"shape": integers(12, 8), "last": integers(-1), "leading": integers(0, 1)}
    model = build(XRT_OPS, 20, half=floats(0.5), w=random_floats(8, 8), **constants)
    feed = {"x": random_floats(2, 6, 8), "dy": random_floats(2, 6, 8, seed=1), "v": random_floats(8)}
    # They decline these, which XRT does not give to OpenVINO either.
    declined = ("cast", "batch_rows") if engine == "openvino" else ("cast",)
    for port in [port for port in model.graph.output if port.name in declined]:
        model.graph.output.remove(port)
    assert_like_reference(alone(model, engine), model, feed | {"i": np.int64([[0, -1, 2], [5, 5, -6]])})

    constants = {"one": integers(1), "two": integers(2), "pads": integers(0, 0, 1, 2, 0, 0, 2, 1)}
    weights = {"w": random_floats(4, 2, 3, 3), "slopes": random_floats(4, 1, 1), "v": floats([1, 2, 3, 4])}
    model = build(MORE_XRT_OPS, 20, scales=floats([1, 1, 2, 2]), **constants, **weights)
    assert_like_reference(alone(model, engine), model, {"x": random_floats(2, 4, 6, 6)})


@each_engine
def test_is_in_float32_also_from_the_cache_and_on_many_threads(engine, tmp_path):
    model, feeds = network(), [{"x": random_floats(2 + seed % 3, 16, 12, 12, seed=seed)} for seed in range(12)]
    expected = [load(model).run(feed)[0] for feed in feeds]
    for _ in range(2):
        compiled = alone(model, engine, cache_dir=tmp_path)
        with ThreadPoolExecutor(3) as pool:
            for (y,), wanted in zip(pool.map(compiled.run, feeds), expected, strict=True):
                assert relative_error(y, wanted) < 2e-6
        assert compiled.variant_count == 1


@each_engine
def test_outputs_that_an_engine_finds_to_be_the_same(engine):
    graph = '(float[3] x) => (a, b, c, d) { a = Dropout(x) b = Relu(x) c = Sum(b) d = LayerNormalization(x, x, "") }'
    assert_like_reference(alone(build(graph), engine), build(graph), {"x": floats([-1, 2, 3])})


@each_engine
def test_declines_what_it_would_get_wrong(engine):
    graph = """(bool[n] c, float[3] x, int64[1] least, int64[1] by) => (large, rest, whole, truth, quotient) {
        size = Shape(c)
        product = Mul(size, million)
        large = Where(c, product, million)
        rest = Mod<fmod = 1>(x, seven)
        whole = Cast<to = 3>(x)
        truth = Cast<to = 9>(x)
        quotient = Div(least, by)
    }"""
    model = build(graph, million=integers(10**6), seven=floats(7))
    feed = {"c": np.ones(3000, bool), "x": floats([1e8, np.nan, 200]), "least": integers(-(2**63)), "by": integers(-1)}
    assert_like_reference(fusewright.compile(model.SerializeToString(), engines=engine), model, feed)


@each_engine
def test_only_a_doubtful_call_leaves_the_engine(engine, capfd):
    graph = "(float[n] x, float[n] z) => (y, w) { r = Sqrt(x) y = Clip(r, one) w = Add(z, z) }"
    model = alone(build(graph, one=floats(1)), engine)
    np.testing.assert_array_equal(model.run({"x": floats([4, 0]), "z": floats([np.nan, 1])})[0], [2, 1])
    assert not capfd.readouterr().err
    for size in (2, 3):
        assert np.isnan(model.run({"x": -np.ones(size, "f4"), "z": np.ones(size, "f4")})[0]).all()
    assert capfd.readouterr().err.count("'r' holds NaN or an infinity") == 1
    assert model.variant_count == 1


@each_engine
def test_an_input_whose_square_overflows_is_in_doubt(engine):
    model = alone(build("(float[2] x, float[2] z) => (y) { p = Mul(x, x) d = Mul(p, z) y = Relu(d) }"), engine)
    for x, stands_in in [(1.8e19, False), (1.9e19, True), (-1e30, True), (np.finfo("f4").min, False)]:
        feed = {"x": floats([x, 2]), "z": floats([0, 1])}
        assert ("native, standing in" in model.explain(feed)) == stands_in
    np.testing.assert_array_equal(model.run(feed | {"x": floats([1e30, 2])})[0], [np.nan, 4])


@each_engine
def test_a_check_names_the_engine_that_took_the_call(engine):
    model = alone(build("(float[2] x) => (y) { r = Sqrt(x) y = Less(r, x) }"), engine)
    report = model.check({"x": floats([4, 9])})
    assert report.rows[-1].engine == engine and "stood in" not in report.verdict
    report = model.check({"x": floats([4, -9])})
    assert report.rows[-1].engine == "native"
    assert f"not measured: {engine} where native stood in for it, since 'r' holds NaN" in report.verdict


BYTE_PRODUCTS = {
    "integers": "y = MatMulInteger(a, b)",
    "convolved integers": "i = Unsqueeze(a, two) f = Unsqueeze(b, two) y = ConvInteger(i, f)",
    "one op": "y = QLinearMatMul(a, step, za, b, step, zb, wide, za)",
    "dequantised": """x = DequantizeLinear(a, step, za) w = DequantizeLinear(b, step, zb) m = MatMul(x, w)
        q = QuantizeLinear(m, wide, za) y = DequantizeLinear(q, wide, za)""",
}


@each_engine
@pytest.mark.parametrize("form", BYTE_PRODUCTS)
@pytest.mark.parametrize(("left", "right"), [("uint8", "int8"), ("int8", "uint8"), ("int8", "int8")])
@pytest.mark.parametrize("is_fed", [False, True])
def test_products_of_bytes_do_not_saturate(engine, form, left, right, is_fed):
    a, b = (np.full((32, 32), np.iinfo(dtype).max, dtype) for dtype in (left, right))
    constants = {"step": floats(1), "wide": floats(2**14), "two": integers([2]), "za": a[0, 0] * 0, "zb": b[0, 0] * 0}
    inputs = f"{left}[32, 32] a" + f", {right}[32, 32] b" * is_fed
    model = build(f"({inputs}) => (y) {{ {BYTE_PRODUCTS[form]} }}", 21, **constants, **({} if is_fed else {"b": b}))
    feed = {"a": a, "b": b} if is_fed else {"a": a}
    (result,) = fusewright.compile(model.SerializeToString(), engines=[engine]).run(feed)
    np.testing.assert_array_equal(result, load(model).run(feed)[0])


@each_engine
def test_dump_says_that_native_stood_in(engine, tmp_path):
    model = save(parse("(float[2] x) => (bool[2] y) { r = Sqrt(x) y = Less(r, x) }"), tmp_path)
    np.save(tmp_path / "x.npy", floats([4, -9]))
    result = run_program("dump", model, "--inputs", tmp_path, "--engines", engine, "-o", tmp_path / "d")
    assert f"stood in for {engine}" in result.stderr


@each_engine
def test_a_fed_mask_stays_on_the_engine_unless_it_empties_a_row(engine):
    graph = "(float[2, 2] x, float[2, 2] m) => (y) { s = Add(x, m) p = Softmax(s) a = MatMul(p, x) y = Relu(a) }"
    model = alone(build(graph), engine)
    for other, stands_in in [(0, False), (-np.inf, True), (np.nan, True)]:
        feed = {"x": random_floats(2, 2), "m": floats([[0, 0], [-np.inf, other]])}
        assert_like_reference(model, build(graph), feed)
        assert ("native, standing in" in model.explain(feed)) == stands_in


def test_norms_and_attention_get_no_further_outputs(tmp_path):
    graph = """(float[4, 8] x) => (y) {
        squares = Mul(x, x)
        mean = ReduceMean<axes = [1]>(squares)
        raised = Add(mean, small)
        root = Sqrt(raised)
        normed = Div(x, root)
        scores = MatMul(normed, w)
        weights = Softmax(scores)
        mixed = MatMul(weights, w)
        y = Relu(mixed)
    }"""
    alone(build(graph, small=floats(1e-5), w=random_floats(8, 8)), "openvino", dump_dir=tmp_path)
    assert [port.name for port in onnx.load(tmp_path / "cluster_0_openvino.onnx").graph.output] == ["y"]


def test_one_node_without_a_kernel_costs_only_itself():
    model = parse("(float[2] x, int16[2] k) => (y, z) { a = Relu(x) y = Sin(a) z = Relu(k) }")
    assert "placed   2 nodes on onnxruntime" in fusewright.compile(model, engines="onnxruntime").explain()


def test_an_opset_beyond_onnx_runtime_is_refused_at_once():
    with pytest.raises(fusewright.Unsupported, match="the model uses opset 99"):
        fusewright.compile(build("(float[n] x) => (y) { y = Relu(x) }", 99).SerializeToString())


@each_engine
def test_keeps_what_it_compiles(engine, tmp_path):
    path = save(dense_layer(2), tmp_path)
    stored = []
    for _ in range(2):
        done = run_program("warm", path, "--engines", engine, "--cache-dir", tmp_path / "cache")
        assert done.returncode == 0, done.stderr
        stored.append({file: file.stat().st_ino for file in (tmp_path / "cache").rglob("*.pack")})
    assert len(stored[0]) == 1 and stored[0] == stored[1]
    model = fusewright.compile(path, engines=engine, fallback=False, cache_dir=tmp_path / "cache")
    x = random_floats(2, 16)
    assert relative_error(model.run({"x": x})[0], dense_layer_result(x)) < 1e-6


def test_openvino_keeps_the_weights_of_a_cached_model_until_it_reads_them(tmp_path, monkeypatch):
    monkeypatch.setenv("MALLOC_PERTURB_", "165")  # Freed memory is overwritten.
    source = parse("(float[1, 16, 2, n] x) => (y) { y = Conv(x, w) }", w=np.ones((16, 16, 1, 1), "f4"))
    path, cache = save(source, tmp_path), tmp_path / "cache"
    options = ("--engines", "openvino", "--cache-dir", cache, "--shape", "x=1x16x2x19")
    compiled = run_program("run", path, *options).stdout
    assert run_program("warm", path, *options).returncode == 0
    assert "y: " in compiled and run_program("run", path, *options).stdout == compiled


def test_openvino_has_bf16_where_the_cpu_does():
    model, feed = network(), {"x": random_floats(2, 16, 12, 12)}
    compiled = alone(model, "openvino", precision="bf16")
    error = relative_error(compiled.run(feed)[0], load(model).run(feed)[0])
    assert 1e-4 < error < 2e-2 if explained(compiled, feed, "layers") == ["2 bf16"] else error < 2e-6


def test_openvino_declines_a_call_with_integers_that_it_would_round():
    model = build("(int64[2] a, int64[2] b) => (y) { y = Equal(a, b) }")
    compiled = fusewright.compile(model.SerializeToString(), engines=["openvino"])
    for large in (5, 2**24 + 1, 2**40):
        assert compiled.run({"a": integers(large, 1), "b": integers(large - 1, 1)})[0].tolist() == [False, True]
    with pytest.raises(fusewright.Unsupported, match="'a' holds 1099511627776, which OpenVINO would round"):
        alone(model, "openvino").run({"a": integers(2**40, 1), "b": integers(0, 1)})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"library": "/absent.so"}, r"pip install 'fusewright\[openvino\]'"),
        ({"SPEED": "1"}, "Unsupported property SPEED"),
    ],
)
def test_openvino_says_what_is_wrong_with_its_options(options, message):
    with pytest.raises(fusewright.Error, match=message):
        alone(network(), "openvino", engine_options={"openvino": options})


def test_openvino_refuses_to_hang_in_a_fork(tmp_path):
    printed = run_python(f"""
        import os, numpy, fusewright
        model = fusewright.compile({str(save(dense_layer(2), tmp_path))!r}, engines="openvino")
        if os.fork() == 0:
            try:
                model.run({{"x": numpy.ones((2, 16), "f4")}})
            except fusewright.Error as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """)
    assert "cannot run in a fork" in printed


def test_signals_are_handled_after_openvino_has_gone(tmp_path):
    printed = run_python(f"""
        import signal, fusewright
        path = {str(save(dense_layer(2), tmp_path))!r}
        first, second = (fusewright.compile(path, engines="openvino") for _ in range(2))
        del first, second
        signal.signal(signal.SIGUSR1, lambda *_: print("handled"))
        signal.raise_signal(signal.SIGUSR1)
    """)
    assert "handled" in printed


def with_domains(graph):
    header = '<ir_version: 9, opset_import: ["": 13, "ai.onnx.ml": 3]>'
    return onnx.parser.parse_model(f"{header} test {graph}").SerializeToString()


SCALING = with_domains(
    "(float[n, 2] x) => (y) { a = Neg(x) b = ai.onnx.ml.Scaler<offset = [1.0], scale = [2.0]>(a) y = Abs(b) }"
)


def test_onnx_runtime_takes_an_op_that_we_lack(tmp_path):
    model = fusewright.compile(SCALING)
    for rows in (1, 3):
        x = random_floats(rows, 2)
        np.testing.assert_allclose(model.run({"x": x})[0], np.abs((-x - 1) * 2))
    done = run_program("explain", save(SCALING, tmp_path))
    assert re.search("onnxruntime +Scaler 'b' +Fusewright cannot run it", done.stdout), done.stderr
    with pytest.raises(fusewright.Unsupported, match="Scaler 'b'"):
        fusewright.compile(SCALING, fallback=False)


def test_onnx_runtime_takes_a_form_of_an_op_that_we_lack():
    graph = "(float[4, 2] x) => (y) { y, m, v, sm, sv = BatchNormalization(x, one, one, one, one) }"
    source, x = build(graph, 13, one=floats([1, 1])).SerializeToString(), random_floats(4, 2)
    with pytest.raises(fusewright.Unsupported, match="training mode"):
        fusewright.compile(source, fallback=False)
    np.testing.assert_allclose(fusewright.compile(source).run({"x": x})[0], (x - x.mean(0)) / x.std(0) + 1, atol=1e-3)
    with pytest.raises(fusewright.Unsupported, match="attribute 'speed' is not supported"):
        fusewright.compile(parse("(float[1] x) => (y) { y = Relu<speed = 1>(x) }"))


def test_a_missing_engine_is_named_with_its_command(tmp_path):
    printed = run_python(f"""
        import sys, fusewright
        sys.modules["onnxruntime"] = None
        for engines in ("onnxruntime", "native"):
            try:
                fusewright.compile({str(save(SCALING, tmp_path))!r}, engines=engines)
            except fusewright.Error as error:
                print(error)
    """)
    assert printed.count("pip install 'fusewright[onnxruntime]'") == 2


@pytest.mark.parametrize("order", [1, -1])
def test_engines_load_only_when_used_and_in_any_order(order, tmp_path):
    run_python(f"""
        import importlib.util, pathlib, sys, numpy, fusewright
        steps = ["openvino", "onnxruntime", "native", "import onnx", "import torch", "xla"][::{order}]
        for step in steps:
            if step.startswith("import"):
                if importlib.util.find_spec(step.split()[1]):
                    exec(step)
            elif step != "xla" or importlib.util.find_spec("xla_plugins"):
                assert step == "native" or f"/{{step}}" not in pathlib.Path("/proc/self/maps").read_text()
                model = fusewright.compile({str(save(dense_layer(), tmp_path))!r}, engines=step, fallback=False)
                assert model.run({{"x": numpy.ones((2, 16), "f4")}})[0].shape == (2, 24)
        assert "openvino" not in sys.modules  # Its Python package sends telemetry.
    """)
