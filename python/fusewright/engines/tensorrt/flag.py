"""A number that an engine writes and the CPU reads."""

import ctypes
import weakref

from ..interface import Declined

_MAPPED = 2


class Flag:
    """An int32 in the CPU's memory, which the GPU reaches at the same address. Needs the GPU's context."""

    def __init__(self) -> None:
        self._driver = ctypes.CDLL("libcuda.so.1")
        pointer = ctypes.c_void_p()
        self._call("cuMemHostAlloc", ctypes.byref(pointer), ctypes.c_size_t(ctypes.sizeof(ctypes.c_int32)), _MAPPED)
        weakref.finalize(self, self._driver.cuMemFreeHost, pointer).atexit = False
        self.address = pointer.value or 0

    def is_set_after(self, stream: int) -> bool:
        self._call("cuStreamSynchronize", ctypes.c_void_p(stream))
        return ctypes.c_int32.from_address(self.address).value != 0

    def _call(self, function: str, *arguments: object) -> None:
        if status := getattr(self._driver, function)(*arguments):
            raise Declined(f"CUDA's {function} failed with error {status}")
