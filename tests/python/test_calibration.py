"""Static int8: calibration from live calls, TensorRT's tables, and the statistics that tuning keeps."""

import json
import pickle
import struct
import threading

import numpy as np
import pytest

import fusewright
from native_cases import weights
from small_models import explained, parse, random_floats, relative_error, run_program, run_python, save

NETWORK = parse(
    """(float[n, 8, 10, 10] x) => (float[n, 40] y) {
        first = Conv<pads = [1, 1, 1, 1]>(x, w1)
        active = Relu(first)
        second = Conv<strides = [2, 2]>(active, w2)
        flat = Flatten(second)
        y = MatMul(flat, w3)
    }""",
    w1=weights(32, 8, 3, 3),
    w2=weights(16, 32, 3, 3),
    w3=weights(256, 40),
)
ONE_LAYER = parse('(float[n, 64] "in: [0]") => (y) { y = MatMul("in: [0]", w) }', w=weights(64, 32))
EXACT = fusewright.compile(NETWORK)
needs_int8 = pytest.mark.skipif(
    "int8" not in "".join(explained(fusewright.compile(ONE_LAYER, precision="int8"), None, "layers")),
    reason="this CPU has no int8 dot product",
)


def feed(seed, items=4):
    return {"x": random_floats(items, 8, 10, 10, seed=seed)}


def calibrated(folder=None, **options):
    model = fusewright.compile(NETWORK, precision="int8")
    with fusewright.ptq_calibration_mode(folder, **options):
        for seed in range(6):
            np.testing.assert_array_equal(model.run(feed(seed))[0], EXACT.run(feed(seed))[0])
    return model


def scales_in(folder):
    (file,) = folder.iterdir()
    header, *lines = file.read_text().splitlines()
    entries = (line.rsplit(": ", 1) for line in lines)
    return header, {name: struct.unpack(">f", bytes.fromhex(digits))[0] for name, digits in entries}


@pytest.mark.parametrize(
    ("method", "algorithm"),
    [("entropy", "EntropyCalibration2"), ("percentile", "LegacyCalibration"), ("min-max", "MinMaxCalibration")],
)
def test_live_calls_give_a_table_that_gives_the_same_bits(tmp_path, method, algorithm):
    model = calibrated(tmp_path / "new" / "tables", method=method)
    header, scales = scales_in(tmp_path / "new" / "tables")
    assert (header, sorted(scales)) == (f"TRT-8400-{algorithm}", ["active", "flat", "x"])
    (y,) = model.run(feed(9))
    assert relative_error(y, EXACT.run(feed(9))[0]) < 5e-2
    model.plan.save(tmp_path / "plan.json")
    for again in (
        fusewright.compile(NETWORK, precision="int8", calibration=tmp_path / "new" / "tables"),
        fusewright.compile(NETWORK, plan=tmp_path / "plan.json"),
        pickle.loads(pickle.dumps(model)),
    ):
        np.testing.assert_array_equal(again.run(feed(9))[0], y)


@needs_int8
def test_static_layers_hand_each_other_codes():
    text = calibrated().explain(feed(0))
    assert "3 int8-static" in text
    assert text.count("coded int8") == 3
    assert "scale rows" not in text


def limit_of(method, batches, folder):
    model = fusewright.compile(ONE_LAYER, precision="int8")
    with fusewright.ptq_calibration_mode(folder, method=method):
        for batch in batches:
            model.run({"in: [0]": batch})
    return 127 * scales_in(folder)[1]["in: [0]"]


def test_each_method_finds_its_range_whatever_the_order(tmp_path):
    x = random_floats(4000, 64)
    x[3000, 5], x[7, 7], x[8, 8] = -40, np.nan, np.inf
    batches = np.split(x, 8)
    limits = {method: limit_of(method, batches, tmp_path) for method in ("min-max", "percentile", "entropy")}
    assert limits["min-max"] == pytest.approx(40)
    assert limits["percentile"] == pytest.approx(np.quantile(np.abs(x[np.isfinite(x)]), 0.9999), rel=0.01)
    assert 3 < limits["entropy"] < 6
    assert limits == {method: limit_of(method, batches[::-1], tmp_path) for method in limits}


def test_memory_does_not_grow_with_the_calls():
    growth = run_python("""
        import resource, fusewright
        from test_calibration import NETWORK, feed
        model, x, peaks = fusewright.compile(NETWORK, precision="int8"), feed(0, 16), []
        with fusewright.ptq_calibration_mode():
            for _ in range(2):
                for _ in range(300):
                    model.run(x)
                peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
        print(peaks[1] - peaks[0])""")
    assert int(growth) < 2000


def test_it_decorates_serves_threads_and_leaves_other_models_alone(tmp_path):
    model, other = (fusewright.compile(NETWORK, precision=precision) for precision in ("int8", "bf16-weights"))
    before = other.run(feed(0))[0]

    @fusewright.ptq_calibration_mode(tmp_path / "threads")
    def calibrate():
        threads = [threading.Thread(target=model.run, args=[feed(seed)]) for seed in range(6)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        return other.run(feed(0))[0]

    np.testing.assert_array_equal(calibrate(), before)
    calibrated(tmp_path / "alone")
    assert scales_in(tmp_path / "threads") == scales_in(tmp_path / "alone")


def test_misuse_is_named_and_an_exception_changes_nothing(tmp_path):
    model = fusewright.compile(NETWORK, precision="int8")
    before = model.run(feed(0))[0]
    with pytest.raises(fusewright.Error, match="cannot nest"), fusewright.ptq_calibration_mode(tmp_path):
        model.run(feed(1))
        fusewright.ptq_calibration_mode().__enter__()
    np.testing.assert_array_equal(model.run(feed(0))[0], before)
    assert not list(tmp_path.iterdir())
    with pytest.raises(fusewright.Error, match="nothing was calibrated"), fusewright.ptq_calibration_mode():
        EXACT.run(feed(0))
    with pytest.raises(fusewright.Error, match="unknown calibration method 'kl'"):
        fusewright.ptq_calibration_mode(method="kl").__enter__()
    with pytest.raises(fusewright.Error, match="needs a calibration table"):
        fusewright.compile(NETWORK, precision="int8-static")
    with pytest.raises(fusewright.Error, match="no other precision"):
        fusewright.compile(NETWORK, precision="int16", calibration=tmp_path)


def with_table(tmp_path, content):
    (tmp_path / "table").write_bytes(content)
    return fusewright.compile(ONE_LAYER, calibration=tmp_path / "table")


@needs_int8
@pytest.mark.parametrize(
    "content",
    [
        b"TRT-8400-EntropyCalibration2\nin: [0]: 3c010204\n(Unnamed Layer* 1) [Shuffle]_output: 0\n",
        b"\xef\xbb\xbfTRT-100300-MinMaxCalibration \r\n\r\nin: [0]:\t3C010204 ",
        b"TRT-7000-EntropyCalibration\rin: [0]: 3c010204\rin: [0]: 3c010204\r",
    ],
)
def test_tensorrts_scale_means_127_steps_each_way(tmp_path, content):
    x = np.random.default_rng(0).uniform(-1, 1, (9, 64)).astype(np.float32)
    x[0, 0] = 5
    w = weights(64, 32)
    steps = np.abs(w).max(axis=0) / 127
    expected = np.clip(np.round(x * 127), -128, 127) / 127 @ (np.round(w / steps) * steps)
    assert relative_error(with_table(tmp_path, content).run({"in: [0]": x})[0], expected) < 1e-3


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "lists no tensor"),
        (b"TRT-8400-EntropyCalibration2\n", "lists no tensor"),
        (b"in: [0]: 3c010204\n", "first line"),
        ("TRT-8400-EntropyCalibration2\n".encode("utf-16"), "UTF-16"),
        (b"TRT-1-x\nother: 3c010204\n", r"lacks tensor 'in: \[0\]', the input of MatMul 'y'"),
        (b"TRT-1-x\n\nin 3c010204\n", "line 3: it must be"),
        (b"TRT-1-x\nin: [0]: 0.007\n", "not a float32 in hexadecimal"),
        (b"TRT-1-x\nin: [0]: 3c01020", "no scale"),
        (b"TRT-1-x\nin: [0]: 7fc00000\n", "no scale"),
        (b"TRT-1-x\nin: [0]: bc010204\n", "no scale"),
        (b"TRT-1-x\na: 3c010204\na: 3c010205\n", "given twice"),
    ],
)
def test_a_table_is_refused_with_the_reason(tmp_path, content, reason):
    with pytest.raises(fusewright.Error, match=f"calibration table '.*table'.*{reason}"):
        with_table(tmp_path, content)


def test_a_bias_far_above_the_products_survives(tmp_path):
    model = parse(
        "(float[1, 1, 1, 2] x) => (y) { y = Conv(x, w, b) }",
        w=np.array([1e-7, -1e-7], np.float32).reshape(2, 1, 1, 1),
        b=np.array([5, -4.5], np.float32),
    )
    compiled = fusewright.compile(model, precision="int8")
    x = {"x": np.array([-64, 63.5], np.float32).reshape(1, 1, 1, 2)}
    with fusewright.ptq_calibration_mode():
        compiled.run(x)
    np.testing.assert_allclose(compiled.run(x)[0].reshape(2, 2), [[5, 5], [-4.5, -4.5]], atol=1e-4)


def test_the_command_writes_what_the_mode_does(tmp_path):
    (tmp_path / "samples").mkdir()
    for seed in range(6):
        np.save(tmp_path / "samples" / f"{seed}.npy", feed(seed)["x"])
    model, table = save(NETWORK, tmp_path), tmp_path / "out" / "table"
    table.parent.mkdir()
    assert "6 samples" in run_program("calibrate", model, "--samples", tmp_path / "samples", "-o", table).stdout
    expected = calibrated(tmp_path / "live").run(feed(0))[0]
    assert scales_in(table.parent) == scales_in(tmp_path / "live")
    given = f"x={tmp_path / 'samples' / '0.npy'}"
    run_program("run", model, "--calibration", table, "--input", given, "--output", tmp_path, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), expected)


@pytest.mark.parametrize("precision", ["int16", "int8", "int8-weights", "int8-static"])
@pytest.mark.parametrize("layer", ["MatMul(x, w)", "Conv<pads = [1, 1, 1, 1]>(x, w)", "Conv<group = 2>(x, w)"])
def test_statistics_take_out_what_every_input_shares(tmp_path, precision, layer):
    """Each channel has a large mean, and a few vary far more than the others."""
    is_matmul = layer.startswith("MatMul")
    shape, by_channel = ((40, 64), (64,)) if is_matmul else ((1, 64, 12, 12), (64, 1, 1))
    w = weights(64, 64) if is_matmul else weights(64, 32 if "group" in layer else 64, 3, 3)
    model = parse(f"(float{list(shape)} x) => (y) {{ y = {layer} }}", w=w)
    mean, deviation = 3 * random_floats(*by_channel, seed=99), np.where(np.arange(64) % 30, 0.1, 2).reshape(by_channel)
    x, *samples = ({"x": np.float32(mean + deviation * random_floats(*shape, seed=seed))} for seed in range(9))
    try:
        tuned = fusewright.compile(model, tolerance=1, samples=samples, pins={"y": precision})
    except fusewright.Error as refusal:
        assert "cannot pin" in str(refusal)
        pytest.skip(f"this CPU has no {precision}")
    tuned.plan.save(tmp_path / "plan.json")
    plan = json.loads((tmp_path / "plan.json").read_text())
    np.testing.assert_array_equal(fusewright.compile(model, plan=tmp_path / "plan.json").run(x)[0], tuned.run(x)[0])
    for statistics in plan["statistics"].values():
        statistics["mean"] = statistics["deviation"] = ""
    (tmp_path / "plan.json").write_text(json.dumps(plan))
    (exact,) = fusewright.compile(model).run(x)
    without = relative_error(fusewright.compile(model, plan=tmp_path / "plan.json").run(x)[0], exact)
    assert relative_error(tuned.run(x)[0], exact) < without * (0.95 if precision == "int8-static" else 0.7)


TWO_BRANCHES = parse(
    """(float[64, 64] x, bool c) => (y) { y = If(c)<
        then_branch = a() => (r) { t = Tanh(x) r = MatMul(t, w) },
        else_branch = b() => (r) { t = Mul(x, k) r = MatMul(t, w) }> }""",
    w=weights(64, 32),
    k=np.array(50, np.float32),
)


def test_branches_that_share_names_share_no_range_or_precision():
    taken, other = ({"x": random_floats(64, 64), "c": np.array(c)} for c in (True, False))
    (exact,) = fusewright.compile(TWO_BRANCHES).run(other)
    model = fusewright.compile(TWO_BRANCHES, precision="int8")
    with fusewright.ptq_calibration_mode():
        model.run(taken)
    assert relative_error(model.run(other)[0], exact) < 3e-2
    tuned = fusewright.compile(TWO_BRANCHES, tolerance=0.1, samples=[taken] * 4)
    assert list(tuned.plan.layers) == ["MatMul 'r'"]
    np.testing.assert_array_equal(tuned.run(other)[0], exact)


def test_a_model_without_weights_does_not_keep_others_from_their_tables(tmp_path):
    plain = fusewright.compile(parse("(float[2] x) => (y) { y = Relu(x) }"), precision="int8")
    with fusewright.ptq_calibration_mode(tmp_path):
        plain.run({"x": random_floats(2)})
        fusewright.compile(NETWORK, precision="int8").run(feed(0))
    assert sorted(scales_in(tmp_path)[1]) == ["active", "flat", "x"]
