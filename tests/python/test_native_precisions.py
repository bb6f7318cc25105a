"""The arithmetic of the precisions below float32, forced on single layers and compared with float64."""

from pathlib import Path

import numpy as np
import pytest

import fusewright
from native_cases import compile_for, weights
from onnx_cases import build
from small_models import random_floats

# The relative L2 error of a row, on normal operands.
ERRORS = {"int16": 3e-4, "fp16": 4e-4, "bf16": 4e-3, "int8": 2e-2, "int8-weights": 1e-2, "bf16-weights": 3e-3}
ERRORS |= {"int16-fine": ERRORS["int16"], "int16-weights": 4e-5}
# Pairing, ragged columns, a depth that ends inside a vector, and several blocks of it.
SHAPES = [(16, 8), (50, 33), (96, 64), (250, 70), (384, 128), (1000, 96)]
EVERYWHERE = {"int16-weights", "int8-weights", "bf16-weights"}


def precisions_of(instruction_set):
    if not instruction_set.startswith("avx"):
        return EVERYWHERE
    flags = Path("/proc/cpuinfo").read_text().split() if instruction_set != "avx2" else []
    needs = {"int8": "avx512_vnni", "bf16": "avx512_bf16"}
    return (
        EVERYWHERE | {"int16", "int16-fine", "fp16"} | {precision for precision, flag in needs.items() if flag in flags}
    )


@pytest.fixture(params=fusewright.runnable_instruction_sets())
def lowered(request, precision):
    """Compiles a model of one input and one output into a function."""
    if precision not in precisions_of(request.param):
        pytest.skip(f"{request.param} has no {precision} here")

    def compile_lowered(model):
        compiled = compile_for(request.param, model, precision=precision)
        return lambda x: compiled.run({"x": x.astype(np.float32)})[0]

    return compile_lowered


def matmul(w):
    return build(f"(float[n, {len(w)}] x) => (y) {{ y = MatMul(x, w) }}", w=w.astype(np.float32))


def row_errors(result, exact):
    return np.linalg.norm(result - exact, axis=1) / np.linalg.norm(exact, axis=1)


each_precision = pytest.mark.parametrize("precision", ERRORS)


@each_precision
@pytest.mark.parametrize(("depth", "columns"), SHAPES)
def test_matmul_has_the_error_of_its_precision(lowered, precision, depth, columns):
    x, w = random_floats(29, depth), weights(depth, columns)
    errors = row_errors(lowered(matmul(w))(x), x.astype(np.float64) @ w)
    assert ERRORS[precision] / 100 < errors.mean() < ERRORS[precision]


@each_precision
@pytest.mark.parametrize("attributes", ["pads = [1, 1, 1, 1]", "strides = [2, 2]", "group = 2, dilations = [2, 2]"])
def test_convolutions_stay_near_fp32(lowered, precision, attributes):
    w = weights(64, 48 if "group" in attributes else 96, 3, 3)
    model = build(f"(float[2, 96, 13, 14] x) => (y) {{ y = Conv<{attributes}>(x, w) }}", w=w)
    x = random_floats(2, 96, 13, 14)
    (exact,) = fusewright.compile(model.SerializeToString(), engines=["reference"]).run({"x": x})
    # Winograd's transforms magnify the error.
    assert row_errors(lowered(model)(x).reshape(2, -1), exact.reshape(2, -1)).max() < 6 * ERRORS[precision]


@each_precision
@pytest.mark.parametrize("depth", [16, 96, 288, 289, 1000])
def test_the_largest_sums_do_not_overflow(lowered, precision, depth):
    """Each row is parallel to a column, or opposed to it, which is where the bound on the sum is reached."""
    signs = np.sign(random_floats(depth, 64))
    spikes = np.where(np.arange(depth)[:, None] % 16 == 0, 1, 1e-3)[:, [0] * 32]
    w = np.concatenate([signs, np.ones((depth, 16)), random_floats(depth, 16), signs[:, :32] * spikes], axis=1)
    x = np.concatenate([w.T, -w.T])
    assert row_errors(lowered(matmul(w))(x), x @ w).max() < 2 * ERRORS[precision]


@each_precision
def test_rows_of_any_size_keep_their_accuracy_and_their_bits(lowered, precision):
    w = weights(300, 80)
    x = (random_floats(8, 300) * np.array([1, 1e30, 1e20, 1e15, 1e-15, 1e-24, 1e-32, 1])[:, None]).astype(np.float32)
    run = lowered(matmul(w))
    y = run(x)
    assert row_errors(y, x.astype(np.float64) @ w).max() < 2 * ERRORS[precision]
    np.testing.assert_array_equal(run(x[[0, 7]]), y[[0, 7]])


@each_precision
def test_outlier_channels_with_small_weights_do_little_harm(lowered, precision):
    sizes = np.where(np.arange(384) % 50 == 7, 100, 1)
    x, w = random_floats(16, 384) * sizes, weights(384, 96) / sizes[:, None]
    assert row_errors(lowered(matmul(w))(x), x @ w).max() < 2 * ERRORS[precision]


@each_precision
def test_zero_rows_and_columns_give_zero(lowered, precision):
    x, w = random_floats(5, 200), weights(200, 70)
    x[2] = w[:, 9] = 0
    y = lowered(matmul(w))(x)
    np.testing.assert_array_equal(y == 0, (x @ w) == 0)


@each_precision
def test_nan_and_infinity_stay_in_their_rows(lowered, precision):
    x, w = random_floats(6, 400), np.sign(weights(400, 70))
    x[0, 3], x[1, 399], x[2, 17], x[3, 300], x[4, [5, 6]] = np.nan, np.nan, np.inf, -np.inf, np.inf
    y = lowered(matmul(w))(x)
    assert np.isnan(y[:2]).all()
    np.testing.assert_array_equal(y[2:4], [np.inf * w[17], -np.inf * w[300]])
    assert not np.isfinite(y[4]).any()
    assert np.isfinite(y[5]).all()


@pytest.mark.skipif("int16" not in precisions_of(fusewright.runnable_instruction_sets()[0]), reason="needs int16")
def test_int16_fine_has_a_third_less_error_than_int16():
    x, w = random_floats(29, 1152), weights(1152, 96)
    plain, fine = (
        row_errors(fusewright.compile(matmul(w).SerializeToString(), precision=name).run({"x": x})[0], x @ w).mean()
        for name in ("int16", "int16-fine")
    )
    assert fine < 0.67 * plain
