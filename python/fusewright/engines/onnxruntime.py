"""ONNX Runtime as an engine. It also runs the ops that Fusewright lacks."""

import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any
from weakref import WeakSet

from numpy.typing import NDArray

from .._core import Cluster, Error, Node, Value, byte_products_saturate, onnx_type_numbers
from .interface import Declined, Engine, EngineSettings

_PROVIDER = "CPUExecutionProvider"
_FATAL_ONLY = 4
_MOST_POOLS = 16
"""Each session has threads of its own, so only this many of a model's get more than the caller's."""
_ENTRIES = {
    # Its threads spin between the nodes of a run, but not after it.
    "session.force_spinning_stop": "1",
    # Where products of bytes saturate, the first makes most constant weights unsigned, and the second forms no others.
    "session.x64quantprecision": "1",
    "session.disable_quant_qdq": str(int(byte_products_saturate())),
}
_WEIGHTS_OF_BYTE_PRODUCTS = {"ConvInteger": 1, "MatMulInteger": 1, "QLinearConv": 3, "QLinearMatMul": 3}
_WEIGHTS_OF_BYTE_PRODUCTS |= {"DynamicQuantizeMatMul": 1, "MatMulIntegerToFloat": 1, "QGemm": 3}
_TYPE_NUMBERS = onnx_type_numbers()

Arrays = Sequence[NDArray[Any]]


def _load() -> Any:
    """Its compiled module, which `fusewright.install` leaves as it is."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        core = import_module("onnxruntime.capi.onnxruntime_pybind11_state")
    except ImportError:
        core = None
    if not hasattr(core, "get_all_opkernel_def"):
        raise Error("ONNX Runtime is not installed: pip install 'fusewright[onnxruntime]'")
    return core


@cache
def _kernel_versions() -> dict[tuple[str, str], list[tuple[int, int]]]:
    """The ranges of opsets that it has kernels for, by domain and op."""
    versions: dict[tuple[str, str], list[tuple[int, int]]] = {}
    for kernel in _load().get_all_opkernel_def():
        if kernel.provider == _PROVIDER:
            versions.setdefault((kernel.domain, kernel.op_name), []).append(kernel.version_range)
    return versions


@cache
def _newest_opset(domain: str) -> int:
    """The newest kernels' ranges have no end."""
    return max(first for (own, _), ranges in _kernel_versions().items() if own == domain for first, _ in ranges)


def _one_line(error: Exception) -> str:
    """Its exceptions have no common base, so callers catch them all."""
    return " ".join(str(error).split())


class _Session:
    def __init__(self, core: Any, onnx: bytes, options: Any, entries: Mapping[str, str]) -> None:
        options.log_severity_level = _FATAL_ONLY
        for key, value in {**_ENTRIES, **entries}.items():
            options.add_session_config_entry(key, value)
        self._core = core
        self._session = core.InferenceSession(options, onnx, False, False)
        self._session.initialize_session([_PROVIDER], [{}], set())
        for port in self._session.outputs_meta:
            if not port.type.startswith("tensor") or port.type == "tensor(string)":
                raise Declined(f"'{port.name}' is a {port.type}, which is not supported")
        self._inputs = [port.name for port in self._session.inputs_meta]
        self._outputs = [port.name for port in self._session.outputs_meta]
        self._names = self._inputs + self._outputs
        self._cpu = core.OrtDevice(core.OrtDevice.cpu(), core.OrtDevice.default_memory(), 0)
        self._idle: list[tuple[Any, list[object]]] = []
        """Bindings that no call is using, each with what it has bound."""

    def run_in_place(self, inputs: Arrays, outputs: Arrays) -> None:
        """Binds only the buffers that have moved. After a model has filled the caches, every step here is slow."""
        arrays = (*inputs, *outputs)
        try:
            binding, bound = self._idle.pop()
        except IndexError:
            binding, bound = self._core.SessionIOBinding(self._session), [None] * len(arrays)
        for index, array in enumerate(arrays):
            if (buffer := array.__array_interface__) != bound[index]:
                bind = binding.bind_input if index < len(inputs) else binding.bind_output
                bind(self._names[index], self._cpu, _type_number(array.dtype), array.shape, buffer["data"][0])
                bound[index] = buffer
        try:
            self._session.run_with_iobinding(binding, None)
        except Exception as error:
            raise Declined(_one_line(error)) from None
        self._idle.append((binding, bound))

    def run(self, *inputs: NDArray[Any]) -> Arrays:
        try:
            outputs: Arrays = self._session.run(self._outputs, dict(zip(self._inputs, inputs, strict=True)), None)
        except Exception as error:
            raise Error(_one_line(error)) from None
        return outputs


@cache
def _type_number(dtype: Any) -> int:
    return _TYPE_NUMBERS[dtype.name]


def _is_safe_divisor(value: Value | None) -> bool:
    elements = value.elements if value else None
    return elements is not None and bool((elements > 0).all())


def _saturates(node: Node) -> bool:
    position = _WEIGHTS_OF_BYTE_PRODUCTS.get(node.op)
    if position is None or not byte_products_saturate():
        return False
    x, weights = node.inputs[0], node.inputs[position]
    assert x is not None and weights is not None
    if x.dtype == "int8":
        return node.op == "ConvInteger" and weights.dtype == "uint8"
    return weights.dtype == "int8" and (weights.elements is None or node.op == "QLinearMatMul")


class OnnxRuntime(Engine):
    """Its options are the entries of a session's configuration."""

    def __init__(self, settings: EngineSettings) -> None:
        super().__init__(settings)
        self._core = _load()
        self.target = self._core.get_version_string()
        self._pools: WeakSet[_Session] = WeakSet()

    def _start(self, onnx: bytes, **members: object) -> _Session:
        """`members` are set in the session's options."""
        options = self._core.SessionOptions()
        options.intra_op_num_threads = threads = self.settings.threads if len(self._pools) < _MOST_POOLS else 1
        for name, value in members.items():
            setattr(options, name, value)
        try:
            session = _Session(self._core, onnx, options, self.settings.options)
        except Exception as error:
            raise Declined(_one_line(error)) from None
        if threads > 1:
            self._pools.add(session)
        return session

    def refusal(self, node: Node) -> str | None:
        if node.op in ("DFT", "STFT"):
            return "its transforms are less accurate than float32"
        if node.op == "Attention" and node.attributes.get("is_causal") and any(node.outputs[3:]):
            return "it gives other scores under a causal mask"
        source, result = (values[0].dtype if values and values[0] else "" for values in (node.inputs, node.outputs))
        if node.op in ("Cast", "CastLike") and "float" in source and "int" in result:
            return "it wraps where the other engines saturate"
        if node.op in ("Div", "Mod") and "int" in source and not _is_safe_divisor(node.inputs[1]):
            return "an integer division may end the process"
        if _saturates(node):
            return "its products of unsigned and signed bytes saturate on this CPU"
        return None

    def compile(self, cluster: Cluster) -> Callable[[Arrays, Arrays], None]:
        if optimised := cluster.cached():
            none = self._core.GraphOptimizationLevel.ORT_DISABLE_ALL
            with suppress(Declined):
                return self._start(optimised, graph_optimization_level=none).run_in_place
        session = None

        def start_and_save() -> bytes:
            nonlocal session
            with tempfile.TemporaryFile() as file:
                session = self._start(cluster.onnx, optimized_model_filepath=f"/proc/self/fd/{file.fileno()}")
                return file.read()

        with suppress(Declined):  # The optimised graph may be too large to save.
            cluster.store(start_and_save)
        return (session or self._start(cluster.onnx)).run_in_place

    def defines(self, domain: str, op: str, opset: int) -> bool:
        ranges = _kernel_versions().get((domain, op), [])
        return any(first <= opset <= last for first, last in ranges) and opset <= _newest_opset(domain)

    def open(self, onnx: bytes) -> Callable[..., Arrays]:
        return self._start(onnx).run
