"""Compares the native engine on a GPU with the reference, on random graphs."""

import pytest

from random_graphs.compare import CUDA
from random_graphs.generate import random_graph
from test_random_graphs import SEEDS, checker, report  # noqa: F401


@pytest.mark.sanitized
@pytest.mark.sampled(5)
@pytest.mark.parametrize("seed", SEEDS)
def test_gpu_agrees(seed, gpu, checker, tmp_path):  # noqa: F811
    graph = random_graph(seed)
    if checker.fault(graph, CUDA):
        pytest.fail(f"seed {seed}: {report(checker, graph, CUDA, tmp_path)}", pytrace=False)
