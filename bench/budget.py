"""How a tuned plan does on inputs that tuning did not see: its error, and whether the task comes out as in fp32."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import fusewright

from .zoo import Case
from .zoo.unseen import unseen_inputs

Array = NDArray[Any]
Outputs = list[Array]
"""Each output of a model, with the inputs along the first axis."""

_NEIGHBOURS = 3
_LEAST_SCORE = 0.3


def _same(ours: Array, exact: Array, what: str) -> str:
    return f"{np.count_nonzero(ours == exact)} of {exact.size} {what}"


def _top_class(ours: Outputs, exact: Outputs) -> str:
    return _same(ours[0].argmax(-1), exact[0].argmax(-1), "top classes")


def _next_token(ours: Outputs, exact: Outputs) -> str:
    return _same(ours[0].argmax(-1), exact[0].argmax(-1), "next tokens")


def _neighbours(ours: Outputs, exact: Outputs) -> str:
    def nearest(states: Array) -> Array:
        embeddings = states.mean(axis=1)
        embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
        return np.argsort(-embeddings @ embeddings.T)[:, 1 : _NEIGHBOURS + 1]

    return _same(nearest(ours[0]), nearest(exact[0]), "nearest neighbours")


def _boxes(ours: Outputs, exact: Outputs) -> str:
    """The last class is "no object". A box is its centre and size, as shares of the image."""
    scores = np.exp(exact[0]) / np.exp(exact[0]).sum(axis=-1, keepdims=True)
    found = scores[..., :-1].max(axis=-1) > _LEAST_SCORE
    labels = _same(ours[0][found][:, :-1].argmax(-1), exact[0][found][:, :-1].argmax(-1), "labels")
    return f"{labels}; boxes within {np.abs(ours[1] - exact[1])[found].max():.2%} of the image"


_TASKS: dict[str, Callable[[Outputs, Outputs], str]] = {
    "resnet": _top_class,
    "mobilenet": _top_class,
    "convnext": _top_class,
    "vit": _top_class,
    "minilm": _neighbours,
    "detr": _boxes,
    "distilgpt2": _next_token,
}


def check_unseen(case: Case, plan: Path, threads: int) -> dict[str, Any]:
    feeds = unseen_inputs(case)

    def run(model: fusewright.Model) -> Outputs:
        return [np.concatenate(parts) for parts in zip(*map(model.run, feeds), strict=True)]

    exact = run(fusewright.compile(case.model_path, threads=threads))
    ours = run(fusewright.compile(case.model_path, threads=threads, plan=plan))
    errors = [
        max(np.linalg.norm(a[item] - b[item]) / np.linalg.norm(b[item]) for a, b in zip(ours, exact, strict=True))
        for item in range(len(feeds))
    ]
    task = next((judge(ours, exact) for family, judge in _TASKS.items() if case.name.startswith(family)), "")
    return {"inputs": len(feeds), "median": float(np.median(errors)), "worst": float(max(errors)), "task": task}
