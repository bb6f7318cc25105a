"""Layers that go to cuBLASLt and cuDNN, or to the emulator's stand-ins for them."""

import importlib.util
import os
import re
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context

import ml_dtypes
import numpy as np
import pytest

import fusewright
from onnx_cases import build, load
from small_models import BUILD, relative_error

# The declared type, the array's, the precision asked for and the error allowed.
FORMS = {
    "float16": ("float16", np.float16, None, 2e-3),
    "bfloat16": ("bfloat16", ml_dtypes.bfloat16, None, 2e-2),
    "tf32": ("float", np.float32, "tf32", 4e-3),
    "fp32": ("float", np.float32, None, 1e-6),
}
PADDED = "pads = [1, 2, 1, 2]"

# The body, the shapes of inputs, those of constants, and a pattern for the calls of libraries.
CASES = {
    "plain": ("y = MatMul(x, w)", {"x": (3, 8, 40)}, {"w": (40, 24)}, "cuBLASLt(?!.*loop)"),
    "odd sizes": ("y = MatMul(x, w)", {"x": (7, 13)}, {"w": (13, 6)}, "cuBLASLt"),
    "refused matmul": ("y = Gemm(x, w, b)", {"x": (7, 13)}, {"w": (13, 5), "b": (5,)}, ""),
    "bias and relu": (
        "p = MatMul(x, w) s = Add(p, b) y = Relu(s)",
        {"x": (16, 32)},
        {"w": (32, 24), "b": (24,)},
        "cuBLASLt(?!.*loop)",
    ),
    "gemm": ("y = Gemm<transB = 1>(x, w, b)", {"x": (16, 32)}, {"w": (24, 32), "b": (24,)}, "cuBLASLt(?!.*loop)"),
    "fed weights": (
        "y = Gemm<transA = 1>(x, w, b)",
        {"x": (32, 16), "w": (32, 24), "b": (24,)},
        {},
        "cuBLASLt(?!.*loop)",
    ),
    "batches": ("y = MatMul(x, w)", {"x": (3, 16, 8), "w": (3, 8, 24)}, {}, "cuBLASLt matmul 3 of"),
    "shared left": ("y = MatMul(x, w)", {"x": (16, 8), "w": (3, 8, 24)}, {}, "cuBLASLt matmul 3 of"),
    "residual": (
        "p = Gemm(x, w, b) y = Add(p, x)",
        {"x": (16, 32)},
        {"w": (32, 32), "b": (32,)},
        "cuBLASLt.*in a loop",
    ),
    "relu before bias": (
        "p = MatMul(x, w) r = Relu(p) y = Add(r, b)",
        {"x": (16, 32)},
        {"w": (32, 8), "b": (8,)},
        "cuBLASLt.*in a loop",
    ),
    "bias of rows": ("y = Gemm(x, w, b)", {"x": (8, 32)}, {"w": (32, 8), "b": (8, 1)}, "cuBLASLt.*in a loop"),
    "bias of heads": (
        "p = MatMul(x, w) s = Constant<value_ints = [8, 3, 8]>() h = Reshape(p, s) y = Add(h, b)",
        {"x": (8, 32)},
        {"w": (32, 24), "b": (8,)},
        "cuBLASLt",
    ),
    "transposed result": ("p = MatMul(x, w) y = Transpose(p)", {"x": (16, 32)}, {"w": (32, 8)}, "cuBLASLt"),
    "softmax": ("p = MatMul(x, w) y = Softmax(p)", {"x": (16, 32)}, {"w": (32, 8)}, "cuBLASLt"),
    "three layers": ("p = MatMul(x, w) q = MatMul(p, w) y = MatMul(q, w)", {"x": (8, 16)}, {"w": (16, 16)}, "cuBLASLt"),
    "two batch axes": (
        "t = Transpose<perm = [0, 2, 1, 3]>(x) y = MatMul(t, w)",
        {"x": (2, 8, 3, 8), "w": (2, 3, 8, 8)},
        {},
        "^$",
    ),
    "conv": (
        f"c = Conv<{PADDED}>(x, w, b) y = Relu(c)",
        {"x": (2, 8, 5, 6)},
        {"w": (16, 8, 3, 5), "b": (16,)},
        "cuDNN",
    ),
    "fed filters": (
        "y = Conv<strides = [2, 1]>(x, w)",
        {"x": (1, 8, 7, 6), "w": (8, 8, 3, 2)},
        {},
        "cuDNN",
    ),
    "refused conv": ("y = Conv<dilations = [1, 2]>(x, w, b)", {"x": (1, 8, 7, 6)}, {"w": (8, 8, 3, 2), "b": (8,)}, ""),
    "pointwise": ("c = Conv(x, w) d = Conv(c, w) y = Conv(d, w)", {"x": (2, 16, 3, 4)}, {"w": (16, 16, 1, 1)}, "cuDNN"),
    "uneven padding": ("y = Conv<pads = [0, 0, 1, 1]>(x, w)", {"x": (1, 8, 5, 5)}, {"w": (8, 8, 3, 3)}, "^$"),
}

SCORES = "t = Transpose<perm = [0, 1, 3, 2]>(k) s = MatMul(q, t)"
BY_HEAD = {"q": (2, 3, 5, 16), "k": (2, 3, 9, 16), "v": (2, 3, 9, 8)}
BY_POSITION = {"q": (2, 5, 48), "k": (2, 9, 48), "v": (2, 9, 24)}
ON_CUDNN = "^// cuDNN attention.*$"
# These are in 16 bits. No call of a library means that our own kernel does all of it.
ATTENTIONS = {
    "written out": (
        f"{SCORES} c = Constant<value_float = 0.3>() f = CastLike(c, q) m = Mul(s, f) p = Softmax(m) y = MatMul(p, v)",
        BY_HEAD,
        {},
        ON_CUDNN,
    ),
    "one op": ("y = Attention(q, k, v)", BY_HEAD, {}, ON_CUDNN),
    "heads side by side": ("y = Attention<q_num_heads = 3, kv_num_heads = 3>(q, k, v)", BY_POSITION, {}, ON_CUDNN),
    "masked": (f"{SCORES} m = Add(s, b) p = Softmax(m) y = MatMul(p, v)", BY_HEAD, {"b": (5, 9)}, "^$"),
    "causal": ("y = Attention<is_causal = 1>(q, k, v)", BY_HEAD, {}, "^$"),
    "with an epilogue": (f"{SCORES} p = Softmax(s) a = MatMul(p, v) y = Relu(a)", BY_HEAD, {}, "^$"),
}


def run_here(model, feeds, options):
    """All arrays are kept on the GPU to the end, so that each run has new addresses."""
    compiled = fusewright.compile(model, device="cuda", **options)
    placed = [{name: fusewright.DeviceArray(array) for name, array in feed.items()} for feed in feeds]
    results = [compiled.run(feed)[0] for feed in placed]
    return [result.numpy() for result in results]


@pytest.fixture(scope="module")
def worker():
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        yield pool


@pytest.fixture
def run(gpu, worker, monkeypatch, tmp_path):
    """Gives the first output for each feed, and the calls of libraries. The stand-ins are kept out of this process."""
    if gpu.is_emulated:
        if importlib.util.find_spec("nvidia"):
            pytest.skip("NVIDIA's own libraries would be found first")
        monkeypatch.setenv("LD_LIBRARY_PATH", str(BUILD / "emulator" / "libraries"), prepend=os.pathsep)

    def run(model, feeds, threshold=0, **options):
        options |= {"engine_options": {"native": {"library_threshold": threshold}}, "dump_dir": tmp_path}
        arguments = model.SerializeToString(), feeds, options
        results = worker.submit(run_here, *arguments).result() if gpu.is_emulated else run_here(*arguments)
        titles = [file.read_text().partition("\n")[0] for file in tmp_path.rglob("*.ptx")]
        return results, "\n".join(title for title in titles if title.startswith("// cu"))

    return run


def make(case, form, runs=1):
    body, inputs, constants, _ = (CASES | ATTENTIONS)[case]
    declared, dtype, *_ = FORMS[form]
    random = np.random.default_rng(0)

    def draw(shapes):
        return {name: (random.standard_normal(shape) / 3).astype(dtype) for name, shape in shapes.items()}

    ports = ", ".join(f"{declared}{list(shape)} {name}" for name, shape in inputs.items())
    return build(f"({ports}) => (y) {{ {body} }}", opset=23, **draw(constants)), [draw(inputs) for _ in range(runs)]


@pytest.mark.parametrize(("case", "form"), [*product(CASES, FORMS), *product(ATTENTIONS, ["float16", "bfloat16"])])
def test_a_layer_agrees_with_the_reference(run, case, form):
    model, feeds = make(case, form, runs=3)
    *_, precision, most_error = FORMS[form]
    results, calls = run(model, feeds, precision=precision)
    for result, feed in zip(results, feeds, strict=True):
        assert relative_error(result.astype("f8"), load(model).run(feed)[0].astype("f8")) < most_error
    assert re.search((CASES | ATTENTIONS)[case][3], calls), calls


@pytest.mark.parametrize("case", ["refused matmul", "refused conv"])
def test_our_own_kernel_runs_what_a_library_refuses(run, emulator, case):
    assert run(*make(case, "float16"))[1] == ""


def test_attention_in_fp32_stays_one_kernel(run):
    model, feeds = make("one op", "fp32")
    (result,), calls = run(model, feeds)
    assert calls == "" and relative_error(result, load(model).run(feeds[0])[0]) < 1e-6


def test_a_replay_follows_its_inputs_and_outputs(run):
    model, feeds = make("three layers", "float16", runs=12)
    expected = [load(model).run(feed)[0] for feed in feeds]
    np.testing.assert_allclose(run(model, feeds)[0], expected, atol=1e-2)


def test_relu_keeps_nan(run):
    model, feeds = make("bias and relu", "float16")
    feeds[0]["x"][1, 2] = np.nan
    assert np.isnan(run(model, feeds)[0][0][1]).all()


@pytest.mark.parametrize(("layer", "shape"), [("MatMul", (16, 16)), ("Conv", (8, 8, 3, 3))])
def test_float32_sums_of_float16_operands_are_not_rounded(run, layer, shape):
    body = f"a = Cast<to = 1>(x) b = Cast<to = 1>(w) y = {layer}(a, b)"
    model = build(f"(float16{list(shape)} x, float16{list(shape)} w) => (y) {{ {body} }}")
    feed = dict(
        zip("xw", (200 * np.random.default_rng(0).standard_normal((2, *shape))).astype(np.float16), strict=True)
    )
    assert relative_error(run(model, [feed])[0][0], load(model).run(feed)[0]) < 1e-6


@pytest.mark.parametrize(("case", "threshold"), [("plain", 2 * 24 * 40 * 24), ("plain", "inf"), ("one op", 1e6)])
def test_small_layers_stay_on_our_own_kernel(run, case, threshold):
    assert run(*make(case, "float16"), threshold)[1] == ""


def test_a_threshold_must_be_a_number(run):
    with pytest.raises(fusewright.Error, match="library_threshold must be a number of operations, not 'high'"):
        run(*make("plain", "float16"), "high")
