"""The engines that have only a Python interface. Each is imported when a model first uses it."""

from functools import partial
from importlib import import_module

from .._core import register_engine
from .interface import Engine, EngineSettings

_BUILT_IN = {
    # The name, which is also the module's: its class, and whether it is experimental.
    "onnxruntime": ("OnnxRuntime", False),
    "tensorrt": ("TensorRT", True),
}


def _make(module: str, kind: str, settings: EngineSettings) -> Engine:
    engine: Engine = getattr(import_module(f"{__name__}.{module}"), kind)(settings)
    return engine


for _name, (_kind, _experimental) in _BUILT_IN.items():
    register_engine(_name, partial(_make, _name, _kind), experimental=_experimental)
