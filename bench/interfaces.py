"""Times each case through C++, Python, `InferenceSession` and `torch.compile` with frozen weights.

All but C++ take turns in this process. The error is that of `torch.compile`: relative L2 against eager PyTorch.
`XRTModule` stands for `torch.compile`, since it alone takes a tolerance and recurrent layers. At a tolerance the first
three share one plan, and it tunes the module anew. The samples are from the largest batch, so its error is not unseen.
"""

import argparse
import json
import subprocess
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from typing import Any

import torch

import fusewright
from fusewright.torch import XRTModule

from . import BUILD
from .beside_ort import median_seconds
from .markdown import table
from .zoo import BATCHES, Case, add_case_arguments, cases_from_arguments
from .zoo.catalog import MODELS_BY_CASE
from .zoo.export import Flattened, arguments
from .zoo.layout import first_items
from .zoo.offline import seeded_recipe

_BURSTS = 5


def _in_cpp(case: Case, batch: int, seconds: float, plan: Path | None) -> float:
    command = [BUILD / "fusewright", "bench", case.model_path, "--inputs", case.inputs_dir(batch)]
    command += ["--plan", plan] if plan else []
    report = subprocess.check_output([*map(str, command), "--json", "--no-check", f"--seconds={seconds}"])
    return float(json.loads(report)["contenders"][0]["median_ms"]) / 1e3


def _frozen(case: Case, batch: int, tolerance: float | None) -> tuple[Callable[[], Any], float]:
    """A call, and its error. A model that is published as ONNX has seeded weights here."""
    torch.compiler.reset()
    model = MODELS_BY_CASE[case.name]
    recipe = model.build(model.source) if model.exporter else seeded_recipe(case.name)
    feed = recipe.feeds[model.cases.index(case.name) if model.exporter else 0]
    module, inputs = Flattened(recipe).eval(), arguments(recipe, first_items(feed, batch))
    if tolerance is None:
        frozen = XRTModule(module, freeze=True)
    else:
        # PyTorch traces one graph for single items, and another for any larger batch.
        items = zip(*(tensor.split(min(batch, 2)) for tensor in arguments(recipe, feed)), strict=True)
        frozen = XRTModule(module, tolerance=tolerance, samples=list(items)[1:])
    pairs = zip(frozen(*inputs), module(*inputs), strict=True)
    return lambda: frozen(*inputs), max(float((ours - eager).norm() / eager.norm()) for ours, eager in pairs)


def _measure(case: Case, batch: int, seconds: float, tolerance: float | None) -> tuple[list[float], float]:
    feed = case.feed(batch)
    with TemporaryDirectory() as folder, torch.no_grad():
        plan = None
        if tolerance is not None:
            plan = Path(folder) / "plan.json"
            fusewright.compile(case.model_path, tolerance=tolerance, samples=case.samples()).plan.save(plan)
        model = fusewright.compile(case.model_path, plan=plan)
        session = fusewright.InferenceSession(case.model_path, plan=plan)
        frozen, error = _frozen(case, batch, tolerance)
        times = median_seconds([lambda: model.run(feed), lambda: session.run(None, feed), frozen], _BURSTS, seconds)
        return [_in_cpp(case, batch, seconds, plan), *times], error


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.interfaces", description=__doc__)
    add_case_arguments(parser)
    parser.add_argument("--batch", type=int, choices=BATCHES, default=1, help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=0.5, help="for each interface and case; default: %(default)s")
    parser.add_argument("--tolerance", type=float, help="tune each case to this error")
    options = parser.parse_args()
    cases = cases_from_arguments(parser, options)
    results = {case.name: _measure(case, options.batch, options.seconds, options.tolerance) for case in cases}
    rows = [
        [name, *(f"{time * 1e3:.3g}" for time in times), f"{error:.0e}"] for name, (times, error) in results.items()
    ]
    shares = ([time / times[1] for time in times] for times, _ in results.values())
    rows.append(["Mean, over Python's", *(f"{geometric_mean(column):.2f}" for column in zip(*shares, strict=True)), ""])
    print(table(["Model, ms", "C++", "Python", "InferenceSession", "torch.compile", "Error"], rows))


if __name__ == "__main__":
    main()
