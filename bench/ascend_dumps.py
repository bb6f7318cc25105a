"""Writes the dump files of an Ascend device, for tests and for timing `compare`."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

TYPES = {"float32": 1, "float16": 2, "int8": 3, "uint8": 4, "int32": 7, "int64": 8, "bool": 11, "float64": 12}
TYPES |= {"complex64": 16, "complex128": 17}
LAYOUTS = {"NCHW": 0, "NHWC": 1, "ND": 2, "NC1HWC0": 3, "FRACTAL_Z": 4, "HWCN": 16, "FRACTAL_NZ": 29, "NDC1HWC0": 32}
TIME = 1_700_000_000_000_000


@dataclass
class Stored:
    array: NDArray[Any]
    layout: str | int = "ND"
    original: Sequence[int] = ()
    groups: int = 0
    type: int | None = None
    shape: Sequence[int] | None = None


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _message(*fields: tuple[int, int | bytes]) -> bytes:
    return b"".join(
        _varint(number << 3) + _varint(value)
        if isinstance(value, int)
        else _varint(number << 3 | 2) + _varint(len(value)) + value
        for number, value in fields
    )


def _record(tensor: Stored, is_output: bool) -> bytes:
    def sizes(shape: Sequence[int]) -> bytes:
        return _message((1, b"".join(map(_varint, shape))))

    first = 6 if is_output else 5
    return _message(
        (1, TYPES[tensor.array.dtype.name] if tensor.type is None else tensor.type),
        (2, LAYOUTS[tensor.layout] if isinstance(tensor.layout, str) else tensor.layout),
        (3, sizes(tensor.array.shape if tensor.shape is None else tensor.shape)),
        (first, tensor.array.nbytes),
        (first + 1, sizes(tensor.original)),
        (first + 2, tensor.groups),
    )


Tensors = Sequence[Stored | NDArray[Any]]


def write_dump(path: Path, outputs: Tensors, inputs: Tensors = (), *, op_name: str = "", attribute: str = "") -> Path:
    tensors = [
        (is_output, each if isinstance(each, Stored) else Stored(np.asarray(each)))
        for is_output, group in ((False, inputs), (True, outputs))
        for each in group
    ]
    header = _message(
        *((3 if is_output else 4, _record(tensor, is_output)) for is_output, tensor in tensors),
        (6, op_name.encode()),
        (7, _message((2, attribute.encode()))),
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        for _, tensor in tensors:
            file.write(tensor.array.tobytes())
    return path


def dump_name(op: str, time: int = 1, op_type: str = "Op") -> str:
    return f"{op_type}.{op}.1.1.{TIME + time}"
