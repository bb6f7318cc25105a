"""The benchmark zoo: ONNX models and real inputs, prepared on first use and kept outside the repository.

DIR/<model>/model.onnx
DIR/<model>/<case>-b<batch>/<input name>.npy
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .catalog import IMAGENET, MODEL_SETS, MODELS_BY_CASE, Model, PixelStatistics
from .layout import BATCHES, MODEL_FILE, Feed, inputs_folder

__all__ = ["BATCHES", "Case", "Feed", "add_case_arguments", "case_names", "cases_from_arguments", "prepare"]


class UnknownCaseError(ValueError):
    pass


@dataclass(frozen=True)
class Case:
    """One model at one input shape. `trained` is false for seeded weights; `decoding` marks a cached one-token step."""

    name: str
    model_path: Path
    trained: bool
    decoding: bool
    source: str = ""
    pixel_statistics: PixelStatistics = IMAGENET
    variant: str = ""
    """Which quantised form `model_path` is, which then lies one folder further down."""

    @property
    def title(self) -> str:
        return f"{self.name} {self.variant}".strip()

    def inputs_dir(self, batch: int) -> Path:
        """The folder with one `<input name>.npy` per graph input."""
        if batch not in BATCHES:
            raise ValueError(f"the zoo has inputs for batches {BATCHES}, not {batch}")
        return inputs_folder(self.model_path.parents[bool(self.variant)], self.name, batch)

    def feed(self, batch: int) -> Feed:
        return {file.stem: np.load(file) for file in sorted(self.inputs_dir(batch).glob("*.npy"))}

    def samples(self) -> list[Feed]:
        """What tuning and calibration may see: the items of the largest batch but the first, which is measured."""
        feed = self.feed(max(BATCHES))
        return [{name: array[item : item + 1] for name, array in feed.items()} for item in range(1, max(BATCHES))]


def default_directory() -> Path:
    return Path(os.environ.get("FUSEWRIGHT_ZOO_DIR") or "~/.cache/fusewright-zoo").expanduser()


def case_names(model_set: str = "zoo") -> list[str]:
    if model_set not in MODEL_SETS:
        raise ValueError(f"unknown set {model_set!r}; choose from {', '.join(MODEL_SETS)}")
    return [case for model in MODEL_SETS[model_set] for case in model.cases]


def prepare(names: Sequence[str] | None = None, model_set: str = "zoo", directory: Path | None = None) -> list[Case]:
    """Returns the named cases (from any set), or all of `model_set` if none is named, exporting what is missing."""
    names = names or case_names(model_set)
    if unknown := [name for name in names if name not in MODELS_BY_CASE]:
        raise UnknownCaseError(f"unknown case {', '.join(unknown)}; choose from {', '.join(MODELS_BY_CASE)}")

    cases = []
    for name in names:
        model = MODELS_BY_CASE[name]
        folder = (directory or default_directory()) / model.name
        if not folder.exists():
            _write_atomically(model, folder)
        decoding = name in model.decoding_cases
        cases.append(Case(name, folder / MODEL_FILE, model.trained, decoding, model.source, model.pixel_statistics))
    return cases


def add_case_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME", help="cases from any set (default: the whole set)")
    parser.add_argument("--set", choices=MODEL_SETS, default="zoo", dest="model_set", help="default: %(default)s")
    parser.add_argument("--dir", type=Path, default=default_directory(), help="default: %(default)s")


def cases_from_arguments(parser: argparse.ArgumentParser, args: argparse.Namespace) -> list[Case]:
    """Prepares the cases that were chosen with `add_case_arguments`."""
    try:
        return prepare(args.names, args.model_set, args.dir)
    except UnknownCaseError as error:
        parser.error(str(error))


def _write_atomically(model: Model, folder: Path) -> None:
    """The folder appears by one rename, so its existence means that it is complete."""
    print(f"preparing {model.name} in {folder}", file=sys.stderr)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".partial-") as scratch:
        staged = Path(scratch) / model.name
        staged.mkdir()
        model.write(staged)
        try:
            staged.rename(folder)
        except OSError:
            if not folder.exists():  # Otherwise another process finished first, and its copy serves.
                raise
