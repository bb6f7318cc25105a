"""Has Dynamo trace `nn.LSTM`, `nn.GRU` and `nn.RNN` as one op each, for inference on the CPU.

On its own it ends the graph at such a layer or, with `allow_rnn`, writes out every step for one length of sequence.
"""

from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_KINDS = {torch.lstm: "lstm", torch.gru: "gru", torch.rnn_tanh: "rnn_tanh", torch.rnn_relu: "rnn_relu"}


@torch.library.custom_op("fusewright::recurrent", mutates_args=())  # type: ignore[untyped-decorator]
def _recurrent(
    kind: str, x: Tensor, state: list[Tensor], weights: list[Tensor], has_biases: bool, layers: int, is_two_way: bool
) -> list[Tensor]:
    """ATen's op of that name, with the steps first and no dropout. It gives the outputs, and then the last state."""
    first = state if kind == "lstm" else state[0]
    results = getattr(torch, kind)(x, first, weights, has_biases, layers, 0.0, False, is_two_way, False)
    return [each.contiguous() for each in results]


@_recurrent.register_fake  # type: ignore[untyped-decorator]
def _(
    kind: str, x: Tensor, state: list[Tensor], weights: list[Tensor], has_biases: bool, layers: int, is_two_way: bool
) -> list[Tensor]:
    width = state[0].shape[2] * (2 if is_two_way else 1)
    return [x.new_empty(*x.shape[:2], width), *(each.new_empty(each.shape) for each in state)]


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _in_pytorch(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


class _WholeLayers(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self,
        function: Callable[..., Any],
        _types: Any,
        arguments: Sequence[Any] = (),
        keywords: Mapping[str, Any] | None = None,
    ) -> Any:
        if keywords or not any(function is each for each in _KINDS):
            return function(*arguments, **(keywords or {}))
        is_packed = not isinstance(arguments[3], bool)
        if is_packed:
            return _in_pytorch(function, *arguments)
        x, first, weights, has_biases, layers, dropout, trains, is_two_way, batch_first = arguments
        state = [first] if isinstance(first, Tensor) else list(first)
        needs_gradients = torch.is_grad_enabled() and any(each.requires_grad for each in (x, *state, *weights))
        if needs_gradients or (trains and dropout) or not x.is_cpu or torch.is_autocast_enabled("cpu"):
            return _in_pytorch(function, *arguments)
        x = x.transpose(0, 1) if batch_first else x
        y, *last = _recurrent(_KINDS[function], x, state, list(weights), has_biases, layers, is_two_way)
        return y.transpose(0, 1) if batch_first else y, *last


def has_recurrent_layers(module: torch.nn.Module) -> bool:
    return any(isinstance(each, torch.nn.RNNBase) for each in module.modules())


def compile_recurrent(module: torch.nn.Module, **options: Any) -> Callable[..., Any]:
    """`torch.compile`, for a module with such layers."""

    def call(*arguments: Any, **keywords: Any) -> Any:
        with _WholeLayers():
            return module(*arguments, **keywords)

    # Dynamo limits the graphs of each code object, which all modules would otherwise share.
    own = FunctionType(call.__code__.replace(), call.__globals__, closure=call.__closure__)
    compiled: Callable[..., Any] = torch._dynamo.config.patch(allow_rnn=True)(torch.compile(own, **options))
    return compiled
