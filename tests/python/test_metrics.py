"""The metrics, against their formulas in NumPy."""

import ml_dtypes
import numpy as np
import pytest

import fusewright


def formulas(mine, golden):
    m, g = (np.ravel(side).astype(np.float64) for side in (mine, golden))
    d = np.abs(m - g)
    r = np.abs(np.divide(m, g, out=np.ones_like(m), where=np.abs(g) > 2**-52) - 1)
    p, q = (np.maximum((x - x.min()) / np.ptp(x), 2**-23) for x in (m, g))
    p, q = p / p.sum(), q / q.sum()
    return {
        "error": np.linalg.norm(d) / np.linalg.norm(g),
        "cosine_similarity": m @ g / np.linalg.norm(m) / np.linalg.norm(g),
        "max_absolute_error": d.max(),
        "accumulated_relative_error": r.sum(),
        "relative_euclidean_distance": np.linalg.norm(d) / np.linalg.norm(g),
        "kullback_leibler_divergence": (p * np.log(p / q)).sum(),
        "mean": m.mean(),
        "standard_deviation": m.std(),
        "golden_mean": g.mean(),
        "golden_standard_deviation": g.std(),
        "mean_absolute_error": d.mean(),
        "root_mean_square_error": np.sqrt((d * d).mean()),
        "max_relative_error": r.max(),
        "mean_relative_error": r.mean(),
    }


@pytest.mark.parametrize("count", [3, 8, 515, 100_003])
@pytest.mark.parametrize(
    "dtype", ["f2", "f4", "f8", "i1", "u1", "i2", "i4", "i8", ml_dtypes.bfloat16, ml_dtypes.float8_e5m2]
)
def test_every_metric_is_its_formula(dtype, count):
    random = np.random.default_rng(count)
    golden = random.uniform(0, 100, count)
    mine = np.abs(golden + random.normal(0, 5, count)).clip(0, 127).astype(dtype)
    assert fusewright.metrics(mine, golden) == pytest.approx(formulas(mine, golden), rel=1e-10, abs=1e-13)


def test_every_finite_float16_is_read_exactly():
    codes = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    finite = codes[np.isfinite(codes)]
    assert fusewright.metrics(finite, finite.astype(np.float64))["max_absolute_error"] == 0


@pytest.mark.parametrize("base", [2**24, 2**62])
def test_large_integers_keep_their_difference(base):
    assert fusewright.metrics(np.full(16, base + 1), np.full(16, base))["max_absolute_error"] == 1


@pytest.mark.parametrize("size", [1e20, 1e200])
def test_huge_values_do_not_overflow(size):
    result = fusewright.metrics(np.full(100, 3 * size), np.full(100, 2 * size))
    assert (result["cosine_similarity"], result["root_mean_square_error"]) == pytest.approx((1, size))


def test_a_large_mean_does_not_blur_the_deviation():
    values = 1e9 + np.tile([-1.0, 1.0], 50_000)
    assert fusewright.metrics(values, values)["standard_deviation"] == pytest.approx(1, rel=1e-9)


def test_imaginary_parts_count():
    assert fusewright.metrics(np.complex64([1 + 2j, 3]), np.float32([1, 3]))["max_absolute_error"] == 2


def test_shared_infinities_reach_the_metrics_but_not_the_error():
    golden = np.float32([-np.inf, np.nan, 2, *[0] * 20])
    result = fusewright.metrics(golden * 1.5, golden)
    assert np.isnan(result["max_absolute_error"]) and result["error"] == 0.5
    assert fusewright.metrics(-golden, golden)["error"] == np.inf


def test_arrays_that_cannot_be_compared_are_refused():
    with pytest.raises(fusewright.Error, match=r"\[2,3\] against \[3,2\]"):
        fusewright.metrics(np.ones((2, 3)), np.ones((3, 2)))
    with pytest.raises(fusewright.Error, match="empty"):
        fusewright.metrics(np.ones(0), np.ones(0))
