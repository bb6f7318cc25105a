"""Builds an engine for each cluster and range of sizes, and runs it."""

import re
from collections.abc import Collection, Sequence
from threading import Lock
from typing import Any

from ..._core import Cluster, Error, Node
from ..interface import Declined, DeviceBuffer, Engine, EngineSettings
from . import builder, profiles, support
from .flag import Flag
from .profiles import Profile, Range

_OPTIONS = ("library", "max_batch_size", "max_workspace_size", "profile")
_ALIGNMENT = 256
_MOST_ENGINES = 16


class TensorRT(Engine):
    device = "cuda"
    precisions = ("fp16", "bf16", "int8-static")

    def __init__(self, settings: EngineSettings) -> None:
        super().__init__(settings)
        options = settings.options
        if unknown := [name for name in options if name not in _OPTIONS]:
            raise Error(f"engine 'tensorrt' has no option '{unknown[0]}': choose from {', '.join(_OPTIONS)}")
        self.max_batch_size = self._count("max_batch_size")
        self.max_workspace_size = self._count("max_workspace_size")
        self.profile = _parse_profile(options.get("profile", ""))
        # Only TensorRT for RTX builds without a GPU.
        installed = [builder.RTX] if settings.architecture else ["tensorrt", builder.RTX]
        self.library = builder.load([options["library"]] if "library" in options else installed)
        self.target = f"{self.library.module.__name__} {self.library.module.__version__}"

    def refusal(self, node: Node) -> str | None:
        return support.refusal(node)

    def compile(self, cluster: Cluster) -> "_Compiled":
        return _Compiled(self, cluster)

    def _count(self, name: str) -> int | None:
        text = self.settings.options.get(name)
        if text is not None and not re.fullmatch(r"[1-9][0-9]{0,17}", text):
            raise Error(f"TensorRT's {name} must be a positive integer, not '{text}'")
        return None if text is None else int(text)


def _onnx_of(cluster: Cluster) -> bytes:
    from .typed_onnx import typed_onnx  # It needs onnx, which `builder.load` looks for first.

    return typed_onnx(cluster.onnx, cluster.precisions, cluster.ranges)


def _parse_profile(text: str) -> Profile:
    profile = {}
    for entry in filter(None, text.split(",")):
        found = re.fullmatch(r"\s*(.+)=([0-9]{1,9}):([0-9]{1,9})\s*", entry)
        if not found or not 0 < int(found[2]) <= int(found[3]):
            raise Error(f"TensorRT's profile must be like 'batch=1:8,sequence=16:512', not '{text}'")
        profile[found[1]] = Range(int(found[2]), int(found[3]), int(found[3]))
    return profile


class _Loaded:
    """An engine on the GPU. Each stream has a context, whose scratch memory its work uses in turn."""

    def __init__(self, library: builder.Library, serialised: bytes, names: Collection[str]) -> None:
        self._library = library
        self._runtime = library.module.Runtime(library.logger)
        self._engine = self._runtime.deserialize_cuda_engine(serialised)
        if self._engine is None:
            raise library.failure("load its engine")
        # An output that the cluster lacks is the flag of indices out of range.
        self._flags = {
            name: Flag()
            for name in map(self._engine.get_tensor_name, range(self._engine.num_io_tensors))
            if name not in names
        }
        self._contexts: dict[int, Any] = {}

    def enqueue(self, inputs: dict[str, DeviceBuffer], outputs: dict[str, DeviceBuffer], stream: int) -> None:
        if self._contexts.get(stream) is None:
            self._contexts[stream] = self._engine.create_execution_context()
        context = self._contexts[stream]
        if context is None or not all(context.set_input_shape(name, x.shape) for name, x in inputs.items()):
            raise self._library.failure("prepare a run")
        for name, y in outputs.items():
            if (shape := tuple(context.get_tensor_shape(name))) != y.shape:
                raise Declined(f"TensorRT would give '{name}' the shape {list(shape)}, not {list(y.shape)}")
        for name, buffer in (inputs | outputs).items():
            if buffer.address % _ALIGNMENT:
                raise Declined(f"TensorRT needs '{name}' aligned to {_ALIGNMENT} bytes")
            context.set_tensor_address(name, buffer.address)
        for name, flag in self._flags.items():
            context.set_tensor_address(name, flag.address)
        if not context.execute_async_v3(stream):
            raise self._library.failure("run")
        if any(flag.is_set_after(stream) for flag in self._flags.values()):
            raise Declined("an index is out of range")


class _Compiled:
    def __init__(self, engine: TensorRT, cluster: Cluster) -> None:
        self._engine = engine
        self._cluster = cluster
        self._inputs = cluster.inputs
        self._input_names = [value.name for value in cluster.inputs]
        self._output_names = [value.name for value in cluster.outputs]
        self._lock = Lock()
        self._loaded: list[tuple[Profile, _Loaded]] = []
        self._unloaded = b""

        batches = {symbol for value in self._inputs for symbol in value.symbols[:1] if symbol}
        most = engine.max_batch_size
        self._ranges = {symbol: Range(1, most, most) for symbol in batches if most} | engine.profile
        self._add(profiles.exactly(self._inputs, [value.shape for value in self._inputs]))

    def __call__(self, inputs: Sequence[DeviceBuffer], outputs: Sequence[DeviceBuffer], stream: int) -> None:
        if self._unloaded:
            raise Error("a model that is compiled for a GPU that is not there cannot run")
        sizes = profiles.exactly(self._inputs, [buffer.shape for buffer in inputs])
        with self._lock:
            if not any(profiles.covers(profile, sizes) for profile, _ in self._loaded):
                self._add(sizes)
            loaded = next(loaded for profile, loaded in self._loaded if profiles.covers(profile, sizes))
            loaded.enqueue(
                dict(zip(self._input_names, inputs, strict=True)),
                dict(zip(self._output_names, outputs, strict=True)),
                stream,
            )

    def files(self) -> dict[str, bytes]:
        files = {"typed.onnx": _onnx_of(self._cluster)}
        return files | {"tensorrt.engine": self._unloaded} if self._unloaded else files

    def _add(self, sizes: Profile) -> None:
        """A wide range may hold sizes that the model cannot take; then the engine serves these sizes alone."""
        if len(self._loaded) == _MOST_ENGINES:
            raise Declined(f"TensorRT has built {_MOST_ENGINES} engines for other sizes: set its option 'profile'")
        wide = profiles.widened(sizes, self._ranges)
        try:
            self._add_for(wide)
            self._ranges = wide
        except Declined:
            if wide == sizes:
                raise
            self._add_for(sizes)

    def _add_for(self, profile: Profile) -> None:
        engine = self._engine
        key = repr(sorted(profile.items()))
        serialised = self._cluster.cached(key)
        if serialised is None:
            serialised = engine.library.build(
                _onnx_of(self._cluster),
                self._inputs,
                profile,
                engine.max_workspace_size,
                engine.settings.architecture,
            )
            self._cluster.store(serialised, key)
        if engine.settings.architecture:
            self._unloaded = serialised
        else:
            self._loaded.append(
                (profile, _Loaded(engine.library, serialised, {*self._input_names, *self._output_names}))
            )
