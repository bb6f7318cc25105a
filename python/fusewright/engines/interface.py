"""What an engine in Python is made of. docs/extending.md has an example."""

from collections.abc import Callable, Mapping, Sequence
from importlib.machinery import PathFinder
from typing import Any, NamedTuple

from .._core import Cluster, Node
from .._core import Error as Error


class Declined(Error):
    """Raised by an engine for what it cannot do after all.

    From `compile`, it sends the nodes to the next engine; from a run, it sends that call to the native engine.
    """


class EngineSettings(NamedTuple):
    threads: int
    device: str
    """ "cpu" or "cuda"."""
    device_index: int
    architecture: str
    """Such as "sm_90", if clusters are compiled for a GPU that need not be there, and never run. Otherwise empty."""
    options: Mapping[str, str]


class DeviceBuffer(NamedTuple):
    """A dense, row-major tensor in CUDA memory."""

    address: int
    shape: tuple[int, ...]
    dtype: str


class Engine:
    """An engine that takes clusters as ONNX. One instance serves one model."""

    device: str = "cpu"
    """Or "cuda": where it wants its buffers."""
    precisions: Sequence[str] = ()
    """Those below fp32 that it has."""
    target: str = "Python"
    """Its version, and whatever else its compiled clusters depend on."""

    def __init__(self, settings: EngineSettings) -> None:
        """Raises `Error`, with the command that installs it, if the engine is missing."""
        self.settings = settings

    def refusal(self, node: Node) -> str | None:
        """Why it cannot take the node; None if it can."""
        raise NotImplementedError

    def compile(self, cluster: Cluster) -> Callable[..., object]:
        """Returns `run(inputs, outputs)`, which fills the outputs, and which any number of threads may call at once.

        Both are lists of arrays that last only for the call. On CUDA they are lists of `DeviceBuffer`, and a third
        argument is the stream to queue work on. If `run` has a method `files`, a dump holds the bytes that it maps
        names to.
        """
        raise NotImplementedError

    def defines(self, domain: str, op: str, opset: int) -> bool:
        """Whether it has an op that Fusewright lacks. Such a node runs alone, on the CPU, by `open`."""
        return False

    def open(self, onnx: bytes) -> Callable[..., Sequence[Any]]:
        """The function from the inputs to the outputs of a model that holds one such node."""
        raise NotImplementedError


def package_folder(name: str) -> str | None:
    """Where an installed package lies. Neither it nor its parents are imported."""
    folders = None
    for part in name.split("."):
        spec = PathFinder.find_spec(part, folders)
        folders = list(spec.submodule_search_locations or []) if spec else []
        if not folders:
            return None
    return folders[0] if folders else None
