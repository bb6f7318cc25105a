"""Finds the inputs that a cluster can be given as its outputs, such as the parameters and moments of an optimiser.

The compiled plan decides for each whether a kernel stores it there, or it is computed elsewhere and then copied.
"""

from torch.fx import Node

from .partition import Partition, is_write_back
from .sizes import shape_of


def find_updates(partition: Partition) -> dict[Node, Node]:
    """The write-backs that the last cluster takes over, by the value that they store.

    No other cluster qualifies, so that a graph which fails to compile has changed nothing.
    """
    if not partition.clusters:
        return {}
    cluster = partition.clusters[-1]
    later = [step for step in partition.steps[partition.steps.index(cluster) + 1 :] if isinstance(step, Node)]
    if not all(map(is_write_back, later)):
        return {}
    inputs, sources = set(cluster.inputs), {partition.base(store.args[1]) for store in later}
    updates = {}
    for store in later:
        old, new = store.args[:2]
        is_only_use = new in cluster.members and all(user is store or user in cluster.members for user in new.users)
        if is_only_use and old in inputs and old not in sources and _form(old) == _form(new):
            updates[new] = store
    return updates


def _form(node: Node) -> tuple[object, ...]:
    tensor = node.meta["val"]
    return tensor.dtype, tensor.device, shape_of(tensor)
