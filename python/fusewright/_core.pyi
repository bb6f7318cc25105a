from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Protocol, final

from numpy.typing import ArrayLike, NDArray

__version__: str

class _SupportsDLPack(Protocol):
    def __dlpack__(self) -> Any: ...

class Error(RuntimeError):
    """A fault in the model, an option or an input. The message names the file, the node or input, and the cause."""

@final
class TensorInfo:
    """What the model file declares of an input or output."""

    @property
    def name(self) -> str: ...
    @property
    def dtype(self) -> str | None:
        """NumPy's name for the type, such as "float32"."""
    @property
    def shape(self) -> tuple[int | str | None, ...] | None:
        """Each axis is a fixed size, the name of a free one, or None. None if even the rank is unknown."""

@final
class Model:
    """A compiled model. Any number of threads may use it at once."""

    def run(self, feed: Mapping[str, ArrayLike | _SupportsDLPack]) -> list[NDArray[Any]]:
        """Returns the outputs in order, as arrays that belong to the caller."""
    def explain(self, feed: Mapping[str, ArrayLike | _SupportsDLPack] | None = None) -> str:
        """Tabulates each kernel with its nodes, its time and its floor.

        Without a feed it runs on seeded random data, in the shapes of the last call if there was one.
        """
    @property
    def inputs(self) -> list[TensorInfo]:
        """The inputs that every call must give."""
    @property
    def optional_inputs(self) -> list[TensorInfo]:
        """The inputs that have a default in the file."""
    @property
    def outputs(self) -> list[TensorInfo]: ...
    @property
    def variant_count(self) -> int:
        """How many times the model has been compiled so far, each time for another class of input sizes."""

def compile(
    model: str | PathLike[str] | bytes,
    *,
    threads: int | None = None,
    device: str = "cpu",
    engines: Sequence[str] | None = None,
    print_passes: bool = False,
    rewrite_limit: int | None = None,
) -> Model:
    """Loads an ONNX model from a path or bytes.

    The first of `engines` ("native" by default, or "reference") that takes every node runs it. `print_passes` prints
    each rewrite and pass to stderr, and `rewrite_limit` stops rewriting after that many.
    """

def runnable_instruction_sets() -> list[str]:
    """The values that FUSEWRIGHT_ISA may take on this CPU, best first."""

def generated_routine_count() -> int:
    """How many routines of machine code this process has generated."""
