"""NVIDIA's assembler accepts the kernels that `explain` dumps, and none spills registers. Needs no GPU."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

import test_native_kernels
from bench import zoo
from bench.zoo.catalog import MODEL_SETS
from bench.zoo.layout import MODEL_FILE, inputs_folder
from small_models import run_program, save

PTXAS = shutil.which("ptxas") or shutil.which("ptxas", path="/usr/local/cuda/bin")
SAMPLES = os.environ.get("FUSEWRIGHT_KERNEL_SAMPLES")
ZOO = {case: zoo.default_directory() / model.name for model in MODEL_SETS["zoo"] for case in model.cases}

pytestmark = pytest.mark.skipif(not PTXAS, reason="ptxas is not installed")


def assemble(folder, model, *options):
    """Fails on any warning. Returns how many distinct kernels there are."""
    done = run_program("explain", model, *options, "--device", "cuda:sm_90", "--dump-dir", folder)
    assert done.returncode == 0, done.stderr
    distinct = {file.read_bytes(): file for file in folder.rglob("*.ptx")}
    for file in distinct.values():
        command = [PTXAS, "--gpu-name=sm_90", "--warn-on-spills", "--output-file", folder / "kernel.cubin", file]
        done = subprocess.run(command, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, ""), file
    return len(distinct)


@pytest.mark.sampled(3)
@pytest.mark.parametrize("name", test_native_kernels.CASES)
def test_a_case_of_the_cpu_kernels(name, tmp_path):
    model, calls = test_native_kernels.CASES[name]
    feed = next(iter(test_native_kernels.feeds(calls)))
    shapes = [f"--shape={port}={'x'.join(map(str, array.shape))}" for port, array in feed.items()]
    assert assemble(tmp_path, save(model.SerializeToString(), tmp_path), *shapes) > 0


@pytest.mark.sampled(4)
@pytest.mark.parametrize("case", ZOO)
def test_a_model_of_the_zoo(case, tmp_path):
    if not ZOO[case].exists():
        pytest.skip("`python -m bench.zoo` has not prepared this model")
    inputs = [f"--input={file.stem}={file}" for file in inputs_folder(ZOO[case], case, 1).glob("*.npy")]
    assert assemble(tmp_path, ZOO[case] / MODEL_FILE, *inputs) > 0


@pytest.mark.skipif(not SAMPLES, reason="FUSEWRIGHT_KERNEL_SAMPLES names no folder")
@pytest.mark.parametrize(
    "sample", sorted(Path(SAMPLES).glob("*.info")) if SAMPLES else [None], ids=lambda path: path and path.stem
)
def test_a_kernel_sample(sample, tmp_path):
    if "im2col" in sample.stem:
        pytest.skip("its operator is not supported")
    assert assemble(tmp_path, sample) > 0 or "fill" in sample.stem  # Those are constants, and need no kernel.
