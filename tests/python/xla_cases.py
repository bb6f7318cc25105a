"""What XLA must do on every device. A subclass gives the fixture `device`."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fusewright
from onnx_cases import build, floats, integers, load

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def on_xla(model, device="cpu", **options):
    return fusewright.compile(model.SerializeToString(), engines=["xla"], fallback=False, device=device, **options)


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def assert_like_reference(model, feed, device):
    for index, pair in enumerate(zip(on_xla(model, device).run(feed), load(model).run(feed), strict=True)):
        tolerance = 2e-5 if pair[1].dtype.kind == "f" else 0
        np.testing.assert_allclose(*pair, tolerance, tolerance, err_msg=model.graph.output[index].name, strict=True)


def network():
    graph = """(float[n, 16, 12, 12] x) => (y) {
        c = Conv<pads = [1, 1, 1, 1]>(x, filters)
        r = Relu(c)
        p = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(r)
        f = Flatten(p)
        y = MatMul(f, weights)
    }"""
    return build(graph, filters=normal(32, 16, 3, 3), weights=normal(32 * 36, 64))


# The ONNX forms of what OneFlow-XRT gives to XLA, gradients and Adam's update included.
XRT_OPS = """(float[2, 6, 8] x, float[2, 6, 8] dy, float[8] v, int64[2, 3] i) => (
    add_n, add, sub, mul, div, least, power, tanh, sigmoid, sqrt, rsqrt, gelu, cast, identity, transposed, flat, rows,
    batch_rows, product, batch_product, dense, normed, mean, scale, softmax, total, squares, tanh_grad, softmax_grad,
    gamma_grad, updated
) {
    add_n = Sum(x, dy, x)
    add = Add(x, v)
    sub = Sub(x, v)
    mul = Mul(x, v)
    div = Div(x, v)
    least = Min(x, v)
    size = Abs(x)
    power = Pow(size, half)
    tanh = Tanh(x)
    sigmoid = Sigmoid(x)
    sqrt = Sqrt(size)
    rsqrt = Reciprocal(sqrt)
    gelu = Gelu(x)
    cast = Cast<to = 6>(x)
    identity = Identity(x)
    transposed = Transpose<perm = [0, 2, 1]>(x)
    flat = Reshape(x, shape)
    rows = Gather<axis = 1>(x, i)
    tuples = Unsqueeze(i, last)
    batch_rows = GatherND<batch_dims = 1>(x, tuples)
    product = MatMul(flat, w)
    batch_product = MatMul(dy, transposed)
    dense = Gemm<transB = 1, alpha = 0.5>(flat, w, v)
    normed, mean, scale = LayerNormalization(x, v, v)
    softmax = Softmax(x)
    total = ReduceSum(x, last)
    squares = ReduceSumSquare(x)
    squared = Mul(tanh, tanh)
    lost = Mul(dy, squared)
    tanh_grad = Sub(dy, lost)
    weighted = Mul(dy, softmax)
    shared = ReduceSum(weighted, last)
    centred = Sub(dy, shared)
    softmax_grad = Mul(centred, softmax)
    terms = Mul(dy, normed)
    gamma_grad = ReduceSum<keepdims = 0>(terms, leading)
    root = Add(sqrt, half)
    step = Div(dy, root)
    updated = Sub(x, step)
}"""


class XlaCases:
    def test_the_ops_of_xrt(self, device):
        constants = {"shape": integers(12, 8), "last": integers(-1), "leading": integers(0, 1)}
        model = build(XRT_OPS, 20, half=floats(0.5), w=normal(8, 8), **constants)
        feed = {"x": normal(2, 6, 8), "dy": normal(2, 6, 8), "v": normal(8), "i": np.int64([[0, -1, 2], [5, 5, -6]])}
        assert_like_reference(model, feed, device)

    def test_windows_scans_sorts_and_scatters(self, device):
        graph = """(float[1, 4, 7, 7] x, uint8[1, 4, 7, 7] q, float[6] v) => (a, b, c, d, e, f, g, h, i) {
            a = Conv<group = 4, strides = [2, 1], dilations = [1, 2]>(x, w)
            b = ConvTranspose<strides = [2, 2]>(x, w)
            c = AveragePool<kernel_shape = [3, 2], pads = [1, 0, 1, 1], ceil_mode = 1>(x)
            m, d = MaxPool<kernel_shape = [2, 2]>(x)
            e = CumSum<reverse = 1>(x, axis)
            f, g = TopK(v, k)
            h = ScatterElements(v, places, v)
            i = ConvInteger<group = 4>(q, codes)
        }"""
        constants = {"axis": np.int64(2), "k": integers(5), "places": integers(1, -1, 1, 5, 1, 0)}
        model = build(graph, w=normal(4, 1, 3, 3), codes=np.full((4, 1, 3, 3), 255, np.uint8), **constants)
        codes = RANDOM.integers(0, 256, (1, 4, 7, 7), np.uint8)
        feed = {"x": normal(1, 4, 7, 7), "q": codes, "v": floats([-0.0, 2, np.nan, 0, 2, -np.inf])}
        assert_like_reference(model, feed, device)

    def test_is_not_simplified_into_another_result(self, device):
        graph = """(float[4] x, int64[4] n, float[1024] tenths) => (narrowed, largest, quotient, whole, picked) {
            half = Cast<to = 10>(x)
            narrowed = Cast<to = 1>(half)
            largest = Max(x, seven)
            quotient = Div(n, divisors)
            ratio = Div(tenths, seven)
            whole = Floor(ratio)
            picked = Gather(x, places)
        }"""
        model = build(graph, seven=floats(41), divisors=integers(2, 0, -1, 3), places=integers(2, 0, -2, 1))
        x = floats([1e-12, 123456.7, np.nan, 1.0001])
        feed = {"x": x, "n": integers(2**40, 5, -7, -7), "tenths": np.arange(1024, dtype=np.float32) * 41}
        assert_like_reference(model, feed, device)

    @pytest.mark.parametrize(
        ("precision", "least", "most"), [("fp32", 0, 2e-6), ("fp16", 5e-5, 2e-3), ("bf16", 1e-3, 1e-2)]
    )
    def test_has_the_precision_that_is_asked_for(self, device, precision, least, most):
        model, feed = network(), {"x": normal(8, 16, 12, 12)}
        (y,) = on_xla(model, device, precision=precision).run(feed)
        assert least <= relative_error(y, load(model).run(feed)[0]) < most

    def test_an_index_out_of_range_is_an_error(self, device):
        graph = "(float[5] x, int64[2] i, int64[2] j) => (z) { y = Gather(x, i) z = ScatterElements(x, j, y) }"
        model, x = on_xla(build(graph), device), np.arange(5, dtype=np.float32)
        for wrong in (5, -6, 2**32, -(2**63), 2**63 - 1):
            with pytest.raises(fusewright.Error, match=f"Gather.*index {wrong} is out of range for an axis of size 5"):
                model.run({"x": x, "i": integers(0, wrong), "j": integers(0, 1)})
        with pytest.raises(fusewright.Error, match=r"ScatterElements.*index 7 "):
            model.run({"x": x, "i": integers(0, 1), "j": integers(7, 1)})
        assert model.run({"x": x, "i": integers(-1, -5), "j": integers(0, 1)})[0].tolist() == [4, 0, 2, 3, 4]

    def test_odd_borders(self, device):
        graph = (
            "(float[n] x, float[2] unused, float[0] none) => (x, y, y, k, empty) { y = Mul(x, x) empty = Neg(none) }"
        )
        feed = {"x": normal(20_001)[1:], "unused": normal(2), "none": normal(0)}
        assert_like_reference(build(graph, k=normal(20_000)), feed, device)

    def test_a_loops_counter_compiles_nothing(self, device):
        graph = """(int64 count, float[40] x) => (float[k, 2] pairs) {
            pairs = Loop(count, ) <body = body(int64 i, bool go) => (bool go, float[2] pair) {
                start = Add(i, zero)
                end = Add(i, two)
                part = Slice(x, start, end)
                number = Cast<to = 1>(i)
                pair = Mul(part, number)
            }>
        }"""
        model, x = on_xla(build(graph, zero=integers(0), two=integers(2)), device), normal(40)
        (pairs,) = model.run({"count": np.array(30), "x": x})
        np.testing.assert_array_equal(pairs, [x[i : i + 2] * i for i in range(30)])
        assert model.variant_count < 8

    def test_calls_overlap(self, device):
        model = on_xla(build("(float[100000] x) => (y) { y = Add(x, x) }"), device)
        inputs = [normal(100_000) for _ in range(64)]
        with ThreadPoolExecutor(4) as pool:
            for x, (y,) in zip(inputs, pool.map(lambda x: model.run({"x": x}), inputs), strict=True):
                np.testing.assert_array_equal(y, x + x)

    def test_a_compiled_cluster_comes_from_the_cache(self, device, tmp_path):
        def stored():
            return {path: path.stat().st_ino for path in tmp_path.rglob("*") if path.is_file()}

        model, feed = network(), {"x": normal(1, 16, 12, 12)}
        (first,) = on_xla(model, device, cache_dir=tmp_path).run(feed)
        files = stored()
        assert files
        np.testing.assert_array_equal(on_xla(model, device, cache_dir=tmp_path).run(feed)[0], first)
        # Weights are no part of it.
        other = network()
        assert relative_error(on_xla(other, device, cache_dir=tmp_path).run(feed)[0], load(other).run(feed)[0]) < 2e-6
        assert stored() == files
