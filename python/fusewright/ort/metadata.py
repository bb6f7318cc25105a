"""What a model declares, in ONNX Runtime's terms."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from .._core import Metadata, TensorInfo, onnx_type_numbers

_ONNX_NUMBERS = onnx_type_numbers()
_NUMPY_NAMES = {number: name for name, number in _ONNX_NUMBERS.items()}
_ONNX_SPELLINGS = {
    "float32": "float",
    "float64": "double",
    "float4_e2m1fn": "float4e2m1",
    "float6_e2m3fn": "float6e2m3",
    "float6_e3m2fn": "float6e3m2",
    "float8_e8m0fnu": "float8e8m0",
}


def type_string(dtype: str) -> str:
    """Such as "tensor(float)", given NumPy's name."""
    return f"tensor({_ONNX_SPELLINGS.get(dtype, dtype.replace('_', ''))})"


def onnx_number(dtype: np.dtype) -> int:
    return _ONNX_NUMBERS[dtype.name]


def to_dtype(element_type: DTypeLike | int) -> np.dtype:
    """From NumPy's type or name, or ONNX's number."""
    if isinstance(element_type, int):
        if element_type not in _NUMPY_NAMES:
            raise ValueError(f"ONNX's element type {element_type} is not supported")
        element_type = _NUMPY_NAMES[element_type]
    if isinstance(element_type, str) and element_type in _ONNX_NUMBERS and element_type not in np.sctypeDict:
        import ml_dtypes  # noqa: F401 - It teaches NumPy the name.
    return np.dtype(element_type)


@dataclass(frozen=True)
class NodeArg:
    """An input or output. An axis is a size, a name or None."""

    name: str
    type: str
    _shape: tuple[int | str | None, ...]

    @staticmethod
    def of(info: TensorInfo, fixed_axes: Mapping[str, int]) -> "NodeArg":
        kind = type_string(info.dtype or "undefined")
        kind = f"seq({kind})" if info.is_sequence else kind
        kind = f"optional({kind})" if info.is_optional else kind
        axes = () if info.is_sequence else info.shape or ()
        return NodeArg(info.name, kind, tuple(fixed_axes.get(a, a) if isinstance(a, str) else a for a in axes))

    @property
    def shape(self) -> list[int | str | None]:
        """A new list each time, since callers fill in the free axes."""
        return list(self._shape)

    def __repr__(self) -> str:
        return f"NodeArg(name='{self.name}', type='{self.type}', shape={self.shape})"


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]

    @staticmethod
    def of(own: Metadata) -> "ModelMetadata":
        return ModelMetadata(
            own.producer, own.graph_name, own.domain, own.description, own.graph_description, own.version, own.custom
        )


class TypeHelper:
    """The conversions of `onnxruntime.transformers.io_binding_helper` that Optimum uses."""

    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> type:
        for name in _ONNX_NUMBERS:
            if type_string(name) == ort_type:
                return to_dtype(name).type
        raise ValueError(f"{ort_type} is not supported")

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> object:
        import torch

        return getattr(torch, np.dtype(TypeHelper.ort_type_to_numpy_type(ort_type)).name)
