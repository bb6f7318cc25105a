"""Lets images pass from a forward graph to its backward one channels last, as convolutions make and want them."""

import torch
from torch.fx import Node

from .layouts import is_dense, memory_order
from .partition import Partition
from .translation import is_view, op_name, tensors_of

_IMAGE_RANKS = (3, 4, 5)
_SAVED = "fusewright_saved_for_backward"


def mark_saved_for_backward(forward: torch.fx.Graph, visible_outputs: int) -> None:
    """Marks the outputs that only the backward graph sees, which need not have the strides that were traced."""
    outputs = forward.output_node().args[0]
    for node in set(outputs[visible_outputs:]) - set(outputs[:visible_outputs]):
        node.meta[_SAVED] = True


def is_only_saved(partition: Partition, node: Node) -> bool:
    """Whether nothing sees it, or a view of it, but our clusters and the backward graph."""
    return all(
        _SAVED in node.meta if user.op == "output" else user in partition.views and is_only_saved(partition, user)
        for user in node.users
        if not partition.is_compiled(user)
    )


def traced_order(node: Node) -> tuple[int, ...] | None:
    """For an input that a forward graph may have left channels last, the order that PyTorch's views rely on."""
    tensors = tensors_of(node)
    is_image = len(tensors) == 1 and tensors[0].dim() in _IMAGE_RANKS and tensors[0].layout == torch.strided
    return memory_order(tensors[0]) if is_image and is_dense(tensors[0]) else None


def follow_convolutions(graph: torch.fx.Graph) -> set[Node]:
    """The images that our engines have channels last: results of convolutions, and what is computed from those."""
    images: set[Node] = set()
    for node in graph.nodes:
        follows = op_name(node).startswith("aten.convolution") or not images.isdisjoint(node.all_input_nodes)
        if follows and not is_view(node) and any(tensor.dim() in _IMAGE_RANKS for tensor in tensors_of(node)):
            images.add(node)
    return images


def output_order(partition: Partition, node: Node, images: set[Node]) -> tuple[int, ...]:
    """The strides that were traced, unless only our clusters will see it."""
    stays_ours = all(
        partition.is_compiled(user)
        or (user.op == "output" and _SAVED in node.meta)
        or (user in partition.views and all(map(partition.is_compiled, partition.readers(user))))
        for user in node.users
    )
    tensor = node.meta["val"]
    return (0, *range(2, tensor.dim()), 1) if node in images and stays_ours else memory_order(tensor)
