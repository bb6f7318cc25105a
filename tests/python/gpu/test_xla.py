"""XLA on a GPU, through JAX's plug-in. On the emulator, tests/cuda/pjrt stands in for that."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest

import fusewright
from fusewright.engines.interface import package_folder
from onnx_cases import build, load
from xla_cases import XlaCases, normal, on_xla, relative_error

STAND_IN = Path(__file__).parents[3] / "build/emulator/libpjrt_emulator.so"


@pytest.fixture
def device(gpu, monkeypatch):
    package = "xla_plugins.xla_cpu_pjrt" if gpu.is_emulated else "jax_plugins.xla_cuda13"
    if not (folder := package_folder(package)):
        pytest.skip(f"needs {package}")
    if gpu.is_emulated:
        monkeypatch.setenv("FUSEWRIGHT_CPU_PLUGIN", f"{folder}/xla_cpu_pjrt.so")
        options = {"xla": {"library": str(STAND_IN)}}
        monkeypatch.setattr(fusewright, "compile", partial(fusewright.compile, engine_options=options))
    return "cuda"


class TestOnCuda(XlaCases):
    pass


def test_tf32_is_used_when_asked_for(real_gpu, device):
    model, feed = build("(float[256, 256] x) => (y) { y = MatMul(x, w) }", w=normal(256, 256)), {"x": normal(256, 256)}
    (expected,) = load(model).run(feed)
    assert relative_error(on_xla(model, device).run(feed)[0], expected) < 2e-6
    assert 5e-5 < relative_error(on_xla(model, device, precision="tf32").run(feed)[0], expected) < 2e-3


def test_is_ordered_on_the_callers_stream_and_leaves_the_memory_to_others(real_gpu, device):
    torch = pytest.importorskip("torch")
    model = on_xla(build("(float[2048, 2048] x) => (y) { y = Add(x, x) }"), device)
    model.run({"x": np.zeros((2048, 2048), np.float32)})
    free, total = torch.cuda.mem_get_info()
    assert free > total / 2

    ones = torch.ones(2048, 2048, device=device)
    torch.cuda.synchronize()
    results = []
    for number in range(20):
        x = ones @ ones + number  # Still being computed when the model is called.
        results.append(torch.from_dlpack(model.run({"x": x})[0]).mean(dtype=torch.float64))
    assert [result.item() for result in results] == [2 * (2048 + number) for number in range(20)]
