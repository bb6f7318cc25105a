"""What is timed, and the part of the timing that runs in a contender's process."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from . import libraries
from .libraries import Job


@dataclass(frozen=True)
class Case:
    load: Callable[[], Job]
    texts: list[str]
    tolerance: float | None = None
    tuning_texts: tuple[str, ...] = ()


def all_cases() -> dict[str, Case]:
    sentences = libraries.sentences()
    seen, unseen = sentences[::2], sentences[1::2]
    tuning = (*seen, *(" ".join(seen[:count]) for count in (2, 3)), "Yes.", "\n".join(seen))
    batch = ["\n".join(unseen * 4)]
    return {
        "embed-one": Case(libraries.embedding, unseen),
        "embed-one-1e-3": Case(libraries.embedding, unseen, 1e-3, tuning),
        "embed-batch": Case(libraries.embedding, batch),
        "embed-batch-1e-3": Case(libraries.embedding, batch, 1e-3, tuning),
        "piper": Case(libraries.speech, unseen[:3]),
        "whisper": Case(libraries.transcription, [" ".join(sentences[:2])]),
    }


_loaded: list[Job] = []


def load_and_run(case: Case, on_fusewright: bool) -> list[Any]:
    """Loads the library, and gives its results."""
    if on_fusewright:
        import fusewright

        fusewright.install(fallback=False)
        if case.tolerance:
            job = case.load()
            with fusewright.record_samples() as samples:
                for text in case.tuning_texts:
                    job(text)
            fusewright.install(tolerance=case.tolerance, samples=samples, fallback=False)
    _loaded.append(case.load())
    return [_loaded[0](text) for text in case.texts]


def seconds_a_call(case: Case) -> float:
    start = time.perf_counter()
    for text in case.texts:
        _loaded[0](text)
    return (time.perf_counter() - start) / len(case.texts)
