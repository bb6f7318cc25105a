"""Gives tests a GPU: a real one if the machine has NVIDIA's driver, and otherwise the emulator of tests/cuda."""

import ctypes
import functools
import os
import zlib
from dataclasses import dataclass
from pathlib import Path

import pytest

import fusewright

DRIVER = "libcuda.so.1"
EMULATOR = Path(__file__).parents[3] / "build" / "emulator"


@dataclass(frozen=True)
class Gpu:
    driver: ctypes.CDLL
    is_emulated: bool

    def has_faulted(self) -> bool:
        """A real GPU fails every call of a process after one of its kernels has faulted."""
        context = ctypes.c_void_p()
        if self.driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) or self.driver.cuCtxPushCurrent_v2(context):
            return True
        status = self.driver.cuCtxSynchronize()
        self.driver.cuCtxPopCurrent_v2(ctypes.byref(context))
        return status != 0


@functools.cache
def open_gpu() -> Gpu | None:
    """Once it is loaded, the emulator answers to the driver's name for the rest of the process."""
    try:
        driver = ctypes.CDLL(DRIVER)
    except OSError:
        driver = ctypes.CDLL(EMULATOR / DRIVER)
    name = ctypes.create_string_buffer(256)
    if driver.cuInit(0) or driver.cuDeviceGetName(name, len(name), 0):
        return None
    return Gpu(driver, name.value == b"Emulated GPU")


@pytest.fixture
def gpu(monkeypatch):
    """Makes `device="cuda"` work, in this process and in those that it starts."""
    found = open_gpu()
    if found is None:
        pytest.skip("NVIDIA's driver finds no GPU")
    if found.is_emulated:
        monkeypatch.setenv("LD_LIBRARY_PATH", str(EMULATOR), prepend=os.pathsep)
    yield found
    if "PYTEST_XDIST_WORKER" in os.environ and found.has_faulted():
        os._exit(1)  # pytest-xdist starts another worker, whose tests get a sound GPU.


@pytest.fixture
def real_gpu(gpu):
    if gpu.is_emulated:
        pytest.skip("needs a real GPU")
    return gpu


@pytest.fixture
def emulator(gpu):
    if not gpu.is_emulated:
        pytest.skip("needs the emulator")
    return gpu


@pytest.fixture
def native_on_gpu(gpu, monkeypatch):
    """Moves whatever a test compiles for the native engine to the GPU, so that the CPU's tests can be reused."""
    compile_model = fusewright.compile

    def compile_for_gpu(model, **options):
        device = "cuda" if options.get("engines", ["native"]) == ["native"] else "cpu"
        return compile_model(model, **{"device": device} | options)

    for module in (fusewright, fusewright._core):
        monkeypatch.setattr(module, "compile", compile_for_gpu)


def pytest_collection_modifyitems(items):
    """Keeps a seeded share of the tests that are marked `sampled`, unless FUSEWRIGHT_ALL_GPU_TESTS is set."""
    if os.environ.get("FUSEWRIGHT_ALL_GPU_TESTS"):
        return
    items[:] = [
        item
        for item in items
        if not (mark := item.get_closest_marker("sampled")) or zlib.crc32(item.name.encode()) % mark.args[0] == 0
    ]
