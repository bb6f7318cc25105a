"""Large fused kernels, whose speed is bound by memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from ..zoo.export import Recipe

_COLUMNS = 4096
_MATRIX = (16384, _COLUMNS)  # 256 MiB of float32, five times an H100's cache.
_HALF = (8192, _COLUMNS)
_ROW = (_COLUMNS,)


@dataclass(frozen=True)
class Kernel:
    function: Callable[..., Sequence[Tensor]]
    shapes: Sequence[tuple[int, ...]]
    dtype: torch.dtype = torch.float32
    outputs: int = 1

    def recipe(self) -> Recipe:
        """Its feed has a leading axis of one item, as a model's has."""
        torch.manual_seed(0)
        feed = {f"x{i}": torch.randn(1, *shape).to(self.dtype).numpy() for i, shape in enumerate(self.shapes)}
        return Recipe(
            torch.nn.Module(),
            lambda _, *inputs: self.function(*(tensor.squeeze(0) for tensor in inputs)),
            inputs={name: {} for name in feed},
            outputs={f"y{i}": {} for i in range(self.outputs)},
            feeds=[feed],
        )


def _bias_gelu(x: Tensor, bias: Tensor) -> list[Tensor]:
    return [functional.gelu(x + bias)]


def _residual_norm(x: Tensor, residual: Tensor, scale: Tensor, shift: Tensor) -> list[Tensor]:
    return [functional.layer_norm(x + residual, _ROW, scale, shift)]


def _adam(weight: Tensor, gradient: Tensor, mean: Tensor, square: Tensor) -> list[Tensor]:
    mean = 0.9 * mean + 0.1 * gradient
    square = 0.999 * square.abs() + 0.001 * gradient * gradient
    return [weight - 1e-3 * (mean / (square.sqrt() + 1e-8) + 0.01 * weight), mean, square]


KERNELS = {
    "bias-gelu": Kernel(_bias_gelu, [_MATRIX, _ROW]),
    "bias-gelu-fp16": Kernel(_bias_gelu, [_MATRIX, _ROW], torch.float16),
    "residual-norm": Kernel(_residual_norm, [_MATRIX, _MATRIX, _ROW, _ROW]),
    "residual-norm-fp16": Kernel(_residual_norm, [_MATRIX, _MATRIX, _ROW, _ROW], torch.float16),
    "softmax": Kernel(lambda x: [(0.125 * x).softmax(-1)], [_MATRIX]),
    "column-sum": Kernel(lambda x, y: [(x * y).sum(0)], [_MATRIX, _MATRIX]),
    "sum-of-squares": Kernel(lambda x, y: [((x - y) * (x - y)).sum()], [_MATRIX, _MATRIX]),
    "transpose-bias": Kernel(lambda x, bias: [(x + bias).T.contiguous()], [_MATRIX, _ROW]),
    "adam": Kernel(_adam, [_HALF] * 4, outputs=3),
}
