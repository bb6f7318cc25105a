"""Cuts a graph of ATen ops into clusters that we compile, and the steps between them that PyTorch runs.

Views belong to neither side: each cluster, and PyTorch, takes again those that it needs from the tensor that holds the
elements. So do sizes, from the graph's inputs.
"""

import operator
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import sympy
import torch
from torch.fx import Node

from .layouts import is_dense
from .ops import Unsupported
from .sizes import Size, hint, shape_of, size_of
from .translation import is_number, is_view, size_leaves, tensors_of, try_translation


@dataclass(eq=False)
class Cluster:
    members: dict[Node, None] = field(default_factory=dict)
    """In the graph's order."""
    draws: int = 0
    """How many seeds it takes."""
    nodes: list[Node] = field(default_factory=list)
    """The members and the views that they read, in the graph's order."""
    inputs: list[Node] = field(default_factory=list)
    numbers: list[Size] = field(default_factory=list)
    outputs: list[Node] = field(default_factory=list)


def is_mutation(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


def is_write_back(node: Node) -> bool:
    """Whether it stores the new value of an input, which is how a graph of pure ops ends."""
    return node.target is torch.ops.aten.copy_.default


def _main_device(graph: torch.fx.Graph) -> torch.device:
    """The accelerator that has most of the graph's tensors, or else the CPU."""
    counts = Counter(tensor.device for node in graph.nodes for tensor in tensors_of(node))
    return max(counts, key=lambda device: (device.type != "cpu", counts[device]), default=torch.device("cpu"))


def _symbol_sources(graph: torch.fx.Graph) -> dict[sympy.Symbol, tuple[Node, int | None]]:
    sources: dict[sympy.Symbol, tuple[Node, int | None]] = {}
    for node in graph.find_nodes(op="placeholder"):
        if is_number(node):
            sources[size_of(node.meta["val"])] = (node, None)
        for tensor in tensors_of(node):
            for axis, size in enumerate(shape_of(tensor)):
                sources.setdefault(size, (node, axis))
    return {size: source for size, source in sources.items() if isinstance(size, sympy.Symbol)}


class Partition:
    def __init__(self, graph: torch.fx.Graph, cuts: Collection[Node] = ()) -> None:
        """No cluster reaches across one of the `cuts`."""
        self.device = _main_device(graph)
        self.symbols = _symbol_sources(graph)
        """The input that gives each symbol: as its value, or as its size on an axis."""
        self.views: set[Node] = set()
        self.reasons: dict[Node, str] = {}
        """Why each op that falls back does."""
        self.steps: list[Cluster | Node] = []
        self.clusters: list[Cluster] = []
        self._cluster_of: dict[Node, Cluster] = {}
        self._open = Cluster()
        self._waiting: dict[Node, None] = {}  # PyTorch's steps that must follow the open cluster.
        self._is_fenced = False  # Whether one of those changes a tensor.
        self._positions = {node: position for position, node in enumerate(graph.nodes)}

        for node in graph.nodes:
            if node in cuts:
                self._close()
            if node.op == "get_attr":
                self.steps.append(node)
            elif node.op not in ("placeholder", "output") and not self.is_derived_number(node):
                self._place(node)
        self._close()
        for cluster in self.clusters:
            self._find_borders(cluster)

    def has_early_effects(self) -> bool:
        """Whether a step that must not be repeated, such as a mutation or a collective, precedes a cluster."""
        early = self.steps[: self.steps.index(self.clusters[-1])] if self.clusters else []
        return any(isinstance(step, Node) and step.is_impure(impure_random=False) for step in early)

    def is_derived_number(self, node: Node) -> bool:
        """Whether it is a number that follows from the sizes of the graph's inputs."""
        return is_number(node) and self._is_derived(size_of(node.meta["val"])) and not node.is_impure()

    def is_compiled(self, node: Node) -> bool:
        return node in self._cluster_of

    def readers(self, node: Node) -> Iterator[Node]:
        """Those that read its elements, directly or through views."""
        for user in node.users:
            if user in self.views:
                yield from self.readers(user)
            elif not self.is_derived_number(user):
                yield user

    def _is_derived(self, size: Size) -> bool:
        return not isinstance(size, sympy.Basic) or size.free_symbols <= self.symbols.keys()

    def base(self, node: Node) -> Node:
        """The node that holds the elements."""
        while node in self.views:
            node = node.args[0]
        return node

    def _place(self, node: Node) -> None:
        if node.target is operator.getitem:
            if node.args[0] in self.views:
                self.views.add(node)
            elif not self._join_producer(node):
                self._leave_to_pytorch(node)
            return
        try:
            if not all(map(self._is_derived, size_leaves(node))):
                raise Unsupported("a size or a number depends on data")
            draws = try_translation(node, self.device).draws
        except Unsupported as refusal:
            if not is_write_back(node):
                self.reasons[node] = str(refusal)
            self._leave_to_pytorch(node)
            return
        if not is_view(node):
            if self._is_fenced or self._reads_any(node, self._waiting):
                self._close()
            self._join(node, self._open)
            self._open.draws += draws
        elif not (self._can_replace_source(node) and self._join_producer(node)):
            self.views.add(node)

    def _join_producer(self, node: Node) -> bool:
        cluster = self._cluster_of.get(node.args[0])
        if cluster is not None:
            self._join(node, cluster)
        return cluster is not None

    def _join(self, node: Node, cluster: Cluster) -> None:
        cluster.members[node] = None
        self._cluster_of[node] = cluster

    @staticmethod
    def _can_replace_source(view: Node) -> bool:
        """Whether the view is all of a tensor that nothing else reads, and so can be an output in its place."""
        source, result = view.args[0], view.meta["val"]
        return (
            len(source.users) == 1
            and isinstance(result, torch.Tensor)
            and size_of(result.numel()) == size_of(source.meta["val"].numel())
            and hint(result.storage_offset()) == 0
            and is_dense(result)
        )

    def _reads_any(self, node: Node, producers: dict[Node, None]) -> bool:
        return any(self.base(source) in producers for source in node.all_input_nodes)

    def _leave_to_pytorch(self, node: Node) -> None:
        """It runs before the open cluster if it can, so that it does not end that."""
        keeps_its_place = is_mutation(node) or (node.is_impure() and bool(self._waiting))
        must_wait = self._reads_any(node, self._open.members) or self._reads_any(node, self._waiting)
        if keeps_its_place or must_wait or self._is_fenced:
            self._waiting[node] = None
            self._is_fenced |= is_mutation(node)
        else:
            self.steps.append(node)

    def _close(self) -> None:
        if self._open.members:
            self.steps.append(self._open)
            self.clusters.append(self._open)
        self.steps.extend(self._waiting)
        self._open, self._waiting, self._is_fenced = Cluster(), {}, False

    def _find_borders(self, cluster: Cluster) -> None:
        nodes = set(cluster.members)
        inputs = set()
        for member in cluster.members:
            for source in member.all_input_nodes:
                while source in self.views:
                    nodes.add(source)
                    source = source.args[0]
                if source not in cluster.members and not is_number(source):
                    inputs.add(source)
        cluster.nodes = sorted(nodes, key=self._positions.__getitem__)
        cluster.inputs = sorted(inputs, key=self._positions.__getitem__)
        cluster.numbers = sorted(set().union(*map(size_leaves, nodes)), key=str)
        cluster.outputs = [
            member for member in cluster.members if any(user not in cluster.members for user in self.readers(member))
        ]
