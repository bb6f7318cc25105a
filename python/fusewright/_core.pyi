from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, Protocol, SupportsFloat, TypeAlias, final

from numpy.typing import ArrayLike, NDArray

from .engines.interface import Engine, EngineSettings

__version__: str

class _SupportsDLPack(Protocol):
    def __dlpack__(self) -> Any: ...

_Feed: TypeAlias = Mapping[str, ArrayLike | _SupportsDLPack | None]

class _CalibrationDataReader(Protocol):
    def get_next(self) -> _Feed | None: ...

class Error(RuntimeError):
    """A fault in the model, an option or an input. The message names the file, the node or input, and the cause."""

class Unsupported(Error):
    """The model or input may well be valid, but uses what Fusewright lacks."""

@final
class DeviceArray:
    """An array on a GPU, which other libraries take by DLPack without a copy."""

    def __init__(self, array: ArrayLike | _SupportsDLPack, device: str = "cuda") -> None:
        """Copies the array to the GPU."""
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> str:
        """NumPy's name for the type, such as "float32"."""
    @property
    def device(self) -> str:
        """Such as "cuda:0"."""
    def numpy(self) -> NDArray[Any]:
        """Waits for the elements, and copies them to the CPU."""
    def __dlpack__(self, stream: int | None = None, **options: Any) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...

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
    @property
    def is_sequence(self) -> bool:
        """Whether it is a list of such arrays."""
    @property
    def is_optional(self) -> bool:
        """Whether it may be None."""
    @property
    def is_assigned(self) -> bool:
        """Whether a run overwrites this input."""

@final
class Metadata:
    """What the model file says of itself."""

    @property
    def producer(self) -> str: ...
    @property
    def graph_name(self) -> str: ...
    @property
    def domain(self) -> str: ...
    @property
    def description(self) -> str: ...
    @property
    def graph_description(self) -> str: ...
    @property
    def version(self) -> int: ...
    @property
    def custom(self) -> dict[str, str]: ...

@final
class Plan:
    """The precision of each layer of one model. Its figures are None unless it was tuned."""

    @staticmethod
    def load(path: str | PathLike[str]) -> Plan:
        """Reads a plan's file."""
    def save(self, path: str | PathLike[str]) -> None:
        """Writes it as JSON, replacing the file in one step."""
    @property
    def tolerance(self) -> float | None: ...
    @property
    def error(self) -> float | None:
        """The worst over all samples, those held out included."""
    @property
    def speed_up(self) -> float | None:
        """Over fp32, on the machine that it was tuned on."""
    @property
    def layers(self) -> dict[str, str]:
        """Such as {"MatMul 'fc1'": "int16"}."""
    @property
    def engines(self) -> list[str]:
        """Those that "auto" chose, in order; otherwise none."""

class CheckReport:
    """What `Model.check` found. It is true if the check passed, and prints as a table."""

    class Row:
        """A tensor at the border of a kernel or cluster."""

        @property
        def tensor(self) -> str: ...
        @property
        def type(self) -> str: ...
        @property
        def engine(self) -> str: ...
        @property
        def kernel(self) -> str: ...
        @property
        def precision(self) -> str: ...
        @property
        def nodes(self) -> list[str]: ...
        @property
        def layers(self) -> list[str]: ...
        @property
        def to_pin(self) -> list[str]: ...
        @property
        def error(self) -> float | None: ...
        @property
        def own_error(self) -> float | None: ...
        @property
        def bound(self) -> float: ...
        @property
        def special(self) -> str: ...
        @property
        def clipped(self) -> float | None: ...
        @property
        def zeroed(self) -> float | None: ...
        @property
        def is_output(self) -> bool: ...
        @property
        def is_wrong(self) -> bool: ...

    @property
    def passed(self) -> bool: ...
    @property
    def verdict(self) -> str: ...
    @property
    def tolerance(self) -> float: ...
    @property
    def error(self) -> float: ...
    @property
    def node(self) -> str: ...
    @property
    def nodes(self) -> list[str]: ...
    @property
    def row(self) -> int | None: ...
    @property
    def rewrite(self) -> str: ...
    @property
    def first_special(self) -> str: ...
    @property
    def reduced(self) -> str: ...
    @property
    def rows(self) -> list[Row]: ...
    def json(self) -> str: ...
    def csv(self) -> str: ...
    def html(self) -> str: ...
    def __bool__(self) -> bool: ...

@final
class Model:
    """A compiled model. Any number of threads may use it at once, and it can be pickled."""

    def run(self, feed: _Feed, *, poll: Callable[[], object] | None = None, stream: int | None = None) -> list[Any]:
        """Returns the outputs in order, as arrays that belong to the caller.

        A sequence is a list of arrays, and an optional without a value is None. While code is generated or a loop
        runs, `poll` is called up to ten times a second, and may raise to stop the call.
        """
    def explain(self, feed: _Feed | None = None) -> str:
        """Tabulates each kernel with its nodes, its time and its floor.

        Without a feed it runs on seeded random data, in the shapes of the last call if there was one.
        """
    def explain_html(self, feed: _Feed | None = None) -> str:
        """The same as one self-contained web page, with the graph by engine and precision."""
    def check(
        self,
        feed: _Feed | None = None,
        *,
        tolerance: float | None = None,
        against: str = "reference",
        golden: str | PathLike[str] | None = None,
        reduce: str | PathLike[str] | None = None,
    ) -> CheckReport:
        """Compares the plan with the engine `against` at the borders of its kernels, and names the node that is wrong.

        `golden` is the float model that this one was quantised from. If the check fails, the folder `reduce` receives
        the smallest model that still does. Without a feed it runs on seeded random data.
        """
    def dump(self, feed: _Feed, folder: str | PathLike[str]) -> int:
        """Writes the tensors at those borders as .npy files, with kernels.json, and returns their number."""
    @property
    def inputs(self) -> list[TensorInfo]:
        """The inputs that every call must give."""
    @property
    def optional_inputs(self) -> list[TensorInfo]:
        """The inputs that have a default in the file."""
    @property
    def outputs(self) -> list[TensorInfo]: ...
    @property
    def metadata(self) -> Metadata: ...
    @property
    def plan(self) -> Plan:
        """The precisions that it was tuned to, or was given."""
    @property
    def variant_count(self) -> int:
        """How many times the model has been compiled so far, each time for another class of input sizes."""

@final
class Value:
    """A tensor of the model, as the call that is being compiled has it."""

    @property
    def name(self) -> str: ...
    @property
    def dtype(self) -> str: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def symbols(self) -> tuple[str, ...]:
        """For each axis, "" if it is fixed. Else an expression of the free sizes, which names the axis in ONNX."""
    @property
    def is_data(self) -> bool:
        """Whether it depends on the elements of what is fed, as trained weights do."""
    @property
    def is_constant(self) -> bool:
        """If it is neither data nor constant, it follows from sizes."""
    @property
    def elements(self) -> NDArray[Any] | None:
        """Of a constant that is stored rather than computed."""

@final
class Node:
    """A node that an engine is asked to take. An omitted input or output is None."""

    @property
    def label(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def domain(self) -> str: ...
    @property
    def op(self) -> str: ...
    @property
    def opset(self) -> int: ...
    @property
    def attributes(self) -> dict[str, Any]: ...
    @property
    def inputs(self) -> list[Value | None]: ...
    @property
    def outputs(self) -> list[Value | None]: ...

@final
class Cluster:
    """Nodes that an engine has taken, as a model of their own."""

    @property
    def onnx(self) -> bytes:
        """Only constants are initializers."""
    @property
    def inputs(self) -> list[Value]: ...
    @property
    def outputs(self) -> list[Value]: ...
    @property
    def precisions(self) -> dict[str, str]:
        """Of each matmul and convolution below fp32, by the name of its first output."""
    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        """The calibrated range of such a layer's input, by the same names."""
    def cached(self, key: str = "") -> bytes | None:
        """What was stored for this ONNX, these precisions, and the engine's target and options."""
    def store(self, content: bytes | Callable[[], bytes], key: str = "") -> None:
        """A function is called only if its result may be kept."""

def register_engine(name: str, factory: Callable[[EngineSettings], Engine], *, experimental: bool = False) -> None:
    """Adds a name for `engines`. `factory` is called once for each model.

    An experimental engine is chosen only by name, and the first result of each cluster is checked against the CPU.
    """

def register_op(domain: str, op: str, function: Callable[..., Any]) -> None:
    """Defines an op by a function of its inputs, which takes its attributes as keywords.

    The inputs last only for the call, and an omitted one is None. It returns an array, or a list or tuple of them.
    """

def engine_names() -> list[str]:
    """The names that `engines` may hold, installed or not."""

@final
class Graph:
    """A model in ONNX's vocabulary, put together in memory.

    An input is a name, a type's number and axes; a node is a domain, an op, inputs, outputs and attributes; a constant
    is a type's number and an array of its bits, which is copied.
    """

    def __init__(
        self,
        name: str,
        inputs: list[tuple[str, int, list[int | str]]],
        nodes: list[tuple[str, str, list[str], list[str], dict[str, Any]]],
        outputs: list[str],
        constants: Mapping[str, tuple[int, NDArray[Any]]],
        opsets: Mapping[str, int],
    ) -> None: ...
    @staticmethod
    def of_job(name: str, job: bytes, frozen: Mapping[str, NDArray[Any]]) -> Graph:
        """A serialised Job of OneFlow, with constants in place of some variables."""

@final
class OpenMp:
    """Another library's threads."""

    @staticmethod
    def of_library(path: str | PathLike[str], /) -> OpenMp | None: ...

@final
class TorchCall:
    """Runs a model on PyTorch's tensors where they lie. `allocate` takes sizes, strides and a dtype."""

    def __init__(
        self, model: Model, inputs: list[Any], outputs: list[Any], allocate: Callable[..., Any], threads: OpenMp | None
    ) -> None: ...
    def __call__(self, arguments: list[Any], stream: int) -> list[Any] | None:
        """Takes a tensor for each input port, and then numbers. None if a tensor does not lie as its port says."""

class WeightWatch:
    """The tensors at `positions`. Of the `frozen`: addresses, versions and, as many as `compared` says, bytes."""

    def __init__(
        self, tensors: list[Any], positions: Sequence[int], frozen: Sequence[int], compared: dict[int, int]
    ) -> None: ...
    def is_of(self, tensors: list[Any]) -> bool:
        """Whether they are the same objects, all of which must have stayed alive."""

    def changed(self, tensors: list[Any]) -> list[int]: ...

def release_free_memory() -> None:
    """Returns to the system what the heap and `malloc` hold unused."""

def compile(
    model: str | PathLike[str] | bytes | Graph,
    *,
    threads: int | None = None,
    device: str = "cpu",
    engines: str | Sequence[str] | None = None,
    print_passes: bool = False,
    rewrite_limit: int | None = None,
    in_place: bool = True,
    precision: str | None = None,
    plan: Plan | str | PathLike[str] | None = None,
    tolerance: float | None = None,
    samples: Iterable[_Feed] | _CalibrationDataReader | str | PathLike[str] | None = None,
    metric: Callable[[list[NDArray[Any]], list[NDArray[Any]]], SupportsFloat] | None = None,
    pins: Mapping[str, str] | None = None,
    seed: int | None = None,
    cache: bool = True,
    cache_dir: str | PathLike[str] | None = None,
    calibration: str | PathLike[str] | None = None,
    fallback: bool = True,
    engine_options: Mapping[str, Mapping[str, object]] | None = None,
    cluster_minimum_nodes: int = 1,
    cluster_maximum_nodes: int = 2147483647,
    cluster_max_iteration: int = 100,
    cluster_ignore_pipeline: bool = True,
    dump_dir: str | PathLike[str] | None = None,
    example: _Feed | None = None,
) -> Model:
    """Loads ONNX or kernel JSON from a path or bytes.

    Each node runs on the first of `engines` ("native" by default) that takes it. With `fallback`, the native engine
    takes what they decline, and ONNX Runtime the ops that Fusewright lacks. "auto" measures all installed engines and
    their mixes, on the `example` or on random data, and keeps the fastest. The options `cluster_...` limit what an
    engine gets at once, and `dump_dir` receives each cluster as ONNX and DOT.

    `print_passes` prints each rewrite and pass to stderr, and `rewrite_limit` stops rewriting after that many.
    Without `in_place`, what a kernel assigns to its inputs follows its outputs instead.

    With a `tolerance`, it finds the fastest precisions whose error against fp32 stays within it on inputs like the
    `samples`. The error is relative L2, or `metric(outputs, references)`; `pins` fixes precisions by node name.
    Instead, `plan` applies a saved result, and `precision` forces one such as "int16" or "int8" with no check.
    `calibration` gives static int8 by TensorRT's table, or by the folder that `ptq_calibration_mode` wrote.

    `seed` seeds the random ops that have no seed of their own. Machine code and packed weights are kept on disk, in
    `cache_dir` if that is given, unless `cache` is false.
    """

def begin_calibration(method: str, /) -> None: ...
def end_calibration(succeeded: bool, folder: PathLike[str] | None) -> None: ...
def metrics(mine: ArrayLike | _SupportsDLPack, golden: ArrayLike | _SupportsDLPack) -> dict[str, float]:
    """The metrics of `fusewright compare`, for two arrays of one shape."""

def runnable_instruction_sets() -> list[str]:
    """The values that FUSEWRIGHT_ISA may take on this CPU, best first."""

def byte_products_saturate() -> bool:
    """Whether other libraries clip products of unsigned and signed bytes on this CPU."""

def generated_routine_count() -> int:
    """How many routines of machine code this process has generated."""

def onnx_type_numbers() -> dict[str, int]:
    """ONNX's number for each element type, by NumPy's name."""

def op_example(op: str, dtype: str) -> bytes:
    """The ONNX model by which `fusewright ops` judges an op in a type."""

class KernelArgument:
    """An input or output of a kernel."""

    tensor_name: str
    values: list[str]
    """The model's names for the value, or one that is made up."""
    dtype: str
    shape: tuple[int, ...]
    axes: tuple[int, ...]
    """The value's axis that each of the tensor's is."""
    bytes: int
    constant: NDArray[Any] | None

class KernelDescription:
    """A kernel in the JSON of MindSpore AKG."""

    name: str
    json: str
    inputs: list[KernelArgument]
    outputs: list[KernelArgument]
    nodes: list[str]
    """For each operator, the label of its node."""
    nodes_by_address: dict[str, str]
    launch: str
    only_recodes: bool
    refusal: str | None

def describe_nodes(
    model: Model, nodes: str | Sequence[str], feed: Mapping[str, Any] | None = None, **options: bool
) -> KernelDescription:
    """Describes some nodes as one kernel. The options are those of MindSpore's writer."""

def describe_kernels(model: Model, feed: Mapping[str, Any] | None = None, **options: bool) -> list[KernelDescription]:
    """Describes each kernel that the model runs on these inputs, in the order of `explain`."""
