"""Where the files of one model lie inside its folder."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

MODEL_FILE = "model.onnx"
BATCHES = (1, 8)

Feed = dict[str, NDArray[Any]]
"""Arrays by graph input name, in the graph's order. Axis 0 is the batch."""


def inputs_folder(model_folder: Path, case: str, batch: int) -> Path:
    return model_folder / f"{case}-b{batch}"


def first_items(feed: Feed, batch: int) -> Feed:
    return {name: np.ascontiguousarray(array[:batch]) for name, array in feed.items()}


def write_inputs(model_folder: Path, case: str, feed: Feed) -> None:
    """Writes every batch size from a feed of the largest."""
    for batch in BATCHES:
        folder = inputs_folder(model_folder, case, batch)
        folder.mkdir()
        for name, array in first_items(feed, batch).items():
            np.save(folder / f"{name}.npy", array)
