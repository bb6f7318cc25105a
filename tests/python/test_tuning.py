"""Tuning to an error budget. Which layers gain depends on the machine, so these tests pin what must be lowered."""

import json
import os
import pty
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import fusewright
from small_models import BUILD, explained, parse, random_floats, relative_error, run_program, save

WIDTH = 256
W = {name: random_floats(WIDTH, WIDTH, seed=seed) / 16 for seed, name in enumerate("uvw")}
X = f"float[batch, tokens, {WIDTH}] x"
NETWORK = parse(
    f"({X}) => (float[batch, tokens, {WIDTH}] y)"
    "{ first = MatMul(x, u) a = Relu(first) second = MatMul(a, v) b = Add(second, x) y = MatMul(b, w) }",
    **W,
)


def feeds(count, tokens=16, seed=100):
    return [{"x": random_floats(1, tokens, WIDTH, seed=seed + i)} for i in range(count)]


def worst_error(model, unseen):
    exact = fusewright.compile(NETWORK)
    return max(relative_error(model.run(feed)[0], exact.run(feed)[0]) for feed in unseen)


def tuned(model=NETWORK, **options):
    return fusewright.compile(model, **{"tolerance": 1e-3, "samples": feeds(4), "threads": 1} | options)


needs_int16 = pytest.mark.skipif(
    worst_error(fusewright.compile(NETWORK, precision="int16"), feeds(1)) == 0, reason="needs int16"
)


@pytest.mark.parametrize("tolerance", [1e-9, 3e-4, 1e-2, 1e-1])
def test_the_budget_holds_on_unseen_inputs_and_the_plan_gives_the_same_bits(tmp_path, tolerance):
    model = tuned(tolerance=tolerance, samples=feeds(8))
    assert model.plan.error <= model.plan.tolerance == tolerance
    unseen = feeds(20, seed=500)
    assert worst_error(model, unseen) <= tolerance
    model.plan.save(tmp_path / "plan.json")
    again = fusewright.compile(NETWORK, plan=tmp_path / "plan.json")
    np.testing.assert_array_equal(again.run(unseen[0])[0], model.run(unseen[0])[0])


@pytest.mark.parametrize("instruction_set", fusewright.runnable_instruction_sets())
def test_the_budget_holds_on_another_cpu_at_another_length(monkeypatch, instruction_set):
    plan = tuned(tolerance=1e-2).plan
    monkeypatch.setenv("FUSEWRIGHT_ISA", instruction_set)
    model = fusewright.compile(NETWORK, plan=plan)
    long = feeds(2, tokens=512, seed=500)
    assert worst_error(model, long) <= 1e-2
    assert "size 512 on axis 1, beyond the checked 16 to 16" in explained(model, long[0], "widened")[-1]


@needs_int16
def test_pins_are_kept_and_must_fit_the_budget():
    plan = tuned(pins={"first": "int16", "MatMul 'y'": "fp32"}).plan
    assert (plan.layers["MatMul 'first'"], plan.layers["MatMul 'y'"]) == ("int16", "fp32")
    assert plan.error > 0
    with pytest.raises(fusewright.Error, match="cannot be kept: the pins alone give an error of"):
        tuned(tolerance=1e-7, pins={"first": "int16"})


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"samples": None}, "a tolerance needs samples: the error .* depends on the inputs"),
        ({"samples": []}, "a tolerance needs samples"),
        ({"samples": feeds(1)}, "at least 2 samples, since the plan is checked on some that the search has not seen"),
        ({"samples": feeds(1)[0]}, "given one mapping"),
        ({"samples": [*feeds(2), {"z": np.zeros(1)}]}, "sample 2: unknown input 'z'"),
        ({"samples": "absent"}, "cannot read the folder of samples 'absent'"),
        ({"tolerance": None}, "need a tolerance"),
        ({"tolerance": 0}, "must be a positive number"),
        ({"tolerance": float("nan")}, "must be a positive number"),
        ({"precision": "int8"}, "only one of"),
        ({"pins": {"absent": "fp32"}}, "no node of that name"),
        ({"pins": {"a": "int8"}}, "cannot pin Relu 'a'"),
        ({"metric": lambda *_: float("nan")}, "the metric is not finite"),
        ({"metric": lambda *_: 1}, "even fp32 has an error of 1"),
    ],
)
def test_a_request_that_cannot_be_met_says_why(options, reason):
    with pytest.raises(fusewright.Error, match=reason):
        tuned(**options)


@pytest.mark.parametrize(
    ("x", "caveat"),
    [
        (np.zeros((1, 4, WIDTH)), "is all zero"),
        (np.full((1, 4, WIDTH), np.nan), "holds NaN"),
        (np.zeros((1, 0, WIDTH)), "is empty"),
    ],
)
def test_a_reference_that_shows_no_error_does_not_pass(x, caveat):
    with pytest.raises(fusewright.Error, match=f"sample 2: no error can be measured.*{caveat}"):
        tuned(samples=[*feeds(2), {"x": x.astype(np.float32)}])


def test_a_reference_that_is_partly_blind_warns_and_an_output_that_always_is_fails():
    partly = {"x": np.concatenate([feeds(1)[0]["x"], np.zeros((1, 16, WIDTH), np.float32)])}
    with pytest.warns(UserWarning, match="output 'y' has batch items that are all zero for 1 of 3 samples"):
        tuned(samples=[*feeds(2), partly])
    dead = parse(f"({X}) => (float[] y, float[] z) {{ y = MatMul(x, u) a = Abs(y) n = Neg(a) z = Relu(n) }}", **W)
    with pytest.raises(fusewright.Error, match=r"no sample can show .* output 'z' is all zero"):
        tuned(dead)


@needs_int16
@pytest.mark.parametrize(
    "tail",
    [
        "big = Mul(x, million) both = Concat<axis=2>(big, scores) y = Flatten(both)",
        "y = ArgMax<axis=2>(scores)",
        "best = ArgMax<axis=2>(scores) class = Cast<to=1>(best) y = Concat<axis=2>(x, class)",
        "y = Greater(scores, million)",
    ],
)
def test_parts_of_a_concatenation_and_the_floats_behind_integers_are_judged(tail):
    def error(rest):
        source = parse(f"({X}) => (y) {{ scores = MatMul(x, u) {rest} }}", million=np.float32(1e6), **W)
        return tuned(source, pins={"scores": "int16"}).plan.error

    assert error(tail) == pytest.approx(error("y = Identity(scores)"), rel=0.01)


@needs_int16
def test_a_metric_takes_the_place_of_relative_l2():
    def largest_gap(outputs, references):
        references[0] -= outputs[0]
        return np.abs(references[0]).max()

    model = tuned(tolerance=0.01, metric=largest_gap, pins={"first": "int16"})
    exact = fusewright.compile(NETWORK)
    assert 0 < model.plan.error == max(largest_gap(model.run(feed), exact.run(feed)) for feed in feeds(4)) <= 0.01
    with pytest.raises(ZeroDivisionError):
        tuned(metric=lambda *_: 1 / 0)


def refilling_one_array(_):
    array = np.empty((1, 16, WIDTH), np.float32)
    for feed in feeds(4):
        array[...] = feed["x"]
        yield {"x": array}


class Reader:
    """ONNX Runtime's CalibrationDataReader."""

    def __init__(self, _):
        self.rest = iter(feeds(4))

    def get_next(self):
        return next(self.rest, None)


def folder_of(write):
    def fill(folder):
        (folder / "notes.txt").write_text("not a sample")
        for number, feed in enumerate(feeds(4)):
            write(folder / str(number), feed["x"])
        return folder

    return fill


def write_sub_folder(path, x):
    path.mkdir()
    np.save(path / "x.npy", x)


@pytest.mark.parametrize(
    "samples",
    [
        refilling_one_array,
        Reader,
        folder_of(np.save),
        folder_of(np.savez),
        folder_of(lambda path, x: np.savez_compressed(path, x=x)),
        folder_of(write_sub_folder),
    ],
)
def test_every_source_gives_the_same_samples(tmp_path, samples):
    seen = set()
    identity = parse(f"({X}) => (y) {{ y = Identity(x) }}")
    tuned(identity, samples=samples(tmp_path), metric=lambda outputs, _: seen.add(outputs[0].tobytes()) or 0)
    assert seen == {feed["x"].tobytes() for feed in feeds(4)}


def test_a_damaged_archive_is_named(tmp_path):
    path = folder_of(np.savez)(tmp_path) / "2.npz"
    whole = path.read_bytes()
    for content in (b"", whole[:1000], whole[:1000] + b"damage" + whole[1006:]):
        path.write_bytes(content)
        with pytest.raises(fusewright.Error, match=r"cannot read .*2\.npz"):
            tuned(samples=tmp_path)


def test_a_signal_stops_the_tuning():
    handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    samples = feeds(1, tokens=8192) * 2
    start = time.monotonic()
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        with pytest.raises(KeyboardInterrupt):
            tuned(samples=samples)
        assert time.monotonic() - start < 2  # Timing the layers alone would take longer.
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)


@pytest.fixture
def command(tmp_path):
    samples = folder_of(np.save)(tmp_path)
    return ["tune", save(NETWORK, tmp_path), "--samples", samples, "-o", tmp_path / "plan.json"]


def test_the_command_writes_a_plan_and_can_tune_again_from_it(command):
    path = command[-1]
    result = run_program(*command, "--tolerance", 2e-3, "--pin", "second=fp32", check=True)
    assert result.stderr == ""
    assert "for a tolerance of 2.0e-03 on 4 samples (1 held out)" in result.stdout
    run_program(*command, "--plan", path, check=True)
    plan = json.loads(path.read_text())
    assert plan["check"]["tolerance"] == 2e-3
    assert plan["check"]["inputs"] == {"x": {"least": [1, 16, WIDTH], "most": [1, 16, WIDTH]}}
    assert plan["layers"]["MatMul 'second'"] == {"precision": "fp32", "pinned": True}


def test_the_command_refuses_before_it_works(command):
    for arguments, reason in [
        (command, "needs a --tolerance"),
        ([*command[:2], *command[4:], "--tolerance", 1], "a tolerance needs samples"),
        ([*command[:-1], command[1], "--tolerance", 1], "it is the model"),
        ([*command, "--tolerance", 1, "--pin", "first"], "expected --pin NODE=PRECISION"),
    ]:
        result = run_program(*arguments)
        assert (result.returncode, reason in result.stderr) == (1, True)


def test_progress_shows_on_a_terminal(command):
    screen, terminal = pty.openpty()
    subprocess.run([BUILD / "fusewright", *command, "--tolerance", "1e-3"], stderr=terminal, check=True)
    assert b"tuning: " in os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)


def test_the_zoo_is_tuned_on_other_inputs_than_the_measured_one(tmp_path):
    x = random_floats(8, 16, WIDTH)
    for batch, array in ((1, x[:1]), (8, np.concatenate([np.full_like(x[:1], np.nan), x[1:]]))):
        inputs = tmp_path / "resnet18" / f"resnet18-b{batch}"
        inputs.mkdir(parents=True)
        np.save(inputs / "x.npy", array)
    save(NETWORK, tmp_path / "resnet18")
    options = ["--dir", tmp_path, "--tolerance", "0.01", "--against", "onnxruntime", "--seconds", "0.02"]
    command = [sys.executable, "-m", "bench", "resnet18", *options, "--json", tmp_path / "all.json"]
    assert "Tolerance 0.01" in subprocess.check_output(command, cwd=BUILD.parent, text=True)
    assert json.loads((tmp_path / "all.json").read_text())["resnet18"]["error_bound"] == 0.01


def test_a_slice_of_a_concatenation_is_judged_on_its_own():
    graph = """(float[1, 16, 256] x) => (boxes, scores) {
        p = MatMul(x, w) a = Add(p, b) c = Neg(a) all = Concat<axis = 1>(a, c)
        boxes, scores = Split<axis = 2>(all, parts) }"""
    b = np.where(np.arange(256) < 4, 2000, 0).astype(np.float32)
    model = parse(graph, w=random_floats(256, 256) / 16, b=b, parts=np.array([4, 252]))
    samples = [{"x": random_floats(1, 16, 256, seed=seed)} for seed in range(4)]
    with pytest.raises(fusewright.Error, match="the pins alone"):
        fusewright.compile(model, tolerance=1e-3, samples=samples, pins={"p": "int8-weights"})
