"""Each kind of GPU kernel, at sizes that reach its schedules, which the random graphs are too small for."""

import json

import numpy as np
import pytest

import fusewright
import test_native_kernels
import test_ops_at_size
from kernel_cases import SAMPLES, check
from kernel_numpy import random_feed
from native_cases import weights
from onnx_cases import build, floats, integers, load
from small_models import random_floats, relative_error

pytestmark = pytest.mark.sanitized


def on_gpu(model, **options):
    return fusewright.compile(model.SerializeToString(), device="cuda", **options)


def assert_matches(model, *feeds, bound=2e-6, **options):
    compiled, reference = on_gpu(model, **options), load(model)
    for feed in feeds:
        for got, want in zip(compiled.run(feed), reference.run(feed), strict=True):
            if want.dtype.kind == "f":
                assert relative_error(got.astype(np.float64), want.astype(np.float64)) <= bound
            else:
                np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("name", test_native_kernels.CASES)
def test_the_cases_of_the_cpu_kernels(name, native_on_gpu, monkeypatch):
    monkeypatch.setattr(fusewright, "runnable_instruction_sets", lambda: [test_native_kernels.BEST])
    test_native_kernels.test_every_instruction_set_matches_the_reference(name)


@pytest.mark.parametrize("name", test_ops_at_size.CASES)
def test_ops_of_some_size(name, native_on_gpu):
    test_ops_at_size.test_matches_onnx_runtime(name, "native")


@pytest.mark.parametrize("path", [path for path in SAMPLES if "im2col" not in path.name], ids=lambda path: path.stem)
def test_kernel_samples(path, real_gpu):
    kernel = json.loads(path.read_text())
    check(kernel, random_feed(kernel), device="cuda")


@pytest.mark.parametrize("sizes", [(1, 3000, 40), (49, 1152, 64), (130, 67, 259), (200, 64, 200), (3, 1, 5)])
@pytest.mark.parametrize("transposed", ["", "A", "B", "AB"])
def test_products_of_varying_operands(sizes, transposed, gpu):
    m, k, n = sizes
    flags = f"transA = {int('A' in transposed)}, transB = {int('B' in transposed)}"
    model = build(f"(float[p, q] a, float[r, s] b) => (y) {{ y = Gemm<{flags}>(a, b) }}")
    a = random_floats(*((k, m) if "A" in transposed else (m, k)))
    b = random_floats(*((n, k) if "B" in transposed else (k, n)), seed=1)
    assert_matches(model, {"a": a, "b": b}, bound=5e-7)


@pytest.mark.parametrize(
    ("precision", "least", "most"),
    [("fp32", 0, 3e-7), ("tf32", 1e-4, 4e-4), ("fp16", 1e-4, 4e-4), ("bf16", 1e-3, 3e-3)],
)
def test_each_precision_has_its_own_error(precision, least, most, gpu):
    w = weights(1000, 72)
    x = random_floats(37, 1000)
    model = on_gpu(build("(float[n, 1000] x) => (y) { y = MatMul(x, w) }", w=w), precision=precision)
    assert least < relative_error(model.run({"x": x})[0], x.astype(np.float64) @ w) < most


def test_a_long_sum_of_one_sign_is_not_biased(gpu):
    w = np.abs(weights(8192, 16))
    x = np.abs(random_floats(16, 8192))
    (y,) = on_gpu(build("(float[16, 8192] x) => (y) { y = MatMul(x, w) }", w=w)).run({"x": x})
    assert abs(np.mean(y / (x.astype(np.float64) @ w)) - 1) < 2e-7


@pytest.mark.parametrize("precision", ["fp32", "tf32", "fp16", "bf16"])
def test_infinity_and_nan_come_out_as_in_the_plain_sum(precision, gpu):
    w = np.abs(weights(40, 24)) + np.float32(0.1)
    w[0] = 0.5
    x = random_floats(20, 40)
    model = on_gpu(build("(float[20, 40] x) => (y) { y = MatMul(x, w) }", w=w), precision=precision)
    (before,) = model.run({"x": x})
    x[1, 3], x[2, 5], x[3, 7], x[4, :2], x[5, 0] = np.inf, -np.inf, np.nan, (np.inf, -np.inf), np.finfo(np.float32).max
    (y,) = model.run({"x": x})
    np.testing.assert_array_equal(y[1:5], np.tile(floats([np.inf, -np.inf, np.nan, np.nan])[:, None], 24))
    np.testing.assert_allclose(y[5], x[5, 0] / 2, rtol=1e-6 if precision == "fp32" else 1e-3)
    np.testing.assert_array_equal(y[6:], before[6:])


def test_weights_that_select_copy_exactly(gpu):
    x = random_floats(33, 50)
    order = np.random.default_rng(0).permutation(50)
    model = build("(float[33, 50] x) => (y) { y = MatMul(x, w) }", w=np.eye(50, dtype=np.float32)[:, order])
    np.testing.assert_array_equal(on_gpu(model).run({"x": x})[0], x[:, order])


@pytest.mark.parametrize("shape", [(2, 24, 9, 11), (1, 3, 20, 21)])
def test_float16_layers_read_their_operands_as_stored(shape, gpu):
    model = build(
        f"""(float16[n, {shape[1]}, h, w] x, float16[k, 7] z) => (y)
            {{ c = Conv<pads = [1, 1, 1, 1]>(x, w) r = Relu(c) y = MatMul(r, z) }}""",
        w=weights(20, shape[1], 3, 3).astype(np.float16),
    )
    feed = {"x": random_floats(*shape).astype(np.float16), "z": random_floats(shape[3], 7).astype(np.float16)}
    assert_matches(model, feed, bound=6e-4)


REDUCTIONS = {
    "sum of all": ("y = ReduceSum(x)", [(700, 1001), (3, 2)]),
    "columns": ("y = ReduceMax<axes = [0]>(x)", [(9000, 24), (300, 1001), (5, 4000)]),
    "rows": ("y = ReduceLogSumExp<axes = [1]>(x)", [(3, 100_000), (300, 197), (2000, 6)]),
    "softmax of rows": ("y = Softmax(x)", [(2, 150_000), (5, 30_001), (70, 1024), (900, 3)]),
    "softmax of columns": ("y = Softmax<axis = 0>(x)", [(5000, 40), (100, 600)]),
    "position": ("y = ArgMax<axis = 1>(x)", [(2, 50_257), (200, 33)]),
    "running sum of rows": ("y = CumSum(x, one)", [(2, 20_000), (500, 9)]),
    "running sum of columns": ("y = CumSum(x, zero)", [(3000, 5), (4, 700)]),
    "greatest": ("r = Round(x) v, y = TopK(r, five)", [(2, 5000), (30, 64), (3, 65)]),
    "transpose": ("s = Sigmoid(x) t = Transpose(s) y = Neg(t)", [(300, 260), (67, 131), (1100, 2048)]),
}


@pytest.mark.parametrize(
    ("name", "shape"), [(name, shape) for name, case in REDUCTIONS.items() for shape in case[1]], ids=str
)
def test_loops_over_matrices(name, shape, gpu):
    constants = {"zero": np.array(0), "one": np.array(1), "five": integers(5)}
    model = build(f"(float[m, n] x) => (y) {{ {REDUCTIONS[name][0]} }}", **constants)
    assert_matches(model, {"x": random_floats(*shape) + np.float32(0.5)})


@pytest.mark.parametrize("reduction", ["none", "add"])
def test_updates_to_one_place_are_taken_in_order(reduction, gpu):
    body = f'y = ScatterND<reduction = "{reduction}">(x, i, u)'
    model = build(f"(float[50, 12] x, int64[n, 1] i, float[n, 12] u) => (y) {{ {body} }}")
    feed = {
        "x": random_floats(50, 12),
        "i": np.random.default_rng(0).integers(-20, 20, (900, 1)),
        "u": random_floats(900, 12),
    }
    assert_matches(model, feed)
    feed["i"][700] = 50
    with pytest.raises(fusewright.Error, match=r"ScatterND.*index 50 is out of range"):
        on_gpu(model).run(feed)


def test_sums_that_blocks_share_have_the_same_bits_each_time(gpu):
    model = on_gpu(build("(float[8, 6000] x) => (y, z) { y = MatMul(x, w) z = ReduceSum(x) }", w=weights(6000, 32)))
    feed = {"x": random_floats(8, 6000)}
    first = model.run(feed)
    for _ in range(3 if gpu.is_emulated else 300):
        for got, want in zip(model.run(feed), first, strict=True):
            np.testing.assert_array_equal(got, want)


def test_a_tensor_of_over_two_billion_elements(real_gpu):
    body = "s = BitwiseXor(x, z) y = GatherND(s, places)"
    model = on_gpu(build(f"(uint8[n, 1] x, uint8[1, n] z, int64[k, 2] places) => (y) {{ {body} }}", opset=18))
    column = np.random.default_rng(0).integers(0, 256, 47_000, dtype=np.uint8)
    places = np.array([[0, 1], [9, 4], [-1, -7], [-2, 5]])
    for x in (column[:10], column):
        (y,) = model.run({"x": x[:, None], "z": x[None], "places": places})
        np.testing.assert_array_equal(y, x[places[:, 0]] ^ x[places[:, 1]])


def attention(dtype="float", ending="p = Identity(s)"):
    return build(
        f"""({dtype}[b, h, m, 40] q, {dtype}[b, h, n, 40] k, {dtype}[b, h, n, 24] v, {dtype}[m, n] mask) => (y) {{
              t = Transpose<perm = [0, 1, 3, 2]>(k) a = MatMul(q, t) c = Add(a, mask) s = Softmax(c) {ending}
              o = MatMul(p, v) y = Transpose<perm = [0, 2, 1, 3]>(o) }}""",
        zero=floats(0),
    )


def attention_feed(heads, rows, keys, dtype=np.float32):
    shapes = {"q": (2, heads, rows, 40), "k": (2, heads, keys, 40), "v": (2, heads, keys, 24), "mask": (rows, keys)}
    return {name: (random_floats(*shape, seed=ord(name[0])) / 2).astype(dtype) for name, shape in shapes.items()}


def fuses_attention(model, feed, capfd, **options):
    outputs = on_gpu(model, print_passes=True, **options).run(feed)
    return ": attention at" in capfd.readouterr().err, outputs[0]


@pytest.mark.parametrize("sizes", [(3, 1, 9), (2, 37, 128), (2, 16, 701), (40, 130, 68)])
@pytest.mark.parametrize(
    ("dtype", "precision", "bound"), [("float", "fp32", 5e-7), ("float", "fp16", 1e-3), ("float16", "fp32", 2e-3)]
)
def test_attention_is_one_kernel(sizes, dtype, precision, bound, gpu, capfd):
    feed = attention_feed(*sizes, np.float32 if dtype == "float" else np.float16)
    fused, y = fuses_attention(attention(dtype), feed, capfd, precision=precision)
    assert fused
    assert relative_error(y.astype(np.float64), load(attention(dtype)).run(feed)[0].astype(np.float64)) < bound


@pytest.mark.parametrize(
    "model",
    [
        attention(ending="p = Identity(s)"),
        attention(ending="n = IsNaN(s) p = Where(n, zero, s)"),
        build(
            "(float[b, h, m, 40] q, float[b, h, n, 40] k, float[b, h, n, 24] v, float[m, n] mask) => (y) "
            "{ y = Attention(q, k, v, mask) }",
            23,
        ),
    ],
    ids=["plain", "without NaN", "one op"],
)
def test_attention_keeps_masked_rows_and_infinities(model, gpu, capfd):
    feed = attention_feed(2, 20, 300)
    feed["mask"][0] = -np.inf
    feed["mask"][1] = np.finfo(np.float32).min
    feed["mask"][2, :250] = -np.inf
    feed["v"][0, 0, 260, 3] = np.inf
    feed["q"][0, 1, :, 0] = 1
    feed["k"][0, 1, 5, 0] = -np.inf
    feed["q"][1, 0, 7, 1] = np.nan
    fused, y = fuses_attention(model, feed, capfd)
    assert fused
    (expected,) = fusewright.compile(model.SerializeToString()).run(feed)
    np.testing.assert_allclose(y, expected, atol=2e-6)


@pytest.mark.parametrize(
    "ending",
    [
        "p = Sqrt(s)",
        "p = Transpose<perm = [0, 1, 3, 2]>(s)",
        "n = IsNaN(s) p = Where(n, s, zero)",
        "p = Softmax<axis = 2>(c)",
    ],
)
def test_a_near_miss_of_attention_gives_the_unfused_result(ending, gpu):
    feed = attention_feed(2, 20, 20)
    np.testing.assert_allclose(
        on_gpu(attention(ending=ending)).run(feed)[0], load(attention(ending=ending)).run(feed)[0], atol=5e-6
    )


def test_a_key_beyond_float16_keeps_its_weight(gpu):
    feed = attention_feed(1, 4, 20)
    feed["q"][..., 0], feed["k"][..., 3, 0] = -1e-5, 1e5
    (y,) = on_gpu(attention(), precision="fp16").run(feed)
    assert relative_error(y, load(attention()).run(feed)[0]) < 1e-3
