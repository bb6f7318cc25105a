"""Times float16 layers of rising size on our own kernel and on NVIDIA's libraries, to find `library_threshold`."""

import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import onnx
import onnx.parser
import torch

import fusewright

from ..markdown import table

_LAYERS = 8  # In one model, so that its call and the change of its layout hardly count.
_CALLS = 15


@dataclass(frozen=True)
class Layer:
    title: str
    op: str
    activation: str
    x: tuple[int, ...]
    weights: tuple[int, ...]

    @property
    def operations(self) -> float:
        return float(2 * np.prod(self.x) * np.prod(self.weights) / self.x[1])

    def model(self) -> bytes:
        nodes = " ".join(f"s{i} = {self.op}(x{i}, w, b) x{i + 1} = {self.activation}(s{i})" for i in range(_LAYERS))
        header = '<ir_version: 10, opset_import: ["": 20]>'
        model = onnx.parser.parse_model(f"{header} layers (float16{list(self.x)} x0) => (x{_LAYERS}) {{ {nodes} }}")
        random = np.random.default_rng(0)
        for name, shape in {"w": self.weights, "b": self.weights[:1]}.items():
            array = random.standard_normal(shape, np.float32) * np.sqrt(2 / np.prod(self.weights[1:]))
            model.graph.initializer.append(onnx.numpy_helper.from_array(array.astype(np.float16), name))
        return bytes(model.SerializeToString())


def layers() -> Iterator[Layer]:
    for rows, width in [(128, 768), (512, 768), (2048, 768), (8192, 768), (4096, 2048)]:
        for activation in ["Relu", "Gelu"]:
            yield Layer(
                f"{rows}x{width}x{width} {activation}", "Gemm<transB = 1>", activation, (rows, width), (width, width)
            )
    for images in [1, 4, 16, 64]:
        yield Layer(
            f"conv 3x3 {images}x128x28x28", "Conv<pads = [1, 1, 1, 1]>", "Relu", (images, 128, 28, 28), (128, 128, 3, 3)
        )


def measure(model: bytes, x: torch.Tensor, threshold: str) -> tuple[float, torch.Tensor]:
    """The seconds that a layer takes, and the model's result."""
    compiled = fusewright.compile(model, device="cuda", engine_options={"native": {"library_threshold": threshold}})
    times = []
    for _ in range(_CALLS):
        start = time.perf_counter()
        (result,) = compiled.run({"x0": x})
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times) / _LAYERS, torch.from_dlpack(result).float()


def main() -> None:
    rows = []
    for layer in layers():
        model, x = layer.model(), torch.randn(layer.x, device="cuda").half()
        try:
            (own, expected), (library, result) = (measure(model, x, threshold) for threshold in ["inf", "0"])
        except fusewright.Error as error:
            print(f"{layer.title}: {error}", flush=True)
            continue
        times = [f"{1e6 * seconds:.1f} ({layer.operations / seconds / 1e12:.0f})" for seconds in (own, library)]
        difference = (result - expected).norm() / expected.norm()
        rows.append([layer.title, f"{layer.operations / 1e9:.1f}", *times, f"{difference:.0e}"])
    print(table(["layer", "Gop", "own us (Top/s)", "library us (Top/s)", "difference"], rows))


if __name__ == "__main__":
    main()
