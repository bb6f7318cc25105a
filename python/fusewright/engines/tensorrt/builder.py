"""TensorRT's parser and builder."""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any

from ..._core import Error, Value
from ..interface import Declined
from .profiles import Profile, shapes_of

RTX = "tensorrt_rtx"


class Library:
    """TensorRT's module, and the one logger that it takes for the whole process."""

    def __init__(self, module: Any) -> None:
        errors: deque[str] = deque(maxlen=4)

        def log(_: object, severity: Any, message: str) -> None:
            if int(severity) <= int(module.ILogger.ERROR):
                errors.append(message)

        self.module = module
        self.logger = type("Logger", (module.ILogger,), {"log": log})()
        self._errors = errors

    def failure(self, action: str) -> Declined:
        """With what it has logged since the last one."""
        words = " ".join(" ".join(self._errors).split())
        self._errors.clear()
        return Declined(f"TensorRT cannot {action}: {words}")

    def build(
        self, onnx: bytes, inputs: Sequence[Value], profile: Profile, workspace: int | None, architecture: str
    ) -> bytes:
        """A serialised engine: for this machine's GPU or, if an architecture is named, for one that is not there."""
        trt = self.module
        builder = trt.Builder(self.logger)
        network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = trt.OnnxParser(network, self.logger)
        if not parser.parse(onnx):
            raise self.failure("parse it")
        for tensor in map(network.get_input, range(network.num_inputs)):
            if tensor.is_shape_tensor:
                raise Declined(f"TensorRT would need the elements of '{tensor.name}' on the CPU")

        config = builder.create_builder_config()
        config.clear_flag(trt.BuilderFlag.TF32)
        config.set_flag(trt.BuilderFlag.STRICT_NANS)
        if workspace is not None:
            config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, workspace)
        if trt.__name__ == RTX:
            self._choose_gpu(config, architecture)
        if profile:
            ranges = builder.create_optimization_profile()
            for value in inputs:
                if any(value.symbols):
                    ranges.set_shape(value.name, *shapes_of(value, profile))
            config.add_optimization_profile(ranges)
        engine = builder.build_serialized_network(network, config)
        if engine is None:
            raise self.failure("build it")
        return bytes(engine)

    def _choose_gpu(self, config: Any, architecture: str) -> None:
        """For an architecture that it does not list, it builds for all that it does."""
        name = architecture.replace("sm_", "SM") or "CURRENT"
        if (capability := getattr(self.module.ComputeCapability, name, None)) is not None:
            config.num_compute_capabilities = 1
            config.set_compute_capability(capability, 0)


@cache
def _open(name: str) -> Library:
    import_module("onnx")
    return Library(import_module(name))


def load(names: Sequence[str]) -> Library:
    """The first of these modules that is installed."""
    for name in names:
        with suppress(ImportError):
            return _open(name)
    extra = "tensorrt-rtx" if names[0] == RTX else "tensorrt"
    raise Error(f"TensorRT is not installed: pip install 'fusewright[{extra}]'")
