"""Strings motifs together into a graph."""

from . import elementwise, matrices, movement, reductions, windows
from .draft import Draft, Unsuitable
from .graph import Graph

FAMILIES = (elementwise.MOTIFS, movement.MOTIFS, reductions.MOTIFS, matrices.MOTIFS, windows.MOTIFS)
# How much of each family a graph has.
MIXES = ((4, 4, 2, 0, 0), (4, 3, 2, 4, 0), (3, 2, 1, 0, 6), (3, 4, 2, 2, 2))


def random_graph(seed: int) -> Graph:
    draft = Draft(seed)
    graph = draft.graph
    mix = draft.one_of(*MIXES)
    remaining = draft.random.randint(2, 10)
    while remaining:
        [family] = draft.random.choices(FAMILIES, mix)
        [motif] = draft.random.choices(list(family), list(family.values()))
        marks = len(graph.nodes), len(graph.outputs), len(draft.pool)
        try:
            draft.keep(motif(draft))
            remaining -= 1
        except Unsuitable:
            del graph.nodes[marks[0] :], graph.outputs[marks[1] :], draft.pool[marks[2] :]

    read = {value for node in graph.nodes for value in node.inputs}
    graph.outputs += [value for value in draft.pool if value not in read or draft.chance(0.08)]
    return graph.pruned()
