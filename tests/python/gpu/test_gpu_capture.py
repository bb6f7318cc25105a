"""Recording a plan as a CUDA graph, while other threads use the GPU."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import fusewright
from onnx_cases import build


def test_runs_survive_another_thread_that_waits_for_the_whole_gpu(gpu):
    layers = " ".join(f"x{i + 1} = MatMul(x{i}, w)" for i in range(40))
    shift = np.roll(np.eye(16, dtype=np.float32), 1, axis=1)
    model = build(f"(float[n, 16] x0) => (x40) {{ {layers} }}", w=shift)
    compiled = fusewright.compile(model.SerializeToString(), device="cuda")
    done = threading.Event()

    def disturb():
        while not done.is_set():
            gpu.has_faulted()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(disturb)
        try:
            for rows in range(2, 12):  # Each is recorded on its second run.
                x = np.arange(rows * 16, dtype=np.float32).reshape(rows, 16)
                for _ in range(2):
                    np.testing.assert_array_equal(compiled.run({"x0": x})[0], np.roll(x, 40, axis=1))
        finally:
            done.set()
