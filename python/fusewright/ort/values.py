"""`OrtValue`, and the other things that ONNX Runtime takes in place of an array."""

from collections.abc import Sequence
from importlib import import_module
from math import prod
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._core import TensorInfo
from .metadata import onnx_number, to_dtype, type_string

Array = NDArray[Any]


def require_cpu(device_type: str) -> None:
    if device_type != "cpu":
        raise ValueError(f"unknown device '{device_type}': only 'cpu' is supported")


class OrtValue:
    """A NumPy array, whose elements it shares; or, as an output, also a list of them or None."""

    def __init__(self, value: Any) -> None:
        self._value = value

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        require_cpu(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, onnx_element_type: int) -> "OrtValue":
        return cls.ortvalue_from_numpy(data.view(to_dtype(onnx_element_type)))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: DTypeLike | int,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> "OrtValue":
        return cls.ortvalue_from_numpy(np.zeros(shape, to_dtype(element_type)), device_type)

    @classmethod
    def from_dlpack(cls, data: Any) -> "OrtValue":
        return cls.ortvalue_from_numpy(np.from_dlpack(data))

    def numpy(self) -> Any:
        return self._value

    def update_inplace(self, data: Any) -> None:
        np.copyto(self._value, np.asarray(data).reshape(self._value.shape), casting="equiv")

    def data_ptr(self) -> int:
        return int(self._value.ctypes.data)

    def shape(self) -> list[int]:
        return list(self._value.shape)

    def data_type(self) -> str:
        return type_string(self._value.dtype.name)

    def element_type(self) -> int:
        return onnx_number(self._value.dtype)

    def tensor_size_in_bytes(self) -> int:
        return int(self._value.nbytes)

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._value, list)

    def is_sparse_tensor(self) -> bool:
        return False

    def _get_c_value(self) -> Any:
        """What a session of the real ONNX Runtime asks of a value."""
        return import_module("onnxruntime").OrtValue.ortvalue_from_numpy(self._value)._get_c_value()

    _ortvalue = property(_get_c_value)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self._value, dtype) if copy else np.asarray(self._value, dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self._value.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._value.__dlpack_device__()


def array_at(address: int, element_type: DTypeLike | int, shape: Sequence[int], owner: object = None) -> Array:
    """A view of the caller's memory, which keeps `owner` alive."""
    dtype = to_dtype(element_type)
    size = prod(shape) * dtype.itemsize
    if size == 0:
        return np.empty(shape, dtype)
    if not address:
        raise ValueError("the buffer's address is null")
    interface = {"version": 3, "data": (address, False), "shape": (size,), "typestr": "|u1"}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner)).view(dtype).reshape(shape)


def unwrap(value: Any) -> Any:
    """What an `OrtValue` holds, be it ours or ONNX Runtime's; anything else as it is."""
    if isinstance(value, OrtValue):
        return value.numpy()
    if not hasattr(value, "device_name"):
        return value
    require_cpu(value.device_name())
    return array_at(value.data_ptr(), value.element_type(), value.shape(), owner=value)


def to_input(value: Any, info: TensorInfo) -> Any:
    """Lists and plain numbers take the input's type; arrays must have it."""
    if info.is_sequence and isinstance(value, list | tuple):
        return [_to_tensor(item, info) for item in value]
    return _to_tensor(value, info)


def _to_tensor(value: Any, info: TensorInfo) -> Any:
    if isinstance(value, list | tuple | int | float):
        return np.array(value, to_dtype(str(info.dtype)))
    return unwrap(value)
