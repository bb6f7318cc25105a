"""Recording a plan as a CUDA graph."""

import numpy as np

import fusewright
from onnx_cases import build


def test_a_run_survives_an_interrupted_recording(emulator):
    layers = " ".join(f"x{i + 1} = MatMul(x{i}, w)" for i in range(4))
    model = build(f"(float[2, 16] x0) => (x4) {{ {layers} }}", w=np.roll(np.eye(16, dtype=np.float32), 1, axis=1))
    compiled = fusewright.compile(model.SerializeToString(), device="cuda")
    emulator.driver.interruptNextCapture()
    for run in range(4):
        x = np.arange(32, dtype=np.float32).reshape(2, 16) + run
        np.testing.assert_array_equal(compiled.run({"x0": x})[0], np.roll(x, 4, axis=1))
