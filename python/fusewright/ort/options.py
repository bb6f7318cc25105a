"""The options of a session and of a run. Those that only tune ONNX Runtime's own machinery are kept and not used."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


_FREE_DIMENSION = "add_free_dimension_override_by_name"
_NEW_WEIGHTS = ("add_initializer", "add_external_initializers", "add_external_initializers_from_files_in_memory")


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"there is no configuration entry '{key}'")
    return entries[key]


def _noting_calls(base: type) -> type:
    """A subclass that lists, in `_calls`, the calls that matter to us and that ONNX Runtime has no getters for."""

    def noting(name: str) -> Callable[..., None]:
        def method(self: Any, *arguments: Any) -> None:
            if hasattr(base, name):
                getattr(base, name)(self, *arguments)
            vars(self).setdefault("_calls", []).append((name, arguments))

        return method

    return type("SessionOptions", (base,), {name: noting(name) for name in (_FREE_DIMENSION, *_NEW_WEIGHTS)})


@dataclass(eq=False)
class SessionOptions(_noting_calls(object)):  # type: ignore[misc]
    intra_op_num_threads: int = 0
    """Threads for one call; zero means all that the process may use."""
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """A hint that is not needed: the code for a free axis is as fast."""

    def register_custom_ops_library(self, path: str) -> None:
        """The library is not loaded, so a model that uses its ops is refused."""

    def has_providers(self) -> bool:
        return False


@dataclass(eq=False)
class RunOptions:
    terminate: bool = False
    """Set it, from any thread, to stop the calls that use these options."""
    only_execute_path_to_fetches: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, repr=False)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)


def readable_subclass(real_options: type) -> type:
    """ONNX Runtime's own `SessionOptions`, which both runtimes then understand."""
    return _noting_calls(real_options)


def fixed_axes(options: SessionOptions) -> dict[str, int]:
    """The sizes that named axes were given."""
    return dict(arguments for name, arguments in getattr(options, "_calls", []) if name == _FREE_DIMENSION)


def replaces_weights(options: SessionOptions) -> bool:
    return any(name in _NEW_WEIGHTS for name, _ in getattr(options, "_calls", []))


def picklable(options: Any) -> SessionOptions:
    """Our own options as they are, and the plain values of ONNX Runtime's, which do not pickle."""
    if isinstance(options, SessionOptions):
        return options
    copy = SessionOptions()
    for name, default in vars(copy).items():
        value = getattr(options, name, default)
        setattr(copy, name, type(default)(getattr(value, "value", value)))
    return copy
