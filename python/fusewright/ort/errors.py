"""ONNX Runtime's exceptions.

Which one it raises for a bad model or input depends on where it notices the fault. Ours is of every kind that it might
be, so that any handler written for ONNX Runtime catches it.
"""

import sys
from functools import cache
from types import ModuleType

from .._core import Error

MODULE = "onnxruntime.capi.onnxruntime_pybind11_state"
"""Where ONNX Runtime defines them."""


class Fail(Error): ...


class InvalidArgument(Error): ...


class NoSuchFile(Error): ...


class NoModel(Error): ...


class EngineError(Error): ...


class RuntimeException(Error): ...


class InvalidProtobuf(Error): ...


class ModelLoaded(Error): ...


class NotImplemented(Error): ...


class InvalidGraph(Error): ...


class EPFail(Error): ...


Kinds = tuple[type, ...]

MISSING_FILE: Kinds = (NoSuchFile,)
BAD_MODEL: Kinds = (InvalidGraph, InvalidProtobuf, NotImplemented, InvalidArgument, Fail)
BAD_CALL: Kinds = (InvalidArgument, Fail, RuntimeException)
MISSING_INPUT: Kinds = (*BAD_CALL, ValueError)
TERMINATED: Kinds = (Fail,)


def error_of(kinds: Kinds, message: str) -> Exception:
    """An exception of all these kinds and, if the real ONNX Runtime is loaded, of its classes of the same names."""
    return _combine(kinds, sys.modules.get(MODULE))(message)


@cache
def _combine(kinds: Kinds, real: ModuleType | None) -> type[Exception]:
    bases = dict.fromkeys([*kinds, *(getattr(real, kind.__name__, kind) for kind in kinds)])
    members = {"__module__": __name__, "__reduce__": lambda error: (error_of, (kinds, str(error)))}
    return type(kinds[0].__name__, tuple(bases), members)
