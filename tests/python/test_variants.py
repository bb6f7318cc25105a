"""Which calls share compiled code, and that those which must not, do not."""

import numpy as np
import pytest

import fusewright
from small_models import dense_layer, dense_layer_result, parse, random_floats, save

each_engine = pytest.mark.parametrize("engines", [["native"], ["reference"]], ids=["native", "reference"])


def test_fixed_sizes_compile_at_once_and_free_ones_at_the_first_call():
    assert fusewright.compile(dense_layer(rows=3)).variant_count == 1
    assert fusewright.compile(dense_layer()).variant_count == 0


@each_engine
def test_only_sizes_zero_and_one_need_variants_of_their_own(engines):
    model = fusewright.compile(parse("(float[n] x) => (float[n] y) { y = Neg(x) }"), engines=engines)
    for size, variants in [(5, 1), (2, 1), (1000, 1), (1, 2), (0, 3), (5, 3), (1, 3)]:
        x = random_floats(size)
        np.testing.assert_array_equal(model.run({"x": x})[0], -x, strict=True)
        assert model.variant_count == variants


def test_new_sizes_generate_no_code():
    model = fusewright.compile(dense_layer())
    model.run({"x": random_floats(64, 16)})
    routines = fusewright.generated_routine_count()
    assert routines > 0
    for rows in range(65, 128):
        x = random_floats(rows, 16)
        np.testing.assert_allclose(model.run({"x": x})[0], dense_layer_result(x), rtol=1e-4, atol=1e-5)
    assert fusewright.generated_routine_count() == routines


def test_a_decode_step_generates_no_code():
    model = fusewright.compile(
        parse("""(float[1, 2, n, 8] q, float[1, 2, past, 8] cache) => (float[1, 2, n, 8] y, float[1, 2, all, 8] kv) {
            kv = Concat<axis = 2>(cache, q)
            keys = Transpose<perm = [0, 1, 3, 2]>(kv)
            scores = MatMul(q, keys)
            weights = Softmax(scores)
            y = MatMul(weights, kv)
        }""")
    )
    _, cache = model.run({"q": random_floats(1, 2, 1, 8), "cache": random_floats(1, 2, 3, 8)})
    routines = fusewright.generated_routine_count()
    for step in range(150):
        q = random_floats(1, 2, 1, 8, seed=step)
        y, cache = model.run({"q": q, "cache": cache})
        weights = np.exp(q.astype(np.float64) @ cache.swapaxes(2, 3))
        np.testing.assert_allclose(y, weights / weights.sum(-1, keepdims=True) @ cache, rtol=1e-4, atol=1e-5)
    assert cache.shape == (1, 2, 154, 8)
    assert (model.variant_count, fusewright.generated_routine_count()) == (1, routines)


@each_engine
def test_axes_of_one_name_may_differ(engines):
    source = parse("(float[n] a, float[n] b) => (float[m] y) { y = Concat<axis = 0>(a, b) }")
    model = fusewright.compile(source, engines=engines)
    for sizes in [(3, 3), (2, 5), (4, 4), (5, 2)]:
        a, b = (random_floats(size, seed=seed) for seed, size in enumerate(sizes))
        np.testing.assert_array_equal(model.run({"a": a, "b": b})[0], np.concatenate([a, b]))


@each_engine
def test_sizes_found_equal_are_checked_on_later_calls(engines):
    source = parse(
        "(float[n] a, float[m] b, float[k] c) => (float[n] y, float[k] z) { y = Add(a, b) z = Add(c, w) }",
        w=np.float32([1, 2, 3]),
    )
    model = fusewright.compile(source, engines=engines)

    def run(*sizes):
        return model.run({name: np.ones(size, np.float32) for name, size in zip("abc", sizes, strict=True)})

    assert [output.tolist() for output in run(2, 2, 3)] == [[2, 2], [2, 3, 4]]
    assert run(4, 4, 3)[0].tolist() == [2] * 4
    assert model.variant_count == 1
    assert run(4, 1, 3)[0].tolist() == [2] * 4
    with pytest.raises(fusewright.Error, match="Add 'y'"):
        run(4, 5, 3)
    with pytest.raises(fusewright.Error, match="Add 'z'"):
        run(4, 4, 4)


@each_engine
def test_an_input_of_unknown_rank_takes_any(engines):
    model = fusewright.compile(parse("(float[] x) => (float[] y) { y = Neg(x) }"), engines=engines)
    assert model.inputs[0].shape is None
    for shape in [(6,), (2, 3), (), (2, 3, 1), (3, 2)]:
        x = random_floats(*shape)
        np.testing.assert_array_equal(model.run({"x": x})[0], -x, strict=True)


@each_engine
def test_each_optional_input_may_be_fed_or_left(engines):
    source = parse(
        "(float[1] x, float[1] v, float[1] w) => (float[1] y) { s = Add(x, v) y = Mul(s, w) }",
        v=np.float32([1]),
        w=np.float32([2]),
    )
    model = fusewright.compile(source, engines=engines)
    for extra, expected in [({}, 4), ({"v": 4}, 10), ({"w": 4}, 8), ({"w": 3, "v": 4}, 15), ({}, 4)]:
        feed = {name: np.float32([value]) for name, value in ({"x": 1} | extra).items()}
        assert model.run(feed)[0].tolist() == [expected]


def test_a_call_gives_the_same_bits_whatever_came_between():
    model = fusewright.compile(dense_layer(), threads=2)
    feed = {"x": random_floats(300, 16)}
    first = model.run(feed)[0].tobytes()
    for rows in range(40):
        model.run({"x": random_floats(rows, 16)})
    assert {model.run(feed)[0].tobytes() for _ in range(20)} == {first}


def test_an_overwritten_file_is_refused_rather_than_mixed_in(tmp_path):
    path = save(dense_layer(), tmp_path)
    model = fusewright.compile(path)
    path.write_bytes(parse("(float[n] x) => (float[n] y) { y = Neg(x) }"))
    with pytest.raises(fusewright.Error, match="overwritten"):
        model.run({"x": random_floats(2, 16)})
