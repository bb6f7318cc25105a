"""Times each case in fp32 through C++, Python, `InferenceSession` and `torch.compile` with frozen weights.

All but C++ take turns in this process. The error is that of `torch.compile`: relative L2 against eager PyTorch.
"""

import argparse
import json
import subprocess
from collections.abc import Callable
from statistics import geometric_mean
from typing import Any

import torch

import fusewright

from . import BUILD
from .beside_ort import median_seconds
from .markdown import table
from .zoo import BATCHES, Case, add_case_arguments, cases_from_arguments
from .zoo.catalog import MODELS_BY_CASE
from .zoo.export import Flattened, arguments
from .zoo.layout import first_items
from .zoo.offline import seeded_recipe

_BURSTS = 5


def _in_cpp(case: Case, batch: int, seconds: float) -> float:
    command = [BUILD / "fusewright", "bench", case.model_path, "--inputs", case.inputs_dir(batch)]
    report = subprocess.check_output([*map(str, command), "--json", "--no-check", f"--seconds={seconds}"])
    return float(json.loads(report)["contenders"][0]["median_ms"]) / 1e3


def _frozen(case: Case, batch: int) -> tuple[Callable[[], Any], float]:
    """A call, and its error. A model that is published as ONNX has seeded weights here."""
    torch.compiler.reset()
    model = MODELS_BY_CASE[case.name]
    recipe = model.build(model.source) if model.exporter else seeded_recipe(case.name)
    feed = recipe.feeds[model.cases.index(case.name) if model.exporter else 0]
    module, inputs = Flattened(recipe).eval(), arguments(recipe, first_items(feed, batch))
    frozen = torch.compile(module, backend="fusewright", options={"freeze": True})
    pairs = zip(frozen(*inputs), module(*inputs), strict=True)
    return lambda: frozen(*inputs), max(float((ours - eager).norm() / eager.norm()) for ours, eager in pairs)


def _measure(case: Case, batch: int, seconds: float) -> tuple[list[float], float]:
    feed = case.feed(batch)
    model, session = fusewright.compile(case.model_path), fusewright.InferenceSession(case.model_path)
    with torch.no_grad():
        frozen, error = _frozen(case, batch)
        times = median_seconds([lambda: model.run(feed), lambda: session.run(None, feed), frozen], _BURSTS, seconds)
    return [_in_cpp(case, batch, seconds), *times], error


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.interfaces", description=__doc__)
    add_case_arguments(parser)
    parser.add_argument("--batch", type=int, choices=BATCHES, default=1, help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=0.5, help="for each interface and case; default: %(default)s")
    options = parser.parse_args()
    cases = cases_from_arguments(parser, options)
    results = {case.name: _measure(case, options.batch, options.seconds) for case in cases}
    rows = [
        [name, *(f"{time * 1e3:.3g}" for time in times), f"{error:.0e}"] for name, (times, error) in results.items()
    ]
    shares = ([time / times[1] for time in times] for times, _ in results.values())
    rows.append(["Mean, over Python's", *(f"{geometric_mean(column):.2f}" for column in zip(*shares, strict=True)), ""])
    print(table(["Model, ms", "C++", "Python", "InferenceSession", "torch.compile", "Error"], rows))


if __name__ == "__main__":
    main()
