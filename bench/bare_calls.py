"""OpenVINO and XLA called through their C APIs with nothing else: every buffer is made beforehand."""

import ctypes
import os
import re
from collections.abc import Callable
from functools import cache
from math import prod
from pathlib import Path

import numpy as np

from fusewright.engines.interface import package_folder

Word = ctypes.c_uint64

# Places in PJRT's table of functions, as in src/engines/xla/pjrt/api.h.
_DESTROY_EVENT, _AWAIT, _CREATE_CLIENT, _FIND_DEVICE, _COMPILE = 5, 8, 10, 18, 20
_BUFFER_FROM_HOST, _EXECUTE, _DESTROY_BUFFER = 22, 55, 58
_TABLE_HEAD = 5
_FLOATS = np.random.default_rng(0).normal(0, 0.05, 10007).astype(np.float32)
_TYPE_CODES = {"i1": 1, "i8": 2, "i32": 4, "i64": 5, "ui8": 6, "f16": 10, "f32": 11, "f64": 12}
_OPTIONS = b"\x1a\x04\x20\x01\x28\x01"
"""One replica and one partition. The rest are XLA's defaults, under which a maximum may lose NaN."""


def _folder(package: str) -> Path:
    folder = package_folder(package)
    if folder is None:
        raise SystemExit(f"{package} is not installed")
    return Path(folder)


def openvino_call(onnx: bytes, threads: int) -> Callable[[], object]:
    """For a model of fixed sizes."""
    library = ctypes.CDLL(str(next(_folder("openvino").glob("libs/libopenvino_c.so*"))))

    def make(function: str, *before: object, after: tuple[bytes, ...] = ()) -> Word:
        made = Word()
        if getattr(library, function)(*before, ctypes.byref(made), *after) != 0:
            raise RuntimeError(f"{function} failed")
        return made

    core = make("ov_core_create")
    model = make("ov_core_read_model_from_memory_buffer", core, onnx, Word(len(onnx)), None)
    options = (b"INFERENCE_NUM_THREADS", b"%d" % threads, b"INFERENCE_PRECISION_HINT", b"f32")
    compiled = make("ov_core_compile_model", core, model, b"CPU", Word(len(options)), after=options)
    request, infer = make("ov_compiled_model_create_infer_request", compiled), library.ov_infer_request_infer
    return lambda: infer(request)


def _words(*values: int) -> ctypes.Array[Word]:
    return (Word * len(values))(*values)


def _record(*fields: int) -> ctypes.Array[Word]:
    """The one argument of a PJRT function. Its fields start at index 2."""
    return _words(ctypes.sizeof(Word) * (len(fields) + 2), 0, *fields)


def _address(text: bytes) -> int:
    return ctypes.cast(ctypes.c_char_p(text), ctypes.c_void_p).value or 0


@cache
def _function(entry: int) -> Callable[[object], int]:
    library = ctypes.CDLL(str(_folder("xla_plugins.xla_cpu_pjrt") / "xla_cpu_pjrt.so"))
    library.GetPjrtApi.restype = ctypes.POINTER(Word)
    return ctypes.CFUNCTYPE(Word, ctypes.c_void_p)(library.GetPjrtApi()[_TABLE_HEAD + entry])


def _call(entry: int, *fields: int) -> list[int]:
    record = _record(*fields)
    if _function(entry)(record) != 0:
        raise RuntimeError(f"PJRT's function {entry} failed")
    return record[2:]


@cache
def _client(threads: int) -> tuple[int, int]:
    """With its device."""
    os.environ["PJRT_NPROC"] = str(threads)
    # Otherwise it has four devices, and at least as many threads.
    name, integer_kind = b"cpu_device_count", 1
    option = _record(_address(name), len(name), integer_kind, 1, 1)
    client = _call(_CREATE_CLIENT, ctypes.addressof(option), 1, *[0] * 7)[6]
    return client, _call(_FIND_DEVICE, client, 0, 0)[2]


def _argument(client: int, device: int, tensor_type: str) -> int:
    """Floats are small and random, since zeros cost a processor less. The rest are zeros, which suit any index."""
    *sizes, element = tensor_type.split("x")
    shape = _words(*map(int, sizes))
    data = np.resize(_FLOATS, prod(shape)).tobytes() if element == "f32" else bytes(8 * prod(shape))
    source = (_address(data), _TYPE_CODES[element], ctypes.addressof(shape), len(shape), 0, 0)
    return _call(_BUFFER_FROM_HOST, client, *source, 0, device, 0, 0, 0, 0)[-1]


def xla_call(stablehlo: str, threads: int) -> Callable[[], object]:
    """Runs the module on made-up data, into outputs of XLA's own. Fusewright must have loaded the plug-in."""
    client, device = _client(threads)
    text, kind = re.sub(r" \{tf.aliasing_output[^}]*\}", "", stablehlo).encode(), b"mlir"
    source = _record(_address(text), len(text), _address(kind), len(kind))
    loaded = _call(_COMPILE, client, ctypes.addressof(source), _address(_OPTIONS), len(_OPTIONS), 0)[-1]
    parameters, outputs = (re.findall(r"tensor<(\w+)>", side) for side in stablehlo.splitlines()[1].split("->"))
    arguments = _words(*(_argument(client, device, parameter) for parameter in parameters))
    results, options, event, buffer = _words(*[0] * len(outputs)), _record(*[0] * 12), _record(0), _record(0)
    lists = _words(ctypes.addressof(arguments), ctypes.addressof(results))
    first_list, word = ctypes.addressof(lists), ctypes.sizeof(Word)
    done = ctypes.addressof(event) + 2 * word
    run = _record(loaded, ctypes.addressof(options), first_list, 1, len(arguments), first_list + word, done, 0)
    execute, wait, destroy_event, destroy = map(_function, (_EXECUTE, _AWAIT, _DESTROY_EVENT, _DESTROY_BUFFER))

    def call(_kept: object = (arguments, options, lists)) -> None:
        if execute(run) or wait(event) or destroy_event(event):
            raise RuntimeError("XLA failed to run")
        for buffer[2] in results:
            destroy(buffer)

    return call
