"""Random ops: their distributions, and which runs repeat which."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fusewright
from onnx_cases import build, each_engine, floats, load

COUNT = 100_000
ONES = np.ones(COUNT, np.float32)
LIMIT = 0.008  # A right sample of that many is this far from its distribution less than once in 100,000 times.


def draw(engine, node, x=ONES, **constants):
    return load(build(f"(float[] x) => (y) {{ y = {node} }}", **constants), engine).run({"x": x})[0]


def distance(sample, distribution):
    """Kolmogorov's, between the sample's and the given cumulative distribution."""
    return np.abs(distribution(np.sort(sample.astype(np.float64), None)) - np.linspace(0, 1, sample.size)).max()


@each_engine
@pytest.mark.parametrize(("dtype", "name"), [(1, "float32"), (10, "float16"), (11, "float64")])
def test_uniform_and_normal(engine, dtype, name):
    uniform = draw(engine, f"RandomUniform<shape = [100, 1000], low = -1.0, high = 3.0, dtype = {dtype}, seed = 1.0>()")
    normal = draw(engine, f"RandomNormalLike<mean = 2.0, scale = 0.5, dtype = {dtype}, seed = 2.0>(x)")
    assert (uniform.shape, uniform.dtype.name, normal.shape, normal.dtype.name) == ((100, 1000), name, (COUNT,), name)
    assert distance(uniform, lambda x: (x + 1) / 4) < LIMIT
    assert distance(normal, lambda x: (1 + np.vectorize(math.erf)((x - 2) * math.sqrt(2))) / 2) < LIMIT
    assert abs(np.corrcoef(normal[1:], normal[:-1])[0, 1]) < 0.02


@each_engine
def test_bernoulli(engine):
    chances = floats([0, 0.1, 0.7, 1])
    hits = draw(engine, "Bernoulli<dtype = 9, seed = 3.0>(x)", np.outer(chances, ONES)).mean(1)
    np.testing.assert_allclose(hits, chances, atol=LIMIT)
    assert (hits[0], hits[-1]) == (0, 1)


@each_engine
@pytest.mark.parametrize("chances", [[1], [0.5, 0.5], [0, 0.2, 0, 0.7, 0.1, 0], [0.1] * 7 + [0.3]])
def test_multinomial(engine, chances):
    rows = floats([chances, chances[::-1]])
    with np.errstate(divide="ignore"):
        drawn = draw(engine, f"Multinomial<sample_size = {COUNT}, seed = 4.0>(x)", np.log(rows) + 100)
    shares = np.array([np.bincount(row, minlength=len(chances)) for row in drawn]) / COUNT
    np.testing.assert_allclose(shares, rows, atol=LIMIT)
    assert drawn.dtype == np.int32
    assert not shares[rows == 0].any()


@each_engine
def test_dropout_follows_its_inputs(engine):
    graph = "(float[n] x, float ratio, bool on) => (y, mask) { y, mask = Dropout<seed = 5>(x, ratio, on) }"
    model = load(build(graph), engine)
    for ratio, on, kept in [(0.75, True, 0.25), (0.75, False, 1), (0, True, 1)]:
        y, mask = model.run({"x": ONES, "ratio": floats(ratio), "on": np.array(on)})
        assert abs(mask.mean() - kept) < LIMIT
        np.testing.assert_array_equal(y, mask / kept)


def test_a_seed_gives_one_series_of_runs_on_any_engine_and_threads():
    source = build("(float[n] x) => (y) { y = RandomUniformLike<seed = 7.0>(x) }").SerializeToString()
    models = [fusewright.compile(source, **options) for options in [{"threads": 1}, {}, {"engines": ["reference"]}]]
    models[0].explain({"x": ONES})
    series = [[model.run({"x": ONES})[0].tobytes() for _ in range(3)] for model in models]
    assert series[0] == series[1] == series[2]
    assert len(set(series[0])) == 3


def test_no_model_run_node_or_iteration_repeats_another():
    graph = """(int64 count) => (a, b, c) {
        a = RandomUniform<shape = [2], dtype = 11>()
        b = RandomUniform<shape = [2], dtype = 11>()
        c = Loop(count, ) <body = body(i, go) => (go, r) { r = RandomUniform<shape = [2], dtype = 11>() }>
    }"""
    models = [load(build(graph), "native") for _ in range(2)]
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda model: model.run({"count": np.array(3)}), 50 * models))
    assert len({number for outputs in runs for output in outputs for number in output.flat}) == 100 * 10
