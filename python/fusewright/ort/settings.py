"""What `install` has asked of every later session, and how that reaches each model."""

import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from .._core import Error, Model, Plan, compile

Options = dict[str, Any]
Feed = dict[str, Any]

_CHOOSING_PRECISION = {"plan", "tolerance", "precision", "calibration"}
COMPILE_OPTIONS = _CHOOSING_PRECISION | {
    "samples",
    "metric",
    "pins",
    "threads",
    "engines",
    "seed",
    "cache",
    "cache_dir",
}


@dataclass
class Settings:
    options: Options = field(default_factory=dict)
    """For `compile`, under a session's own."""
    budgets: list[Options] = field(default_factory=list)
    """Plans, and tolerances with samples. A model takes the first that fits it."""
    fallback: type | None = None
    """ONNX Runtime's own session, for what we do not run."""

    def compile(self, source: str | bytes, own: Options) -> Model:
        # Unless engines are named, a session that we cannot run goes to ONNX Runtime whole, or nowhere.
        own = own | {"fallback": "engines" in self.options | own}
        if _CHOOSING_PRECISION & own.keys():
            return compile(source, **{k: v for k, v in self.options.items() if k not in _CHOOSING_PRECISION} | own)
        options = self.options | own
        refusals = []
        for budget in list(self.budgets):
            try:
                model = compile(source, **options | budget)
            except Error as refusal:
                refusals.append(str(refusal))
                continue
            if "tolerance" in budget:
                self.budgets.insert(0, {"plan": model.plan})  # A second session of this model needs no search.
            return model
        model = compile(source, **options)
        if refusals:
            warnings.warn(f"Fusewright runs this model at full precision: {refusals[-1]}", stacklevel=4)
        return model


current = Settings()


def plan_budgets(plans: Any) -> list[Options]:
    """From None, or a plan or its path, or several."""
    if isinstance(plans, Plan | str | os.PathLike):
        plans = [plans]
    return [{"plan": plan if isinstance(plan, Plan) else Plan.load(plan)} for plan in plans or []]


def tuning_budgets(tolerance: float | None, samples: Any, metric: Any) -> list[Options]:
    """One for a folder, or one for each set of input names among the feeds, since those are of different models."""
    if tolerance is None and samples is None and metric is None:
        return []
    if tolerance is None or samples is None or not tolerance > 0:
        raise Error("tuning needs both a positive tolerance and samples")
    groups = [samples] if isinstance(samples, str | os.PathLike) else _group_by_names(samples)
    return [{"tolerance": tolerance, "samples": group, "metric": metric} for group in groups]


def _group_by_names(samples: Any) -> Iterable[list[Feed]]:
    if hasattr(samples, "keys"):
        raise Error("samples must be several feeds, such as a list of mappings; given one mapping")
    groups: dict[frozenset[str], list[Feed]] = {}
    for feed in iter(samples.get_next, None) if hasattr(samples, "get_next") else samples:
        groups.setdefault(frozenset(feed), []).append(deepcopy(dict(feed)))
    if not groups:
        raise Error("there are no samples")
    return groups.values()


recordings: dict[int, list[Feed]] = {}


@contextmanager
def record_samples() -> Iterator[list[Feed]]:
    """Collects a copy of the inputs of every session's runs, as `samples` for a model that a library feeds."""
    samples: list[Feed] = []
    recordings[id(samples)] = samples
    try:
        yield samples
    finally:
        del recordings[id(samples)]


def record(feed: Feed) -> None:
    for samples in list(recordings.values()):
        samples.append(deepcopy(feed))
