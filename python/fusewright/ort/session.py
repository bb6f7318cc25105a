"""`InferenceSession`."""

import os
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .._core import Error, Model, Plan, Unsupported
from . import errors, settings
from .binding import IOBinding
from .errors import error_of
from .metadata import ModelMetadata, NodeArg
from .options import RunOptions, SessionOptions, fixed_axes, picklable, replaces_weights
from .process import CPU_PROVIDER
from .values import OrtValue, to_input

Providers = Sequence[str | tuple[str, Mapping[Any, Any]]] | None
Names = Sequence[str] | None

REAL_MODULE = "onnxruntime.capi.onnxruntime_inference_collection"
"""Where ONNX Runtime defines its session."""

_CPU_LIKE_PROVIDERS = {CPU_PROVIDER, "AzureExecutionProvider"}  # The second runs no node of an ordinary model.


class InferenceSession:
    """ONNX Runtime's session, run by Fusewright. It also takes `plan`, `tolerance`, `samples` and the other options of
    `fusewright.compile`. Any number of threads may use it at once, and it can be pickled."""

    fusewright_model: Model
    """Absent if `install` has left this session to ONNX Runtime."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        source = os.fspath(path_or_bytes)
        # Libraries such as Optimum read these private attributes of ONNX Runtime's.
        self._model_path = source if isinstance(source, str) else None
        self._model_bytes = source if isinstance(source, bytes) else None
        self._sess_options = sess_options or SessionOptions()
        own = {name: value for name, value in kwargs.items() if name in settings.COMPILE_OPTIONS and value is not None}
        # What only we understand is never dropped in silence by a fallback.
        fallback = None if own or isinstance(sess_options, SessionOptions) else settings.current.fallback
        self._fallback = (fallback, (source, sess_options, providers, provider_options), kwargs) if fallback else None

        reason = _beyond_us(self._sess_options, providers)
        if reason and not fallback:
            warnings.warn(f"Fusewright ignores {reason}", stacklevel=2)
        if not (reason and fallback):
            try:
                self._adopt(self._compile(source, own))
                return
            except Error as error:
                if not fallback:
                    missing = isinstance(source, str) and not Path(source).exists()
                    raise error_of(errors.MISSING_FILE if missing else errors.BAD_MODEL, str(error)) from None
                reason = str(error)
        self._leave_to_real_runtime(str(reason))

    def _leave_to_real_runtime(self, reason: str) -> None:
        assert self._fallback is not None
        real, arguments, options = self._fallback
        kind: type = type(self)
        self.__class__ = _on_real_runtime(kind, real)
        real.__init__(self, *arguments, **options)  # type: ignore[misc]
        vars(self).pop("fusewright_model", None)
        warnings.warn(f"Fusewright leaves this session to ONNX Runtime, because of {reason}", stacklevel=3)

    def _compile(self, source: str | bytes, own: settings.Options) -> Model:
        if replaces_weights(self._sess_options):
            raise Unsupported("initializers in the session's options: they are not supported")
        threads = self._sess_options.intra_op_num_threads
        return settings.current.compile(source, {"threads": threads} | own if threads > 0 else own)

    def _adopt(self, model: Model) -> None:
        self.fusewright_model = model
        self._input_infos = {info.name: info for info in (*model.inputs, *model.optional_inputs)}
        self._output_places = {info.name: place for place, info in enumerate(model.outputs)}
        axes = fixed_axes(self._sess_options)
        self._inputs_meta, self._outputs_meta, self._overridable_initializers = (
            [NodeArg.of(info, axes) for info in infos] for infos in (model.inputs, model.outputs, model.optional_inputs)
        )

    def __getstate__(self) -> dict[str, Any]:
        left_behind = dict.fromkeys(["_model_bytes", "_input_infos", "_fallback"])
        return vars(self) | left_behind | {"_sess_options": picklable(self._sess_options)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._sess_options = state["_sess_options"]
        self._adopt(state["fusewright_model"])
        vars(self).update(state, _input_infos=self._input_infos)

    def run(
        self, output_names: Names, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        """Returns the named outputs, or all if there are no names. They belong to the caller."""
        for value in input_feed.values():
            if type(value) is not np.ndarray:
                input_feed = self._converted(input_feed)
                break
        try:
            if run_options is None:
                outputs = self.fusewright_model.run(input_feed)
            else:
                outputs = self.fusewright_model.run(input_feed, poll=_poll_of(run_options))
        except _Terminated:
            raise error_of(errors.TERMINATED, "the run was stopped by its options' terminate flag") from None
        except Error as error:
            return self._recover(error, output_names, input_feed, run_options)
        if settings.recordings:
            settings.record(dict(input_feed))
        if not output_names:
            return outputs
        try:
            picked = [outputs[self._output_places[name]] for name in output_names]
        except KeyError as name:
            message = f"unknown output {name}: the model gives {', '.join(map(repr, self._output_places))}"
            raise error_of(errors.BAD_CALL, message) from None
        return picked if len(set(output_names)) == len(picked) else [deepcopy(output) for output in picked]

    _run = run  # What the other ways of running use, whatever a subclass makes of `run`.

    def _recover(
        self, error: Error, names: Names, feed: Mapping[str, Any], run_options: RunOptions | None
    ) -> list[Any]:
        """Makes a failed call as ONNX Runtime would have taken it, or else raises what that would."""
        infos = self._input_infos
        scalars = {
            name: value.reshape(())
            for name, value in feed.items()
            if name in infos and infos[name].shape == () and np.size(value) == 1 and getattr(value, "ndim", 0) > 0
        }
        if scalars:
            return self._run(names, {**feed, **scalars}, run_options)
        # Some forms of an op show only when it is lowered, which for free axes or a branch is during a run.
        if self._fallback and isinstance(error, Unsupported):
            real = self._fallback[0]
            self._leave_to_real_runtime(str(error))
            return list(real.run(self, names, feed, run_options))  # type: ignore[attr-defined]
        missing = any(not info.is_optional and info.name not in feed for info in self.fusewright_model.inputs)
        raise error_of(errors.MISSING_INPUT if missing else errors.BAD_CALL, str(error)) from None

    def _converted(self, feed: Mapping[str, Any]) -> dict[str, Any]:
        """As in ONNX Runtime, None stands for an input that is not given."""
        infos = self._input_infos
        return {
            name: to_input(value, infos[name]) if name in infos else value
            for name, value in feed.items()
            if value is not None
        }

    def run_with_ort_values(
        self, output_names: Names, input_dict_ort_values: Mapping[str, OrtValue], run_options: RunOptions | None = None
    ) -> list[OrtValue]:
        return [OrtValue(output) for output in self._run(output_names, input_dict_ort_values, run_options)]

    def run_async(
        self,
        output_names: Names,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Calls `callback(outputs, user_data, error)` on another thread. The error is empty if there was none."""
        feed = dict(input_feed)

        def run_and_report() -> None:
            try:
                outputs, failure = self._run(output_names, feed, run_options), ""
            except Exception as error:
                outputs, failure = [], str(error)
            try:
                callback(outputs, user_data, failure)
            except Exception:
                sys.excepthook(*sys.exc_info())

        _background(os.getpid()).submit(run_and_report)

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        iobinding._run(self, run_options)

    def get_inputs(self) -> list[NodeArg]:
        """Those that every run must give."""
        return self._inputs_meta

    def get_outputs(self) -> list[NodeArg]:
        return self._outputs_meta

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default in the file."""
        return self._overridable_initializers

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata.of(self.fusewright_model.metadata)

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return [CPU_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU_PROVIDER: {}}

    def set_providers(
        self, providers: Providers = None, provider_options: Sequence[Mapping[Any, Any]] | None = None
    ) -> None:
        if provider := _other_provider(providers):
            warnings.warn(f"Fusewright ignores the provider {provider}", stacklevel=2)

    def disable_fallback(self) -> None:
        """There is one provider, and so nothing to fall back from."""

    enable_fallback = disable_fallback

    def end_profiling(self) -> str:
        """No profile is written; `fusewright_model.explain()` gives one."""
        return ""

    @cached_property
    def plan(self) -> Plan:
        """The precisions that it was tuned to, or was given."""
        return self.fusewright_model.plan


class _Terminated(Exception):
    pass


def _poll_of(options: RunOptions) -> Callable[[], None]:
    def poll() -> None:
        if options.terminate:
            raise _Terminated

    poll()
    return poll


def _other_provider(providers: Providers) -> str | None:
    """The provider of another device that the real ONNX Runtime, if it is loaded, would choose."""
    available: list[str] = getattr(sys.modules.get("onnxruntime"), "get_available_providers", list)()
    for provider in providers or []:
        name = provider if isinstance(provider, str) else provider[0]
        if name == CPU_PROVIDER:
            break
        if name in available and name not in _CPU_LIKE_PROVIDERS:
            return name
    return None


def _beyond_us(options: SessionOptions, providers: Providers) -> str | None:
    """A request that changes no result, and that only ONNX Runtime can meet."""
    if provider := _other_provider(providers):
        return f"the provider {provider}"
    asked = (name for name in ("optimized_model_filepath", "enable_profiling") if getattr(options, name))
    return next((f"the option {name}" for name in asked), None)


@cache
def _on_real_runtime(kind: type, real: type) -> type:
    """A subclass of `kind` in which ONNX Runtime's methods replace ours, but not those of the user's subclass."""
    bases = (real, kind) if kind is InferenceSession else (kind, _on_real_runtime(InferenceSession, real))
    return type(kind.__name__, bases, {"__module__": real.__module__})


@cache
def _background(process: int) -> ThreadPoolExecutor:
    """One for each process, since a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(len(os.sched_getaffinity(process)), thread_name_prefix="fusewright")
