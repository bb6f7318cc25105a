"""The commands `run` and `explain`, the .npy files that they read and write, and the C++ example."""

import importlib.metadata
import os
import subprocess
import sys

import numpy as np
import onnx
import pytest

from small_models import BUILD, dense_layer, dense_layer_result, parse, random_floats, run_program, save


@pytest.fixture
def layer(tmp_path):
    return save(dense_layer(), tmp_path)


def succeed(*arguments, **options):
    result = run_program(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return result


def test_run_reads_inputs_and_writes_outputs(layer, tmp_path):
    x = random_floats(3, 16)
    np.save(tmp_path / "x.npy", x)
    for index, option in enumerate([("--input", f"x={tmp_path / 'x.npy'}"), ("--inputs", tmp_path)]):
        folder = tmp_path / "new" / str(index)
        result = succeed("run", *option, "--engines", "reference,native", layer, "--threads", 1, "--output", folder)
        assert "y: float32[3,24]" in result.stdout
        assert "random" not in result.stderr
        np.testing.assert_allclose(np.load(folder / "y.npy"), dense_layer_result(x), rtol=1e-5)


def test_a_named_file_takes_the_place_of_the_folders(layer, tmp_path):
    (tmp_path / "x.npy").write_text("damaged")
    np.save(tmp_path / "good.npy", random_floats(3, 16))
    assert "y: float32[3,24]" in succeed("run", layer, "--inputs", tmp_path, "--input", f"x={tmp_path}/good.npy").stdout


def test_inputs_not_given_are_seeded_valid_and_announced(tmp_path):
    source = parse(
        """(int64[batch, length] ids, int64[batch, length] mask) => (float[batch, length] y, int64[batch, length] m) {
            y = Gather(table, ids)
            m = Identity(mask)
        }""",
        table=np.float32([5, 7]),
    )
    path = save(source, tmp_path)
    first, second = (succeed("run", path, "--shape", "ids=3x50", "--output", tmp_path / name) for name in "ab")
    assert "input 'mask' is seeded random data: int64[3,50]" in first.stderr
    assert set(np.load(tmp_path / "a/y.npy").flat) == {5, 7}
    assert np.load(tmp_path / "a/m.npy").all()
    assert (tmp_path / "a/y.npy").read_bytes() == (tmp_path / "b/y.npy").read_bytes()
    assert first.stderr == second.stderr


def test_outputs_stay_inside_the_folder_and_apart(tmp_path):
    model = onnx.load_from_string(parse("(float[1] x) => (float[1] a, float[1] b) { a = Abs(x) b = Neg(x) }"))
    for node, output, name in zip(model.graph.node, model.graph.output, ["../y", "..:y"], strict=True):
        node.output[0] = output.name = name
    np.save(tmp_path / "x.npy", np.float32([2]))
    succeed("run", save(model.SerializeToString(), tmp_path), "--inputs", tmp_path, "--output", tmp_path / "out")
    assert sorted(np.load(file).item() for file in (tmp_path / "out").iterdir()) == [-2, 2]
    assert {file.name for file in tmp_path.iterdir()} == {"model.onnx", "out", "x.npy"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--shape", "z=1x16"], "unknown input 'z'"),
        (["--shape", "x=2x15"], "input 'x' has the wrong size on axis 1"),
        (["--shape", "x=2x"], "expected a shape like 1x128, given '2x'"),
        (["--shape", "x=-1x16"], "expected a shape like 1x128"),
        (["--shape", "x=99999999999999x16"], "past the limit"),
        (["--input", "x"], "expected --input NAME=FILE.npy"),
        (["--input", "x=absent.npy"], "cannot read 'absent.npy'"),
        (["--inputs", BUILD], "holds no NAME.npy"),
        (["--engines", "turbo"], "unknown engine 'turbo'"),
    ],
)
@pytest.mark.parametrize("command", ["run", "bench", "explain"])
def test_a_mistake_is_explained(layer, command, arguments, message):
    result = run_program(command, layer, *arguments)
    assert (result.returncode, result.stdout) == (1, "")
    assert f"fusewright: {layer}: " in result.stderr
    assert message in result.stderr


def test_wrong_usage_has_its_own_status(layer):
    assert run_program().returncode == 2
    assert run_program("bench", layer, "--against", "nobody").returncode == 2


def through_the_program(tmp_path, dtype):
    """Runs x.npy through an identity."""
    code = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype).newbyteorder("="))
    name = onnx.TensorProto.DataType.Name(code).lower()
    path = save(parse(f"({name}[] x) => ({name}[] y) {{ y = Identity(x) }}"), tmp_path)
    return run_program("run", path, "--engines", "reference", "--inputs", tmp_path, "--output", tmp_path)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize(
    "x",
    [
        np.asfortranarray(random_floats(2, 1, 3, 4)),
        np.asfortranarray(np.arange(6).reshape(2, 3).astype(">i8")),
        random_floats(5).astype(">f2"),
        random_floats(3, 0, 2),
        np.array(2.5),
        np.array([True, False]),
        np.uint8([[1, 255]]),
    ],
    ids=["fortran", "fortran big-endian", "big-endian", "empty", "scalar", "bool", "bytes"],
)
def test_npy_files_are_read_as_people_save_them(tmp_path, x, version):
    with (tmp_path / "x.npy").open("wb") as file:
        np.lib.format.write_array(file, x, version)
    assert through_the_program(tmp_path, x.dtype).returncode == 0
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), x.astype(x.dtype.newbyteorder("=")), strict=True)


@pytest.mark.parametrize(
    ("x", "damage", "message"),
    [
        (np.array([{}]), bytes, "pickled objects"),
        (np.array(["text"]), bytes, "'<U4' are not supported"),
        (np.zeros(1, "f4,i4"), bytes, "records"),
        (random_floats(8), lambda data: data[:-1], "cut short"),
        (random_floats(8), lambda data: data[:20], "cut short"),
        (random_floats(8), lambda data: b"", "not a .npy file"),
        (random_floats(8), lambda data: data.replace(b"(8,), }" + b" " * 9, b"(8000000000,), }"), "cut short"),
        (random_floats(8), lambda data: data.replace(b"(8,)", b"(-8)"), "negative"),
        (random_floats(8), lambda data: data.replace(b"}", b" "), "header is damaged"),
    ],
)
def test_a_bad_npy_file_is_refused_by_name(tmp_path, x, damage, message):
    path = tmp_path / "x.npy"
    np.save(path, x)
    path.write_bytes(damage(path.read_bytes()))
    result = through_the_program(tmp_path, np.float32)
    assert result.returncode == 1
    assert str(path) in result.stderr
    assert message in result.stderr


def test_explain_prints_kernels_and_passes_apart(layer):
    result = succeed("explain", layer, "--shape", "x=32x16", "--print-passes", "--stop-after-rewrite", 0)
    assert "MatMul 'product'" in result.stdout
    assert "\ntotal " in result.stdout
    assert "== after lower ==" in result.stderr
    assert "rewrite 1:" not in result.stderr


def test_the_package_starts_the_program():
    command = [sys.executable, "-m", "fusewright", "--version"]
    assert subprocess.check_output(command, cwd=BUILD / "python", text=True) == succeed("--version").stdout


def test_the_installed_command_does_not_import_the_package():
    script = "import sys; sys.modules['fusewright'] = None; import fusewright_command; fusewright_command.main()"
    command = [sys.executable, "-c", script, "--version"]
    assert subprocess.check_output(command, cwd=BUILD / "python", text=True) == succeed("--version").stdout


def test_the_cpp_example(layer):
    x = random_floats(1, 16)
    printed = succeed(layer, *x.flat, program="embed").stdout
    np.testing.assert_allclose(np.float64(printed.split()), dense_layer_result(x)[0], rtol=1e-4, atol=1e-5)


def test_doctor_tests_each_precision_and_finds_the_peers(tmp_path):
    done = run_program("doctor", env=os.environ | {"FUSEWRIGHT_CACHE_DIR": str(tmp_path)})
    assert done.returncode == 0, done.stdout + done.stderr
    lines = {line[:24].strip(): line[24:] for line in done.stdout.splitlines()}
    assert lines["self-test fp32"].startswith("passed")
    assert lines["cache"].startswith(f"{tmp_path}: writable")
    assert lines["onnxruntime"].startswith(importlib.metadata.version("onnxruntime"))


def test_doctor_fails_for_a_bad_setting_but_not_for_a_missing_peer():
    done = run_program("doctor", env=os.environ | {"FUSEWRIGHT_ISA": "abacus"})
    assert (done.returncode, "FAILED: FUSEWRIGHT_ISA is 'abacus'" in done.stdout) == (1, True)
    assert run_program("doctor", env=os.environ | {"FUSEWRIGHT_PYTHON": "/absent/python"}).returncode == 0


def test_info_needs_no_supported_op(tmp_path):
    model = onnx.load_from_string(parse("(float[n, 2] x) => (float[n] y) { y = Unheard(x) }"))
    onnx.helper.set_model_props(model, {"author": "me"})
    lines = run_program("info", save(model.SerializeToString(), tmp_path)).stdout.splitlines()
    assert [" ".join(line.split()) for line in lines] == [
        "input x: float32[n,2]",
        "output y: float32[n]",
        "opset ai.onnx 17",
        "graph test",
        "metadata author: me",
    ]


def test_a_seed_repeats_random_ops(tmp_path):
    model = save(parse("(float[4] x) => (float[4] y) { y = RandomNormalLike(x) }"), tmp_path)
    first, again, other = (run_program("run", model, "--seed", seed).stdout for seed in (1, 1, 2))
    assert first == again != other


def test_a_sequence_has_a_file_for_each_item(tmp_path):
    model = save(parse("(seq(float[n]) items) => (seq(float[n]) same) { same = Identity(items) }"), tmp_path)
    for size in (2, 3):
        np.save(tmp_path / f"{size}.npy", random_floats(size))
    inputs = [f"--input=items={tmp_path}/{size}.npy" for size in (2, 3)]
    assert "same: a sequence of 2" in run_program("run", model, *inputs, "--output", tmp_path).stdout
    np.testing.assert_array_equal(np.load(tmp_path / "same.1.npy"), random_floats(3))
    assert "is a sequence" in run_program("bench", model, *inputs).stderr


def test_a_wrong_command_is_named_and_none_gives_the_help():
    assert "'rnu' is no command" in run_program("rnu", "model.onnx").stderr
    assert "summarise" in run_program().stderr
    assert "fusewright run --help" in run_program("run").stderr


@pytest.mark.parametrize("command", [["run"], ["info"], ["explain"], ["ops", "--engines", "openvino"], ["check"]])
def test_a_models_names_cannot_steer_the_terminal(tmp_path, command):
    model = onnx.load_from_string(parse("(double[4] x) => (double[4] y) { y = Sin(x) }"))
    [node] = model.graph.node
    node.input[0] = model.graph.input[0].name = "x\x1b[2J"
    node.output[0] = model.graph.output[0].name = "y\x1b[2J"
    done = run_program(*command, save(model.SerializeToString(), tmp_path))
    assert done.returncode == 0 and "y?[2J" in done.stdout and "\x1b" not in done.stdout + done.stderr
