"""Times frozen inference under `torch.compile` beside the zoo's ONNX file of the same architecture, at batch 1.

The modules have seeded weights. The two take turns in one process, and the error is relative L2 against eager PyTorch.
"""

import argparse
from collections.abc import Callable
from statistics import geometric_mean, median
from time import perf_counter, sleep
from typing import Any

import torch

import fusewright

from .markdown import table
from .zoo import Case, add_case_arguments, cases_from_arguments
from .zoo.export import Flattened, arguments
from .zoo.layout import first_items
from .zoo.offline import seeded_recipe

_ROUNDS = 6
_REST_SECONDS = 0.03
"""Lets the other's threads stop spinning."""


def _burst(call: Callable[[], Any], duration: float) -> list[float]:
    sleep(_REST_SECONDS)
    call()
    times: list[float] = []
    while sum(times) < duration:
        start = perf_counter()
        call()
        times.append(perf_counter() - start)
    return times


@torch.no_grad()  # type: ignore[untyped-decorator]
def _measure(case: Case, seconds: float) -> tuple[float, float, float]:
    """The seconds of the ONNX path and of PyTorch's, and the latter's error."""
    torch.compiler.reset()
    recipe = seeded_recipe(case.name)
    module, inputs = Flattened(recipe).eval(), arguments(recipe, first_items(recipe.feeds[0], 1))
    frozen = torch.compile(module, backend="fusewright", options={"freeze": True})
    pairs = zip(frozen(*inputs), module(*inputs), strict=True)
    error = max(float((ours - eager).norm() / eager.norm()) for ours, eager in pairs)
    model, feed = fusewright.compile(case.model_path), case.feed(1)
    by_onnx: list[float] = []
    by_torch: list[float] = []
    for _ in range(_ROUNDS):
        by_onnx += _burst(lambda: model.run(feed), seconds / _ROUNDS)
        by_torch += _burst(lambda: frozen(*inputs), seconds / _ROUNDS)
    return median(by_onnx), median(by_torch), error


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.pytorch_zoo", description=__doc__)
    add_case_arguments(parser)
    parser.add_argument("--seconds", type=float, default=1, help="to time each for")
    options = parser.parse_args()
    results = {case.name: _measure(case, options.seconds) for case in cases_from_arguments(parser, options)}
    rows = [
        [name, f"{by_onnx * 1e3:.2f}", f"{by_torch * 1e3:.2f}", f"{by_torch / by_onnx:.2f}", f"{error:.0e}"]
        for name, (by_onnx, by_torch, error) in results.items()
    ]
    print(table(["Model", "ONNX, ms", "Frozen, ms", "Ratio", "Error"], rows))
    print(f"\nGeometric mean: {geometric_mean(by_torch / by_onnx for by_onnx, by_torch, _ in results.values()):.2f}")


if __name__ == "__main__":
    main()
