"""The plan's file, and how a plan applies on other CPUs and to other sizes."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import fusewright
from small_models import dense_layer, explained, random_floats, relative_error, run_program, save

# Every later release must open these two as they are.
MODEL = Path(__file__).parent / "plans" / "model.onnx"
VERSION_1 = MODEL.with_name("version-1.json")

FEED = {"x": random_floats(1, 16, 32)}


def outputs(feed=FEED, **options):
    return fusewright.compile(MODEL, **options).run(feed)[0]


def has(precision):
    return not np.array_equal(outputs(precision=precision), outputs())


def edited(folder, **changes):
    path = folder / "edited.json"
    path.write_text(json.dumps(json.loads(VERSION_1.read_text()) | changes))
    return path


def test_version_1_opens_and_is_written_as_it_was_read(tmp_path):
    model = fusewright.compile(MODEL, plan=VERSION_1)
    assert (model.plan.tolerance, model.plan.error, model.plan.speed_up) == (0.03, 0.011, 1.5)
    assert model.plan.layers == {"MatMul 'h'": "int8", "MatMul 'y'": "bf16"}
    assert relative_error(model.run(FEED)[0], outputs()) < 0.03
    model.plan.save(tmp_path / "plan.json")
    assert json.loads((tmp_path / "plan.json").read_text()) == json.loads(VERSION_1.read_text()) | {"version": 3}


def test_version_2_opens_and_is_written_as_it_was_read(tmp_path):
    stored = VERSION_1.with_name("version-2.json")
    model = fusewright.compile(MODEL, plan=stored)
    assert model.plan.layers == {"MatMul 'h'": "int8-static", "MatMul 'y'": "int8-weights"}
    assert relative_error(model.run(FEED)[0], outputs()) < 0.03
    model.plan.save(tmp_path / "plan.json")
    assert json.loads((tmp_path / "plan.json").read_text()) == json.loads(stored.read_text()) | {"version": 3}


def statistics(**changes):
    return {"statistics": {"a": {"low": 0, "high": 1, "mean": "", "deviation": ""} | changes}}


def test_unknown_keys_a_byte_order_mark_and_crlf_are_fine(tmp_path):
    plan = json.loads(VERSION_1.read_text())
    for part in (plan, plan["model"], plan["check"], plan["layers"]["MatMul 'h'"]):
        part["later"] = {"on": [1]}
    path = tmp_path / "plan.json"
    path.write_text(json.dumps(plan, indent=1), encoding="utf-8-sig", newline="\r\n")
    np.testing.assert_array_equal(outputs(plan=path), outputs(plan=fusewright.Plan.load(VERSION_1)))


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"version": 4}, "version 4 is newer"),
        ({"engines": ["native"], "placement": {"a": "xla"}}, "placement.a must be one of the plan's engines"),
        (statistics(low=2), "statistics.a must be a range that holds zero"),
        (statistics(mean="3f80"), "as many means as deviations"),
        (statistics(mean="7fc0"), "statistics.a.mean must be finite bfloat16"),
        (statistics(mean="3f8"), "statistics.a.mean must be finite bfloat16"),
        ({"version": "1"}, "version must be a count"),
        ({"format": "other"}, "not a Fusewright plan"),
        ({"model": {}}, "model.hash is missing"),
        ({"model": {"hash": "xxh128:0"}}, "belongs to another model"),
        ({"layers": []}, "layers must be an object"),
        ({"layers": {"a": {"precision": "int3"}}}, "layers.a.precision: unknown precision 'int3'"),
        ({"layers": {"MatMul 'typo'": {"precision": "int16"}}}, "layer \"MatMul 'typo'\", which is no node"),
        ({"check": {"tolerance": -1}}, "check.tolerance must be a number"),
    ],
)
def test_a_plan_is_refused_with_the_reason(tmp_path, changes, reason):
    with pytest.raises(fusewright.Error, match=f"edited.json.*{reason}"):
        outputs(plan=edited(tmp_path, **changes))


def test_a_plan_that_is_cut_short_or_is_no_plan_is_refused(tmp_path):
    whole = VERSION_1.read_bytes().strip()
    for content in [*(whole[:size] for size in range(0, len(whole), 50)), b"[" * 100_000, b"3", MODEL.read_bytes()]:
        with pytest.raises(fusewright.Error, match=r"cannot read the plan .*(damaged|not a Fusewright plan)"):
            fusewright.Plan.load(save(content, tmp_path, "plan.json"))


def test_a_plan_follows_the_content_and_not_the_path(tmp_path):
    np.testing.assert_array_equal(
        fusewright.compile(MODEL.read_bytes(), plan=VERSION_1).run(FEED)[0], outputs(plan=VERSION_1)
    )
    path = tmp_path / "model.onnx"
    onnx.save(onnx.load(MODEL), path, save_as_external_data=True, location="weights")
    plan = fusewright.compile(path, precision="int16").plan
    fusewright.compile(path, plan=plan)
    save(b"\1" + (tmp_path / "weights").read_bytes()[1:], tmp_path, "weights")
    with pytest.raises(fusewright.Error, match="belongs to another model"):
        fusewright.compile(path, plan=plan)


def test_saving_replaces_the_file_in_one_step_or_leaves_nothing(tmp_path):
    plan = fusewright.Plan.load(VERSION_1)
    path = save(b"old", tmp_path, "plan.json")
    with path.open() as reader:
        plan.save(path)
        assert reader.read() == "old"
    for target in (tmp_path, tmp_path / "absent" / "plan.json"):
        with pytest.raises(fusewright.Error, match="cannot write"):
            plan.save(target)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("precision", ["int16", "bf16", "fp16", "int8"])
def test_a_forced_precision_is_an_unchecked_plan(tmp_path, precision):
    model = fusewright.compile(MODEL, precision=precision)
    assert model.plan.tolerance is None
    assert relative_error(model.run(FEED)[0], outputs()) < 0.05
    assert explained(model, FEED, "layers") == [f"2 {precision}"] or explained(model, FEED, "widened")
    model.plan.save(tmp_path / "plan.json")
    np.testing.assert_array_equal(outputs(plan=tmp_path / "plan.json"), model.run(FEED)[0])


def test_options_that_conflict_or_are_unknown_are_refused():
    with pytest.raises(fusewright.Error, match="only one of"):
        outputs(plan=VERSION_1, precision="int8")
    with pytest.raises(fusewright.Error, match="unknown precision 'int4': choose from"):
        outputs(precision="int4")


@pytest.mark.parametrize("instruction_set", fusewright.runnable_instruction_sets())
def test_a_precision_that_the_cpu_lacks_widens(monkeypatch, instruction_set):
    monkeypatch.setenv("FUSEWRIGHT_ISA", instruction_set)
    model = fusewright.compile(MODEL, plan=VERSION_1)
    assert relative_error(model.run(FEED)[0], outputs()) < 0.03
    assert any("bf16 to fp32" in line for line in explained(model, FEED, "widened")) != has("bf16")


@pytest.mark.skipif(not has("int16"), reason="needs int16")
def test_layers_widen_beyond_the_checked_sizes_but_not_for_another_batch(tmp_path):
    model = fusewright.compile(MODEL, plan=edited(tmp_path, layers={"MatMul 'h'": {"precision": "int16"}}))
    x = random_floats(5, 65, 32)
    for tokens in (64, 65, 16, 15):
        feed = {"x": x[:, :tokens]}
        assert np.array_equal(model.run(feed)[0], outputs(feed)) == (tokens in (15, 65))
    np.testing.assert_array_equal(model.run({"x": x[:, :32]})[0][:1], model.run({"x": x[:1, :32]})[0])
    assert explained(model, {"x": x[:, :32]}, "widened") == []
    (reason,) = explained(model, {"x": x}, "widened")
    assert "input 'x' has size 65 on axis 1, beyond the checked 16 to 64" in reason


def test_the_command_line_takes_a_plan_or_a_precision(tmp_path):
    np.save(tmp_path / "x.npy", FEED["x"])
    for name, value in (("plan", VERSION_1), ("precision", "int16")):
        run_program("run", MODEL, "--inputs", tmp_path, "--output", tmp_path, f"--{name}", value, check=True)
        np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), outputs(**{name: value}))
    refused = run_program("explain", save(dense_layer(), tmp_path), "--plan", VERSION_1)
    assert refused.returncode == 1
    assert "belongs to another model" in refused.stderr


@pytest.mark.parametrize("peers", [[], ["--against", "onnxruntime"]])
def test_bench_holds_everyone_to_the_tolerance_of_the_plan(peers):
    options = ["--shape", "x=1x16x32", "--seconds", "0.02", "--rounds", "2", "--json", *peers]
    report = json.loads(run_program("bench", MODEL, "--plan", VERSION_1, *options, check=True).stdout)
    assert report["error_bound"] == 0.03
    assert (report["contenders"][0]["error"] > 1e-5) == has("int16")
