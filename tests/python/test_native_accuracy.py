"""How the native engine rounds, against float64: long sums and paired products."""

import numpy as np
import onnx
import pytest

from native_cases import compile_for, each_instruction_set, weights
from onnx_cases import build, integers
from small_models import random_floats

EPSILON = np.finfo(np.float32).eps
TINY = np.finfo(np.float32).tiny


@each_instruction_set
@pytest.mark.parametrize(
    ("declared", "shape", "axes"),
    [
        ("a", [4_000_000], [0]),
        ("a, 3", [1_000_000, 3], [0]),
        ("a, b, c", [2, 2, 1_000_000], [0, 2]),
        ("a, b, c", [500_000, 2, 2], [0, 2]),
        ("250, 2, 8000", [250, 2, 8000], [0, 2]),
        ("250, 2, 250, 4", [250, 2, 250, 4], [0, 2]),
    ],
)
def test_long_sums_do_not_drift(instruction_set, declared, shape, axes):
    model = build(f"(float[{declared}] x) => (y) {{ y = ReduceSum(x, axes) }}", axes=integers(*axes))
    x = np.full(shape, 0.1, np.float32)
    (y,) = compile_for(instruction_set, model).run({"x": x})
    np.testing.assert_allclose(y, x.sum(tuple(axes), np.float64, keepdims=True), rtol=5e-5)


@each_instruction_set
@np.errstate(over="ignore")
def test_float64_is_rounded_once_on_its_way_to_float16(instruction_set):
    ties = (1 + np.arange(1, 40, 2) / 2048)[:, None] + [-1e-12, 0, 1e-12]
    x = np.concatenate([ties.ravel(), -ties.ravel(), [0, 1e-300, 1e300, -np.inf, np.nan]])
    (y,) = compile_for(instruction_set, build("(double[n] x) => (y) { y = Cast<to = 10>(x) }")).run({"x": x})
    np.testing.assert_array_equal(y, x.astype(np.float16))


DEPTH, COLUMNS = 500, 70
DENSE = weights(DEPTH, COLUMNS)
DEPTHS = np.arange(DEPTH)
WEIGHTS = {
    "dense": DENSE,
    "huge": DENSE * 1e6,
    "minute": DENSE * 1e-20,
    "positive": np.abs(DENSE),
    "ones": np.ones_like(DENSE),
    "uneven channels": DENSE * np.logspace(-6, 3, DEPTH)[:, None],
    "uneven columns": DENSE * np.logspace(-10, 5, COLUMNS),
    "dead channels": DENSE * (DEPTHS % 7 > 0)[:, None],
    "dead columns": DENSE * (np.arange(COLUMNS) % 3 > 0),
    "sparse": DENSE * (random_floats(DEPTH, COLUMNS) > 1),
}


def multiply(instruction_set, x, w):
    model = build(f"(float[n, {DEPTH}] x) => (y) {{ y = MatMul(x, w) }}", w=w.astype(np.float32))
    return compile_for(instruction_set, model).run({"x": x.astype(np.float32)})[0]


@each_instruction_set
@pytest.mark.parametrize("kind", WEIGHTS)
def test_products_err_by_a_few_roundings_of_their_terms(instruction_set, kind):
    row = random_floats(DEPTH).astype(np.float64)
    scaled = [row * scale for scale in (1, 0, 1e28, 1e15, 1e-15, 1e-30, 1e-41)]
    outliers = [np.where(DEPTHS % 91 == 0, size, row) for size in (1e3, -1e8)]
    x = np.array([*scaled, *outliers, row + 100, np.maximum(row, 0), np.ones(DEPTH)], np.float32).astype(np.float64)
    w = WEIGHTS[kind].astype(np.float32).astype(np.float64)
    # A weight counts as being as large as is usual for its channel and its column.
    column_sizes = np.abs(w).max(axis=0)
    terms = np.outer(np.abs(x) @ (np.abs(w) / np.maximum(column_sizes, TINY)).max(axis=1), column_sizes)
    error = np.abs(multiply(instruction_set, x, w) - x @ w)
    assert np.argwhere(error > 16 * EPSILON * terms + TINY * (terms > 0)).tolist() == []


@each_instruction_set
def test_the_largest_floats_times_small_weights_stay_finite(instruction_set):
    x = np.full((2, DEPTH), 3e38) * [[1], [-1]]
    w = np.full((DEPTH, COLUMNS), 2.0**-20)
    np.testing.assert_allclose(multiply(instruction_set, x, w), x @ w, rtol=1e-5)


@each_instruction_set
@np.errstate(invalid="ignore")
def test_nan_and_infinity_keep_their_row_and_sign(instruction_set):
    x = random_floats(9, DEPTH)
    x[0, 5] = x[1, -1] = np.nan
    x[2, 3] = x[3, 20] = x[4, 40] = x[5, -1] = np.inf
    x[6, [1, 300]] = np.inf, -np.inf
    x[7, [2, 3]] = np.inf
    exact = (x[:, :, None].astype(np.float64) * DENSE).sum(axis=1)
    np.testing.assert_allclose(multiply(instruction_set, x, DENSE), exact, atol=1e-5)


@each_instruction_set
def test_small_integers_multiply_exactly(instruction_set):
    random = np.random.default_rng(0)
    x = random.integers(-8, 9, (20, DEPTH))
    w = random.choice([-4, -3, -1, 1, 2, 5], (DEPTH, COLUMNS))
    np.testing.assert_array_equal(multiply(instruction_set, x, w), x @ w)


@each_instruction_set
def test_selecting_weights_copy_exactly(instruction_set):
    x = (random_floats(20, DEPTH) * np.logspace(-10, 10, DEPTH)).astype(np.float32)
    chosen = np.random.default_rng(0).permutation(DEPTH)
    np.testing.assert_array_equal(multiply(instruction_set, x, np.eye(DEPTH)[:, chosen]), x[:, chosen])


@each_instruction_set
def test_a_huge_input_does_not_leak_through_weights_of_zero(instruction_set):
    x, w = random_floats(4, DEPTH), DENSE.copy()
    x[:, 7], w[7, 3] = 1e9, 0
    np.testing.assert_allclose(multiply(instruction_set, x, w)[:, 3], x.astype(np.float64) @ w[:, 3], atol=1e-5)


@each_instruction_set
def test_a_row_of_infinities_stays_infinite_under_positive_weights(instruction_set):
    assert (multiply(instruction_set, np.full((2, DEPTH), np.inf), np.abs(DENSE)) == np.inf).all()


@each_instruction_set
@pytest.mark.parametrize("source", ["float16", "float32", "float64"])
def test_a_cast_to_an_integer_truncates_and_saturates(instruction_set, source):
    kinds = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
    with np.errstate(over="ignore"):
        edges = np.array([0, 0.75, 1, np.inf, *(2.0**bits for bits in (7, 8, 15, 16, 31, 32, 63, 64))]).astype(source)
    near = np.concatenate([edges, np.nextafter(edges, 0), np.nextafter(edges, np.inf)])
    x = np.concatenate([near, -near, np.array([np.nan], source)])
    number = onnx.helper.np_dtype_to_tensor_dtype
    casts = " ".join(f"as_{kind} = Cast<to = {number(kind)}>(x)" for kind in kinds)
    declared = {"float16": "float16", "float32": "float", "float64": "double"}[source]
    model = build(f"({declared}[n] x) => ({', '.join(f'as_{kind}' for kind in kinds)}) {{ {casts} }}")
    for y, kind in zip(compile_for(instruction_set, model).run({"x": x}), kinds, strict=True):
        limits = np.iinfo(kind)
        assert y.tolist() == [*(int(min(max(each, limits.min), limits.max)) for each in x[:-1].tolist()), 0]
