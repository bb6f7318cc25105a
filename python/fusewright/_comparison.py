"""What `compare` and `convert` need Python for: users' scripts, PyTorch's HDF5 dumps and its .pt files."""

import runpy
from functools import cache
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@cache
def _definitions(script: Path) -> dict[str, Any]:
    return runpy.run_path(str(script), run_name=script.stem)


@cache
def _hdf5(path: Path) -> Any:
    return import_module("h5py").File(path, "r")


def run_metric(script: Path, mine: Array, golden: Array, arguments: dict[str, str]) -> tuple[str, str]:
    cell, reason = _definitions(script)["compare"](mine, golden, SimpleNamespace(**arguments))
    return str(cell), str(reason)


def run_converter(script: Path, stored: Array, target: list[int], groups: int | None) -> Array:
    extra = [] if groups is None else [groups]
    return np.asarray(_definitions(script)["convert"](list(stored.shape), target, stored.ravel(), *extra))


def save_for_torch(path: Path, array: Array) -> None:
    torch = import_module("torch")
    torch.save(torch.from_numpy(array), path)


def list_datasets(path: Path) -> list[tuple[str, int, int, int, list[int]]]:
    """The path of each dataset, with its Type, DeviceType, DataType and Stride."""
    datasets = []

    def note(_: str, node: Any) -> None:
        if hasattr(node, "shape"):
            kind, device, dtype = (
                int(np.ravel(node.attrs.get(key, -1))[0]) for key in ("Type", "DeviceType", "DataType")
            )
            datasets.append((node.name, kind, device, dtype, np.ravel(node.attrs.get("Stride", [])).tolist()))

    _hdf5(path).visititems(note)
    return datasets


def read_dataset(path: Path, name: str) -> Array:
    return np.asarray(_hdf5(path)[name][()])
