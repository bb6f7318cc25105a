"""Turns one node of an FX graph into ours, or says why it cannot."""

import operator
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import torch
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from .builder import TYPE_NUMBERS, Builder, Value
from .ops import TRANSLATIONS, Call, Unsupported
from .sizes import SYMBOLIC_TYPES, Size, leaves, shape_of, size_of

_IMPLIED_BY_RESULT = {"device", "dtype", "layout", "memory_format", "non_blocking", "pin_memory", "requires_grad"}


def op_name(node: Node) -> str:
    """Such as "aten.add.Tensor" or "aten.mm"."""
    is_op = isinstance(node.target, torch._ops.OperatorBase)
    return str(node.target).removesuffix(".default") if is_op else getattr(node.target, "__name__", str(node.target))


def is_number(node: Node) -> bool:
    return isinstance(node.meta.get("val"), (*SYMBOLIC_TYPES, int, float))


def is_view(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target.is_view


def tensors_of(node: Node) -> list[torch.Tensor]:
    """The fake tensors that stand for the node's results."""
    return [value for value in tree_leaves(node.meta.get("val")) if isinstance(value, torch.Tensor)]


def size_leaves(node: Node) -> set[Size]:
    """Those of all sizes and numbers that the node takes or gives."""

    def sizes() -> Iterator[Size]:
        for each in (node, *node.all_input_nodes):
            if is_number(each):
                yield size_of(each.meta["val"])
            for tensor in tensors_of(each):
                yield from shape_of(tensor)

    return set().union(*map(leaves, sizes()))


def translate(builder: Builder, node: Node, values: Mapping[Node, Any]) -> Any:
    """Gives a `Value`, or a list of them, given those of the node's operands."""
    if node.target is operator.getitem:
        return values[node.args[0]][node.args[1]]

    def operand(source: Node) -> Any:
        return size_of(source.meta["val"]) if is_number(source) else values[source]

    def as_traced(value: Value | None, traced: Any) -> Value | None:
        if value is None or traced is None:
            return None
        return replace(value.to(traced.dtype), known_shape=shape_of(traced))

    builder.origin = node.name
    arguments, keywords = torch.fx.map_arg((node.args, node.kwargs), operand)
    keywords = {name: value for name, value in keywords.items() if name not in _IMPLIED_BY_RESULT}
    result = TRANSLATIONS[op_name(node)](Call(builder, node), *arguments, **keywords)
    traced = node.meta["val"]
    return as_traced(result, traced) if isinstance(result, Value) else list(map(as_traced, result, traced))


def try_translation(node: Node, device: torch.device) -> Builder:
    """Translates the node alone. Raises `Unsupported` if it cannot be compiled for the device."""
    if op_name(node) not in TRANSLATIONS:
        raise Unsupported("it has no translation")
    if node.kwargs.get("pin_memory"):
        raise Unsupported("its result is in pinned memory")
    for tensor in tensors_of(node):
        _check_tensor(tensor, device, may_be_moved=False)
    builder = Builder(device)
    values = {}
    for source in node.all_input_nodes:
        if is_number(source):
            continue
        tensor = source.meta.get("val")
        if not isinstance(tensor, torch.Tensor):
            raise Unsupported(f"'{source.name}' is not a tensor")
        _check_tensor(tensor, device, may_be_moved=True)
        values[source] = Value(builder, source.name, tensor.dtype, shape_of(tensor))
    translate(builder, node, values)
    return builder


def _check_tensor(tensor: torch.Tensor, device: torch.device, may_be_moved: bool) -> None:
    if tensor.device.type not in ("cpu", "cuda"):
        raise Unsupported(f"there is no engine for {tensor.device}")
    if tensor.device != device and not (may_be_moved and tensor.device.type == "cpu" and tensor.dim() == 0):
        raise Unsupported(f"a tensor is on {tensor.device}, and the graph on {device}")
    if tensor.dtype not in TYPE_NUMBERS:
        raise Unsupported(f"{tensor.dtype} is not compiled")
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_neg():
        raise Unsupported("a tensor is sparse, nested or lazily negated")
