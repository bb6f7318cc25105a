"""Cuts a backward graph where that saves memory.

A cluster holds all its inputs and outputs for as long as it runs. Between two, the saved tensors that have had their
last use are freed, and later gradients take their place, as they do in eager mode.
"""

import operator
from itertools import accumulate
from math import prod

import torch
from torch.fx import Node

from .sizes import hint
from .translation import is_view, tensors_of

_SPARE_SHARE = 0.1
_LEAST_SPARE_BYTES = 8 << 20
"""A piece may need this much more than the graph would if it were cut after every op."""


def _bytes_of(node: Node) -> int:
    is_part = node.target is operator.getitem or isinstance(node.meta.get("val"), torch.Tensor)
    return sum(prod(map(hint, each.shape)) * each.element_size() for each in tensors_of(node)) if is_part else 0


def find_cuts(backward: torch.fx.Graph) -> set[Node]:
    """The nodes that each begin a new cluster."""
    nodes = list(backward.nodes)
    holders: dict[Node, Node] = {}
    last_uses: dict[Node, int] = {}
    for position, node in enumerate(nodes):
        is_alias = is_view(node.args[0] if node.target is operator.getitem else node)
        holders[node] = holders[node.args[0]] if is_alias else node
        last_uses |= dict.fromkeys(map(holders.__getitem__, node.all_input_nodes), position)

    # How each sum changes before each node.
    changes = {kind: [0] * (len(nodes) + 1) for kind in ("saved", "gradients", "passing")}
    for position, node in enumerate(nodes):
        if node not in last_uses or node.name.startswith("primals"):
            continue
        end = last_uses[node] + 1
        kind = "saved" if node.op == "placeholder" else "gradients" if end == len(nodes) else "passing"
        changes[kind][0 if kind == "saved" else position + 1] += _bytes_of(node)
        changes[kind][end] -= _bytes_of(node)
    saved, gradients, passing = (list(accumulate(each))[:-1] for each in changes.values())

    least = max(map(operator.add, saved, gradients))
    bound = least + max(least * _SPARE_SHARE, _LEAST_SPARE_BYTES)
    cuts, start = set(), 0
    for end in range(len(nodes)):
        if saved[start] + gradients[end] <= bound:
            continue
        places = [
            place
            for place in range((start + end) // 2, end)
            if saved[place] + gradients[end] <= bound and nodes[place].target is not operator.getitem
        ]
        if places:
            start = min(reversed(places), key=lambda place: saved[place] + passing[place] * 2)
            cuts.add(nodes[start])
    return cuts
