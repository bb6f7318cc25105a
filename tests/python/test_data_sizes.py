"""Sizes that depend on data: the ops that make them, and the ops that take them."""

import numpy as np
import onnxruntime
import pytest

import fusewright
from onnx_cases import build, each_engine, floats, integers, load
from small_models import random_floats, run_python

X = np.arange(40, dtype=np.float32)
CONSTANTS = {"zero": integers(0), "one": integers(1), "rest": integers(-1), "pair": floats([0, 1])}

# Nodes that make `y` from a vector `x` and a size `k`, or `n` as a scalar, with what NumPy makes of them.
TAKERS = {
    "Slice": ("y = Slice(x, one, k)", lambda k: X[1:k]),
    "Reshape": (
        "e = Add(k, k) p = Slice(x, zero, e) s = Concat<axis = 0>(k, rest) y = Reshape(p, s)",
        lambda k: X[: 2 * k].reshape(k, 2),
    ),
    "Expand": ("s = Concat<axis = 0>(k, one) y = Expand(x, s)", lambda k: np.tile(X, (k, 1))),
    "Tile": ("y = Tile(x, k)", lambda k: np.tile(X, k)),
    "Pad": ("s = Concat<axis = 0>(k, one) y = Pad(x, s)", lambda k: np.pad(X, (k, 1))),
    "TopK": ("y, i = TopK(x, k)", lambda k: X[::-1][:k]),
    "ConstantOfShape": ("y = ConstantOfShape(k)", np.zeros),
    "Range": ("a = Div(n, n) y = Range(a, n, a)", lambda k: np.arange(1, k)),
    "Range of floats": (
        "f = Cast<to = 1>(n) r = Sqrt(f) a = Div(f, f) y = Range(r, f, a)",
        lambda k: np.arange(np.sqrt(k), k),
    ),
    "Resize": ('s = Shape(x) t = Mul(s, k) y = Resize<mode = "nearest">(x, , , t)', lambda k: X.repeat(k)),
    "Split": ("s = Shape(x) r = Sub(s, k) t = Concat<axis = 0>(r, k) a, y = Split(x, t)", lambda k: X[-k:]),
    "OneHot": ("y = OneHot(one, n, pair)", lambda k: np.eye(k)[1:2]),
    "Compress": ("f = Cast<to = 1>(n) c = Less(x, f) p = Compress(x, c) y = Neg(p)", lambda k: -X[:k]),
    "NonZero": ("f = Cast<to = 1>(n) c = Less(x, f) p = NonZero(c) y = Gather(x, p)", lambda k: X[None, :k]),
    "Unique": ("f = Cast<to = 1>(n) c = Min(x, f) p = Unique(c) y = Neg(p)", lambda k: -X[: k + 1]),
}


@each_engine
@pytest.mark.parametrize("op", TAKERS)
def test_a_new_size_from_data_generates_no_code(engine, op):
    nodes, result = TAKERS[op]
    graph = f"(float[40] x, float[m] data) => (float[] y) {{ k = ArgMax(data) n = Squeeze(k) {nodes} }}"
    model = load(build(graph, **CONSTANTS), engine)
    variants = set()
    for k in [7, 4, 5, 19, 12]:
        (y,) = model.run({"x": X, "data": np.eye(20, dtype=np.float32)[k]})
        np.testing.assert_allclose(y, result(k), rtol=1e-6)
        variants.add(model.variant_count)
    assert len(variants) == 1


@each_engine
def test_options_may_be_inputs(engine):
    graph = (
        "(float[2, 3] x, int64[a] axes, float[2] scales) => (y, z) { y = ReduceSum(x, axes) z = Resize(x, , scales) }"
    )
    model = load(build(graph), engine)
    x = X[:6].reshape(2, 3)
    for axes, times in [((0,), 1), ((1,), 2), ((0, 1), 3), ((-2,), 2), ((0,), 1)]:
        y, z = model.run({"x": x, "axes": integers(*axes), "scales": floats([1, times])})
        np.testing.assert_array_equal(y, x.sum(axes, keepdims=True))
        np.testing.assert_array_equal(z, x.repeat(times, 1))


@each_engine
def test_wrong_and_absurd_sizes_are_refused_after_right_ones(engine):
    graph = "(int64[3] shape) => (float[] y) { z = ConstantOfShape(shape) s = CumSum(z, axis) y = ReduceSum(s) }"
    model = load(build(graph, axis=np.array(0)), engine)
    assert model.run({"shape": integers(2, 3, 4)})[0].item() == 0
    for shape, message in [((2, -3, 4), "negative"), ((2**30, 2**30, 16), r"2\^40"), ((2**62, 4, 4), r"2\^40")]:
        with pytest.raises(fusewright.Error, match=message):
            model.run({"shape": integers(*shape)})


@each_engine
def test_sizes_rounded_from_floats_stop_compiling(engine):
    graph = """(float[n] x) => (y) {
        size = Shape(x) real = Cast<to = 1>(size) scaled = Mul(real, share) less = Sub(scaled, one)
        end = Cast<to = 7>(less) part = Slice(x, zero, end) y = Neg(part)
    }"""
    model = load(build(graph, share=floats(0.7), one=floats(1), zero=integers(0)), engine)
    for size in range(10, 300):
        end = int(np.float32(size) * np.float32(0.7) - np.float32(1))
        np.testing.assert_array_equal(model.run({"x": random_floats(size)})[0], -random_floats(size)[:end])
    assert model.variant_count < 12


def test_variants_are_bounded_and_the_busy_one_is_kept():
    model = load(build("(float[4] x, float[1] scales) => (y) { y = Resize(x, , scales) }"))

    def compilations(*scales):
        before = model.variant_count
        for scale in scales:
            assert model.run({"x": X[:4], "scales": floats([scale])})[0].shape == (4 * scale,)
        return model.variant_count - before

    for first in range(2, 202, 20):
        assert compilations(*range(first, first + 20), 1) == 20 + (first == 2)
    assert compilations(2) == 1


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "float16", "float32", "int64", "float64"])
@pytest.mark.parametrize("shape", [(7,), (3, 1, 5), (2, 3, 4, 2), (3, 0)])
def test_nonzero(dtype, shape):
    x = (-np.round(random_floats(*shape)) if "float" in dtype else random_floats(*shape) > 0).astype(dtype)
    name = {"float32": "float", "float64": "double"}.get(dtype, dtype)
    (y,) = load(build(f"({name}[] x) => (int64[] y) {{ y = NonZero(x) }}")).run({"x": x})
    np.testing.assert_array_equal(y, np.array(np.nonzero(x)), strict=True)


@pytest.mark.parametrize("axis", [None, 0, 1, -1])
def test_unique(axis):
    x = np.random.default_rng(0).integers(-1, 1, (9, 2, 3)).repeat(2, 1).astype(np.float32)
    attribute = "" if axis is None else f", axis = {axis}"
    values, firsts, inverse, counts = np.unique(x, True, True, True, axis)
    for is_sorted, order in [(1, np.arange(len(firsts))), (0, np.argsort(firsts))]:
        graph = f"(float[] x) => (a, b, c, d) {{ a, b, c, d = Unique<sorted = {is_sorted}{attribute}>(x) }}"
        expected = [values.take(order, axis), firsts[order], np.argsort(order)[inverse.ravel()], counts[order]]
        np.testing.assert_equal(load(build(graph)).run({"x": x}), expected)


def test_unique_has_one_zero_and_one_nan():
    (y,) = load(build("(float[n] x) => (y) { y = Unique(x) }")).run({"x": floats([np.nan, 0, -0.0, -np.nan, -np.inf])})
    np.testing.assert_array_equal(y, [-np.inf, 0, np.nan])


@pytest.mark.parametrize("centres", [0, 1])
def test_non_max_suppression_agrees_with_onnx_runtime(centres):
    graph = f"""(float[b, n, 4] boxes, float[b, c, n] scores, int64[1] most) => (int64[k, 3] y) {{
        y = NonMaxSuppression<center_point_box = {centres}>(boxes, scores, most, overlap, least)
    }}"""
    source = build(graph, overlap=floats([0.3]), least=floats([0.5])).SerializeToString()
    model, peer = fusewright.compile(source, threads=2), onnxruntime.InferenceSession(source)
    for count, most in [(3000, 50), (100, 2**62), (1, 1), (5, 0)]:
        scores = np.round(random_floats(2, 3, count), 1)
        feed = {"boxes": np.abs(random_floats(2, count, 4, seed=1)), "scores": scores, "most": integers(most)}
        np.testing.assert_array_equal(model.run(feed)[0], peer.run(None, feed)[0], strict=True)


def test_constants_that_are_folded_for_each_length_are_let_go(tmp_path):
    growth = run_python(f"""
        import resource, fusewright, numpy as np
        from small_models import parse, random_floats
        graph = '''(float[n, 256] x) => (y) {{
            size = Shape<end = 1>(x) real = Cast<to = 1>(size) half = Mul(real, step) end = Squeeze(half)
            times = Range(zero, end, step) column = Unsqueeze(times, one) table = Mul(column, w) y = Add(x, table) }}'''
        w, x = random_floats(256), random_floats(1000, 256)
        model = parse(graph, w=w, zero=np.float32(0), step=np.float32(0.5), one=np.array([1]))
        model, peaks = fusewright.compile(model, threads=1, cache_dir={str(tmp_path)!r}), []
        for lengths in (range(1000, 850, -1), range(850, 700, -1)):
            for n in lengths:
                assert np.allclose(model.run({{"x": x[:n]}})[0], x[:n] + np.arange(n)[:, None] / 2 * w, atol=1e-3)
            peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
        print(peaks[1] - peaks[0])""")
    assert int(growth) < 20_000
    assert len(list(tmp_path.glob("*/*"))) <= 128
