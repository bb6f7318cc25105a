"""OneFlow-XRT's wrapper, for PyTorch's modules."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any

import torch

from .._core import Error
from .entry import backend, compile_traced
from .report import reports
from .settings import Settings
from .tuning import Tuning

_SHARED_WITH_MODULE = ("_parameters", "_buffers", "_non_persistent_buffers_set", "_modules")


class XRTModule(torch.nn.Module):
    """Runs a module on the engines, which have priority in the order given.

    It has the module's own parameters, buffers and attributes, so checkpoints pass between the two. Lower precisions
    freeze the weights, and a call that needs gradients then raises. With a `tolerance`, each of the `samples` is a
    tensor, a tuple of arguments or a dictionary of keywords.
    """

    def __init__(
        self,
        module: torch.nn.Module,
        engine: str | Sequence[str] = "native",
        use_fp16: bool = False,
        use_int8: bool = False,
        int8_calibration: str | PathLike[str] | None = None,
        max_batch_size: int = 1,
        max_workspace_size: int | None = None,
        strict_types: bool = False,
        force_precision_constraints: bool = True,
        force_compile: bool = False,
        cluster_minimum_nodes: int = 1,
        cluster_maximum_nodes: int | None = None,
        cluster_ignore_pipeline: bool = True,
        cluster_strict_sbp_policy: bool = True,
        cluster_max_iteration: int = 100,
        dump_subgraph_dir: str | PathLike[str] | None = None,
        verbose: bool = False,
        *,
        freeze: bool = False,
        tolerance: float | None = None,
        samples: Iterable[Any] | None = None,
    ) -> None:
        super().__init__()
        if not force_precision_constraints:
            raise Error("force_precision_constraints cannot be lifted: only matmuls and convolutions are ever lowered")
        if not cluster_strict_sbp_policy:
            raise Error("cluster_strict_sbp_policy cannot be lifted: PyTorch's graphs have no SBP")
        if int8_calibration is not None and not use_int8:
            raise Error("int8_calibration needs use_int8")
        if (tolerance is None) != (samples is None) or (tolerance is not None and (use_fp16 or use_int8)):
            raise Error("a tolerance goes with samples, and in place of use_fp16 and use_int8")

        engines = [name.lower() for name in ([engine] if isinstance(engine, str) else engine)]
        options = {
            "engines": engines,
            "engine_options": _tensorrt_options(engines, max_batch_size, max_workspace_size),
            "precision": "int8" if use_int8 else "fp16" if use_fp16 else None,
            "calibration": int8_calibration,
            "cache": not force_compile,
            "cluster_minimum_nodes": cluster_minimum_nodes,
            "cluster_maximum_nodes": cluster_maximum_nodes,
            "cluster_ignore_pipeline": cluster_ignore_pipeline,
            "cluster_max_iteration": cluster_max_iteration,
            "dump_dir": dump_subgraph_dir,
            "freeze": freeze or use_fp16 or use_int8 or tolerance is not None,
            "strict": tolerance is not None,
        }
        given = {name: value for name, value in options.items() if value is not None}
        self._wrap(module, given, verbose, tolerance, None if samples is None else list(samples))

    def _wrap(
        self,
        module: torch.nn.Module,
        options: dict[str, Any],
        verbose: bool,
        tolerance: float | None,
        samples: list[Any] | None,
    ) -> None:
        tuning = None if tolerance is None else Tuning(tolerance)
        if tuning is None:
            compiled = torch.compile(module, backend=backend, options=options)
        else:
            # A budget is for the module's outputs, so one cluster must compute them all.
            tuned = partial(compile_traced, settings=replace(Settings.from_options(options), tuning=tuning))
            compiled = torch.compile(module, backend=tuned, fullgraph=True, dynamic=True)
        self.__dict__.update(
            {name: getattr(module, name) for name in _SHARED_WITH_MODULE},
            _wrapped=module,
            _compiled=compiled,
            _verbose=verbose,
            _recipe=(module, options, verbose, tolerance, samples),
        )
        del self.training
        if tuning:
            with tuning.recording(), torch.no_grad():
                for sample in samples or ():
                    self(**sample) if isinstance(sample, Mapping) else self(*_as_tuple(sample))

    def forward(self, *arguments: Any, **keywords: Any) -> Any:
        if not self._verbose:
            return self._compiled(*arguments, **keywords)
        with reports() as graphs:
            outputs = self._compiled(*arguments, **keywords)
        for graph in graphs:
            print(graph)
        return outputs

    def train(self, mode: bool = True) -> "XRTModule":
        self._wrapped.train(mode)
        return self

    def state_dict(self, *arguments: Any, **keywords: Any) -> Any:
        return self._wrapped.state_dict(*arguments, **keywords)

    def _load_from_state_dict(self, *arguments: Any) -> None:
        self._wrapped._load_from_state_dict(*arguments)

    def _apply(self, *arguments: Any, **keywords: Any) -> "XRTModule":
        self._wrapped._apply(*arguments, **keywords)
        return self

    def __getattr__(self, name: str) -> Any:
        return getattr(self._wrapped, name) if "_wrapped" in vars(self) else super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if "_wrapped" in vars(self) and name not in vars(self):
            setattr(self._wrapped, name, value)
        else:
            super().__setattr__(name, value)

    def __getstate__(self) -> tuple[Any, ...]:
        """A copy compiles for itself."""
        return tuple(self._recipe)

    def __setstate__(self, recipe: tuple[Any, ...]) -> None:
        super().__init__()
        self._wrap(*recipe)


def _as_tuple(sample: Any) -> tuple[Any, ...]:
    return tuple(sample) if isinstance(sample, tuple | list) else (sample,)


def _tensorrt_options(engines: list[str], max_batch_size: int, max_workspace_size: int | None) -> dict[str, Any] | None:
    options = {"max_batch_size": max_batch_size} if max_batch_size != 1 else {}
    if max_workspace_size is not None and max_workspace_size > 0:
        options["max_workspace_size"] = max_workspace_size
    if options and "tensorrt" not in engines:
        raise Error(f"{' and '.join(options)}: only TensorRT has such a limit, and it is not among the engines")
    return {"tensorrt": options} if options else None
