"""Puts Fusewright behind `import onnxruntime`, for libraries that make their own sessions."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from importlib import import_module
from types import ModuleType
from typing import Any

from .._core import Plan
from . import settings
from .binding import IOBinding
from .options import readable_subclass
from .process import set_seed
from .session import REAL_MODULE, InferenceSession

_PlanOrPath = Plan | str | os.PathLike[str]

_undo = ExitStack()


def install(
    *,
    plan: _PlanOrPath | Iterable[_PlanOrPath] | None = None,
    tolerance: float | None = None,
    samples: Any = None,
    metric: Callable[..., Any] | None = None,
    fallback: bool = True,
    **options: Any,
) -> None:
    """Makes every `onnxruntime.InferenceSession` that this process creates from now on a Fusewright one.

    It works whether or not ONNX Runtime is installed, or has been imported. Calling it again replaces the settings.

    A model takes the plan, of one or several, that was made for it. Otherwise it is tuned to `tolerance` on those of
    the `samples` that have its inputs' names; `record_samples` collects them. With `fallback`, a model that Fusewright
    refuses goes to the real ONNX Runtime, with a warning. Other options are those of `compile`.
    """
    if unknown := options.keys() - settings.COMPILE_OPTIONS:
        raise TypeError(f"install() got an unexpected keyword argument '{unknown.pop()}'")
    budgets = settings.plan_budgets(plan) + settings.tuning_budgets(tolerance, samples, metric)
    seeded = {name: value for name, value in settings.current.options.items() if name == "seed"}
    uninstall()
    settings.current = settings.Settings(seeded | options, budgets)
    try:
        real = import_module("onnxruntime")
    except ImportError:
        from .stand_in import add_stand_in  # It imports `importlib.metadata`, which is slow.

        add_stand_in(_undo)
        return
    settings.current.fallback = real.InferenceSession if fallback else None
    _patch(real)


def uninstall() -> None:
    """Undoes `install`. Sessions that exist go on as they are."""
    _undo.close()
    settings.current = settings.Settings()


def real_session(*arguments: Any, **options: Any) -> Any:
    """Makes a session of the real ONNX Runtime, whether or not `install` has been called."""
    module = import_module(REAL_MODULE)
    real = getattr(module, "_replaced_session", module.InferenceSession)
    if real is InferenceSession:
        raise ModuleNotFoundError("the real ONNX Runtime is not installed", name="onnxruntime")
    return real(*arguments, **options)


def _patch(real: ModuleType) -> None:
    """The rest of the package stays: its tools go on working, and we understand its options and values."""
    real_set_seed = real.set_seed

    def seed_both(seed: int) -> None:
        real_set_seed(seed)
        set_seed(seed)

    ours = {
        "InferenceSession": InferenceSession,
        "IOBinding": IOBinding,
        "SessionOptions": readable_subclass(real.SessionOptions),
        "set_seed": seed_both,
    }
    originals = {name: getattr(real, name) for name in ours}
    inner = vars(import_module(REAL_MODULE))
    inner["_replaced_session"] = real.InferenceSession
    _rebind(inner, {"InferenceSession": real.InferenceSession}, ours)
    # Beside the package itself, this reaches every module that has already said `from onnxruntime import ...`.
    for name, module in list(sys.modules.items()):
        if issubclass(type(module), ModuleType) and not name.startswith("onnxruntime."):
            _rebind(object.__getattribute__(module, "__dict__"), originals, ours)  # `vars` would load a lazy module.


def _rebind(namespace: dict[str, Any], originals: Mapping[str, object], ours: Mapping[str, object]) -> None:
    for name, original in originals.items():
        if namespace.get(name) is original:
            namespace[name] = ours[name]
            _undo.callback(namespace.__setitem__, name, original)
