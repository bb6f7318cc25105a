"""Attention's two products in int16."""

import numpy as np
import pytest

import fusewright
from native_cases import compile_for
from onnx_cases import build
from small_models import random_floats, relative_error

pytestmark = pytest.mark.parametrize(
    "instruction_set", [name for name in fusewright.runnable_instruction_sets() if name.startswith("avx")]
)

ATTENTION = """(float[b, 3, m, 40] q, float[b, 3, n, 40] k, float[b, 3, n, 24] v, float[b, 1, 1, n] mask) => (y) {
    keys = Transpose<perm = [0, 1, 3, 2]>(k)
    scores = MatMul(q, keys)
    masked = Add(scores, mask)
    weights = Softmax(masked)
    y = MatMul(weights, v)
}"""


def feed_of(queries, keys):
    return {
        "q": random_floats(2, 3, queries, 40) / 4,
        "k": random_floats(2, 3, keys, 40, seed=1),
        "v": random_floats(2, 3, keys, 24, seed=2),
        "mask": np.zeros((2, 1, 1, keys), np.float32),
    }


def exact(feed):
    scores = feed["q"].astype(np.float64) @ feed["k"].swapaxes(2, 3) + feed["mask"]
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True) @ feed["v"]


@pytest.fixture
def attention(instruction_set):
    return compile_for(instruction_set, build(ATTENTION), precision="int16")


def test_any_length_keeps_the_error_with_the_same_code(attention):
    assert attention.explain(feed_of(5, 7)).count("coded int16") == 2
    routines = fusewright.generated_routine_count()
    for queries, keys in [(2, 2), (13, 33), (100, 128), (9, 1501)]:
        feed = feed_of(queries, keys)
        assert relative_error(attention.run(feed)[0], exact(feed)) < 1e-3
    assert fusewright.generated_routine_count() == routines


def test_masked_keys_and_batch_mates_change_no_bit(attention):
    feed = feed_of(9, 40)
    feed["mask"][..., 25:] = -np.inf
    (before,) = attention.run(feed)
    feed["k"][:, :, 25:] *= 1e4
    feed["v"][:, :, 25:] *= 1e6
    feed["q"][1] *= 50
    np.testing.assert_array_equal(attention.run(feed)[0][0], before[0])


@pytest.mark.parametrize("keys", [16, 4001])
def test_the_largest_sums_do_not_overflow(attention, keys):
    feed = {name: np.ones_like(array) for name, array in feed_of(3, keys).items()}
    np.testing.assert_allclose(attention.run(feed)[0], 1, rtol=1e-2)


@pytest.mark.parametrize("depth", [16, 64, 511])
def test_parallel_queries_and_keys_do_not_overflow(instruction_set, depth):
    graph = f"(float[m, {depth}] q, float[{depth}, n] k) => (y) {{ y = MatMul(q, k) }}"
    q = np.concatenate([np.ones((1, depth), np.float32), np.eye(2, depth, dtype=np.float32), random_floats(20, depth)])
    (y,) = compile_for(instruction_set, build(graph), precision="int16").run({"q": q, "k": -q.T})
    np.testing.assert_allclose(np.diag(y), -(q * q).sum(axis=1), rtol=1e-3)


@pytest.mark.parametrize("size", [0, 1e-25, 1e25])
def test_values_of_any_size(attention, size):
    feed = feed_of(5, 20)
    feed["v"] *= np.float32(size)
    np.testing.assert_allclose(attention.run(feed)[0], exact(feed), atol=size * 2e-3)


@pytest.mark.parametrize("poison", [np.nan, np.inf])
@pytest.mark.parametrize("name", ["q", "k", "v"])
def test_nan_and_infinity_reach_the_result_and_no_other_head(attention, name, poison):
    feed = feed_of(5, 20)
    feed[name][0, 1, 2, 3] = poison
    (y,) = attention.run(feed)
    assert not np.isfinite(y[0, 1, 2, 3])
    assert np.isfinite(np.delete(y.reshape(6, -1), 1, axis=0)).all()


def test_attention_can_be_pinned_where_one_token_of_it_is_used(instruction_set):
    text = """(float[2, 20, 32] x) => (y) { keys = Transpose<perm = [0, 2, 1]>(x) scores = MatMul(x, keys)
              mixed = MatMul(scores, dense) y = Gather<axis = 1>(mixed, first) }"""
    model = build(text, dense=random_floats(20, 16), first=np.array(0))
    samples = [{"x": random_floats(2, 20, 32, seed=seed)} for seed in range(4)]
    plan = compile_for(instruction_set, model, tolerance=1e-2, samples=samples, pins={"scores": "int16"}).plan
    assert [precision for layer, precision in plan.layers.items() if "scores" in layer] == ["int16"]
