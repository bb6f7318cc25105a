"""Ops at the sizes where they change algorithm or share their work, which ONNX's own tests do not reach."""

import numpy as np
import pytest

import fusewright
from onnx_cases import each_engine, floats, integers, load
from single_nodes import assert_same_as_onnx_runtime, normal, single_node

RANDOM = np.random.default_rng(0)


def run(op, inputs, engine, **options):
    model, feed = single_node(op, inputs, **options)
    return load(model, engine).run(feed)


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def as_complex(x):
    return x[..., 0] + 1j * x[..., 1].astype("f8")


@each_engine
@pytest.mark.parametrize("length", [1, 7, 400, 509, 1024, 2 * 521, 16000])
def test_dft(length, engine):
    z = normal(2, length, 2)
    spectrum = np.fft.rfft(z[..., 0].astype("f8"))
    assert relative_error(as_complex(run("DFT", [z], engine, inverse=1)[0]), np.fft.ifft(as_complex(z))) < 2e-6
    (half,) = run("DFT", [z[..., :1]], engine, onesided=1)
    assert relative_error(as_complex(half), spectrum) < 2e-6
    (back,) = run("DFT", [half, np.int64(length)], engine, onesided=1, inverse=1, constant=(1,))
    assert relative_error(back, z[..., :1]) < 4e-6


@each_engine
@pytest.mark.parametrize("length", [400, 1024])
def test_stft(length, engine):
    signal, window = normal(2, 4000, 1), np.hanning(length).astype("f4")
    frames = np.lib.stride_tricks.sliding_window_view(signal[..., 0], length, axis=1)[:, ::160]
    (y,) = run("STFT", [signal, np.int64(160), window], engine, constant=(1, 2))
    assert relative_error(as_complex(y), np.fft.rfft(frames * window.astype("f8"))) < 2e-6


BOXES = np.sort(RANDOM.uniform(-6, 50, (40, 2, 2)).astype("f4"), axis=1).reshape(40, 4)
IMAGES = RANDOM.integers(0, 2, 40)
ROWS = RANDOM.integers(-300, 300, (200, 1))
PLACES = RANDOM.integers(0, 300, (100, 50))
TIES = RANDOM.integers(-50, 50, (40, 3000))
CASES = {
    "roi_align": single_node(
        "RoiAlign", [normal(2, 5, 20, 23), BOXES, IMAGES], output_height=3, output_width=4, spatial_scale=0.5
    ),
    "roi_align_max": single_node(
        "RoiAlign", [normal(2, 5, 40, 43), BOXES, IMAGES], opset=10, mode="max", sampling_ratio=2
    ),
    "max_roi_pool": single_node(
        "MaxRoiPool", [normal(2, 5, 40, 43), np.c_[IMAGES, BOXES].astype("f4")], pooled_shape=[3, 2]
    ),
    "det": single_node("Det", [normal(300, 9, 9) / 2]),
    "mel": single_node("MelWeightMatrix", [*integers(80, 400, 16000), *floats([20, 7600])], constant=range(5)),
    "scatter_rows": single_node("ScatterND", [normal(300, 600), ROWS, normal(200, 600)], reduction="add"),
    "scatter_max": single_node("ScatterElements", [normal(300, 50), PLACES, normal(100, 50)], reduction="max"),
    "top_k": single_node("TopK", [TIES.astype("f4"), integers(70)], 2, constant=(1,)),
    "least_k": single_node("TopK", [TIES, integers(3000)], 2, constant=(1,), largest=0),
    "top_few": single_node("TopK", [TIES.astype("f8"), integers(5)], 2, constant=(1,)),
    "cum_sum_down": single_node("CumSum", [normal(2, 30, 1100), np.int64(1)], constant=(1,)),
    "cum_sum": single_node("CumSum", [TIES, np.int64(1)], constant=(1,), reverse=1),
    "tf_idf": single_node(
        "TfIdfVectorizer",
        [TIES[:, :99] % 4],
        mode="TFIDF",
        min_gram_length=1,
        max_gram_length=3,
        max_skip_count=2,
        pool_int64s=[0, 3, 1, 2, 2, 2, 1, 2, 3],
        ngram_counts=[0, 2, 6],
        ngram_indexes=[4, 0, 1, 3, 2],
        weights=[0.5, 1, 2, 3, 4.0],
    ),
}


@each_engine
@pytest.mark.parametrize("name", CASES)
def test_matches_onnx_runtime(name, engine):
    assert_same_as_onnx_runtime(CASES[name], engine, atol=1e-4)


@each_engine
@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        ("RoiAlign", [normal(2, 1, 4, 4), BOXES[:1], integers(2)], "region 0 is in image 2, but there are 2"),
        ("RoiAlign", [normal(2, 1, 4, 4), floats([[0, 0, 1e30, 1]]), integers(0)], "more than 16384 samples"),
        ("ScatterND", [normal(3, 2), integers(3)[None], normal(1, 2)], "index 3 is out of range"),
        ("GroupedMatMul", [normal(1, 2), normal(3, 2, 2), integers(3)[None]], "index 3 is out of range"),
    ],
)
def test_an_index_out_of_range_is_an_error(op, inputs, message, engine):
    with pytest.raises(fusewright.Error, match=message):
        run(op, inputs, engine)


@each_engine
@pytest.mark.parametrize(("shape", "axis"), [((300_000,), 0), ((5000, 40), 0), ((40, 5000), 1)])
def test_float16_is_summed_in_float32(shape, axis, engine):
    x = np.full(shape, 0.1, np.float16)
    (y,) = run("ReduceSum", [x, integers(axis)], engine, constant=(1,))
    np.testing.assert_array_equal(y, x.astype("f8").sum(axis, keepdims=True).astype("f2"))
