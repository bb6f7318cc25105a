"""Finds the inputs that a cluster can overwrite as it goes, such as the parameters and moments of an optimiser."""

from collections.abc import Callable, Iterable

import torch
from torch.fx import Node

from .partition import Cluster, Partition, is_write_back
from .sizes import shape_of
from .translation import op_name

_ALSO_ELEMENTWISE = {
    "aten._to_copy",
    "aten.alias",
    "aten.copy",
    "aten.detach",
    "aten.full",
    "aten.full_like",
    "aten.lift_fresh_copy",
    "aten.scalar_tensor",
    "prims.convert_element_type",
    "prims.fma",
}
_NEVER_SIMPLIFIED = {"aten.add.Tensor", "aten.sub.Tensor", "prims.fma"}
_FIRST_SURE_OPERAND = {"aten.copy": 1, "aten.full_like": 1, "aten.where.self": 3}


def find_updates(partition: Partition) -> dict[Node, Node]:
    """The write-backs that need no copy, by the value that they store.

    Only the last cluster qualifies, so that a graph which fails to compile has changed nothing. It must be element-wise
    throughout: the native engine then computes each element once, and reads a position before it writes it.
    """
    if not partition.clusters or not all(map(_is_elementwise, partition.clusters[-1].nodes)):
        return {}
    cluster = partition.clusters[-1]
    updates = {}
    for output in cluster.outputs:
        store, *others = (user for user in output.users if user not in cluster.members)
        if not others and is_write_back(store) and store.args[1] is output and _can_overwrite(cluster, store):
            updates[output] = store
    return updates


def _is_elementwise(node: Node) -> bool:
    return torch.Tag.pointwise in getattr(node.target, "tags", ()) or op_name(node) in _ALSO_ELEMENTWISE


def _can_overwrite(cluster: Cluster, store: Node) -> bool:
    """Whether the old value is read only on the way to the new one."""
    old, new = store.args[:2]
    if old not in cluster.inputs or _form(old) != _form(new):
        return False
    computed_first = _reach(new, _sure_operands) & cluster.members.keys()
    sums = {node for node in computed_first if op_name(node) in _NEVER_SIMPLIFIED}
    # Any other op may turn out to be the old value itself, so its readers count too.
    readers = _reach(old, lambda node: () if node in sums or node in (new, store) else node.users)
    return readers - {old, store} <= cluster.members.keys()


def _sure_operands(node: Node) -> list[Node]:
    """Those that a result cannot be computed without."""
    operands = node.args[_FIRST_SURE_OPERAND.get(op_name(node), 0) :]
    return [operand for operand in operands if isinstance(operand, Node)]


def _reach(start: Node, neighbours: Callable[[Node], Iterable[Node]]) -> set[Node]:
    pending, seen = [start], {start}
    while pending:
        fresh = set(neighbours(pending.pop())) - seen
        seen |= fresh
        pending.extend(fresh)
    return seen


def _form(node: Node) -> tuple[object, ...]:
    tensor = node.meta["val"]
    return tensor.dtype, tensor.device, shape_of(tensor)
