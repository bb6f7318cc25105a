"""Recurrent layers."""

from collections.abc import Sequence
from typing import Any

from ..builder import Value
from .table import Call, Unsupported, static, translates

_FORMS: dict[str, tuple[str, list[int], dict[str, Any]]] = {
    "lstm": ("LSTM", [0, 3, 1, 2], {}),
    "gru": ("GRU", [1, 0, 2], {"linear_before_reset": 1}),
    "rnn_tanh": ("RNN", [0], {}),
    "rnn_relu": ("RNN", [0], {}),
}
"""ONNX's op, PyTorch's number for each of its gates, and its attributes."""


@translates("fusewright.recurrent")
def recurrent(
    call: Call,
    kind: str,
    x: Value,
    state: Sequence[Value],
    weights: Sequence[Value],
    has_biases: bool,
    layers: int,
    is_two_way: bool,
) -> list[Value]:
    op, gates, attributes = _FORMS[kind]
    directions, per_direction = 2 if is_two_way else 1, 4 if has_biases else 2
    if len(weights) != layers * directions * per_direction:
        raise Unsupported("it projects its state")
    (hidden,) = static(state[0].shape[2:], "width")
    attributes = attributes | {"hidden_size": hidden, "direction": "bidirectional" if is_two_way else "forward"}
    if kind == "rnn_relu":
        attributes["activations"] = ["Relu"] * directions

    def joined(parts: Sequence[Value], axis: int) -> Value:
        return call.builder.op("Concat", *parts, axis=axis)

    def of_all_directions(layer: int, role: int) -> Value:
        own = weights[role::per_direction][layer * directions :][:directions]
        reordered = (joined([each.slice(0, gate * hidden, (gate + 1) * hidden) for gate in gates], 0) for each in own)
        return joined([each.unsqueeze(0) for each in reordered], 0)

    lasts = []
    for layer in range(layers):
        of_input, of_state, *biases = (of_all_directions(layer, role) for role in range(per_direction))
        first = (each.slice(0, layer * directions, (layer + 1) * directions) for each in state)
        operands = (x, of_input, of_state, joined(biases, 1) if biases else None, None, *first)
        y, *last = call.builder.ops(1 + len(state), op, *operands, **attributes)
        x = y.permute([0, 2, 1, 3]).reshape(call.shape)
        lasts.append(last)
    return [x, *(joined(parts, 0) for parts in zip(*lasts, strict=True))]
