"""Gives tests a GPU: a real one if the machine has NVIDIA's driver, and otherwise the emulator of tests/cuda."""

import ctypes
import functools
import os
from dataclasses import dataclass
from pathlib import Path

import pytest

DRIVER = "libcuda.so.1"
EMULATOR = Path(__file__).parents[3] / "build" / "emulator"


@dataclass(frozen=True)
class Gpu:
    driver: ctypes.CDLL
    is_emulated: bool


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
    return found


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
