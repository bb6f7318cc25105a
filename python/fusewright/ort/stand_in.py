"""A package named `onnxruntime`, for a process that does not have the real one."""

import sys
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.metadata import Distribution, DistributionFinder
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any

from .. import ort
from . import errors
from .metadata import TypeHelper
from .session import REAL_MODULE


def add_stand_in(undo: ExitStack) -> None:
    public = {name: getattr(ort, name) for name in ort.__all__}
    modules: Mapping[str, Mapping[str, object]] = {
        "onnxruntime": public,
        "onnxruntime.capi": {},
        "onnxruntime.capi._pybind_state": public,
        errors.MODULE: public,
        REAL_MODULE: public,
        "onnxruntime.transformers": {},
        "onnxruntime.transformers.io_binding_helper": {"TypeHelper": TypeHelper},
    }
    for name, members in modules.items():
        module = sys.modules[name] = module_from_spec(ModuleSpec(name, loader=None, is_package=True))
        undo.callback(sys.modules.pop, name, None)
        vars(module).update(members)
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(sys.modules[parent], child, module)
    sys.meta_path.append(finder := _Finder())
    undo.callback(sys.meta_path.remove, finder)


class _Finder(MetaPathFinder):
    """Libraries ask `importlib.metadata` whether ONNX Runtime is installed before they import it."""

    def find_spec(self, *request: Any) -> None:
        return None

    def find_distributions(self, context: DistributionFinder.Context) -> Iterable[Distribution]:
        return [_Distribution()] if context.name == "onnxruntime" else []


class _Distribution(Distribution):
    def read_text(self, filename: str) -> str | None:
        return f"Name: onnxruntime\nVersion: {ort.__version__}\n" if filename == "METADATA" else None

    def locate_file(self, path: Any) -> Path:
        return Path(__file__).parent / str(path)
