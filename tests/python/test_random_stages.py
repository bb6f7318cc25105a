"""Cuts random graphs into stages in several ways, none of which may change their results.

FUSEWRIGHT_SEEDS=1000:2000 chooses other seeds, as a half-open range.
"""

import os
import random

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import fusewright
from random_graphs.compare import difference
from random_graphs.generate import random_graph

SEEDS = range(*map(int, os.environ.get("FUSEWRIGHT_SEEDS", "0:60").split(":")))


def feed_integers(graph, _chooser):
    """Makes shapes, bounds and axes inputs."""
    fed = {tensor.name: tensor for tensor in graph.initializer if tensor.data_type == onnx.TensorProto.INT64}
    for name, tensor in fed.items():
        graph.input.append(helper.make_tensor_value_info(name, tensor.data_type, tensor.dims))
        graph.initializer.remove(tensor)
    return {name: numpy_helper.to_array(tensor) for name, tensor in fed.items()}


def interrupt(graph, chooser):
    """Puts host steps between nodes."""
    for number in range(1 + len(graph.node) // 3):
        graph.node.insert(chooser.randint(0, len(graph.node)), helper.make_node("SequenceEmpty", [], [f"s{number}"]))
    return {}


def nest(graph, chooser):
    """Moves the later nodes into a loop, whose last iteration gives the outputs."""
    start = chooser.randint(0, len(graph.node))
    names = [output.name for output in graph.output]
    carried = [f"carried {index}" for index in range(len(names))]
    ports = [list(map(helper.make_empty_tensor_value_info, side)) for side in (["i", "go", *carried], ["go", *names])]
    body = helper.make_graph(graph.node[start:], "body", *ports)
    del graph.node[start:]
    graph.node.append(helper.make_node("Loop", ["count", "", *["count"] * len(names)], carried, body=body))
    graph.input.append(helper.make_tensor_value_info("count", onnx.TensorProto.INT64, []))
    for output, name in zip(graph.output, carried, strict=True):
        output.name = name
    return {"count": np.array(3)}


@pytest.mark.parametrize("seed", SEEDS)
def test_stages_change_no_result(seed):
    graph, chooser = random_graph(seed), random.Random(seed)
    source = graph.to_onnx()
    extra = {}
    for change in chooser.sample([feed_integers, interrupt, nest], chooser.randint(1, 3)):
        extra |= change(source.graph, chooser)
    for engine in ["reference", "native"]:
        model = fusewright.compile(source.SerializeToString(), engines=[engine])
        for run in graph.runs:
            for value, output in zip(graph.outputs, model.run(graph.feed(run) | extra), strict=True):
                assert difference(value, output, value.arrays[run]) is None, f"{engine}, run {run}\n{graph}"
