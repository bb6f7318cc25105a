"""Cuts a failing graph down for as long as it keeps failing."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from .graph import Graph


def smaller_graphs(graph: Graph) -> Iterator[Graph]:
    """The boldest cuts first."""
    sources = graph.sources()
    results = [value for value in graph.values() if value not in sources]
    for value in results:
        if graph.outputs != [value]:
            yield replace(graph, outputs=[value])
    for index in range(len(graph.outputs) if len(graph.outputs) > 1 else 0):
        yield replace(graph, outputs=graph.outputs[:index] + graph.outputs[index + 1 :])
    # Without its node, a value becomes an input or a constant that holds what the node gave.
    for node in reversed(graph.nodes):
        freed = [value for value in results if value.name in node.outputs]
        if all(value.varies or value.is_same_in_every_run for value in freed):
            yield replace(graph, nodes=[other for other in graph.nodes if other is not node])
    for run in graph.runs if len(graph.runs) > 1 else []:
        yield replace(graph, runs=[other for other in graph.runs if other != run])


def shrink(graph: Graph, fails: Callable[[Graph], object]) -> Graph:
    while smaller := next(filter(fails, map(Graph.pruned, smaller_graphs(graph))), None):
        graph = smaller
    return graph
