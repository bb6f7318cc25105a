"""Objects in processes of their own, so that a crash or a hang loses only one of them."""

import multiprocessing
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any


class RemoteError(RuntimeError):
    pass


class Remote:
    """Holds `factory(*arguments)`, which starts to be built at once."""

    def __init__(self, factory: Callable[..., object], *arguments: object) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(far_end, factory, arguments), daemon=True)
        self._process.start()
        far_end.close()

    def call(self, deadline: float, method: str, *arguments: object) -> Any:
        """Raises `RemoteError` if the method fails, or has not returned when `time.monotonic()` reaches `deadline`."""
        try:
            self._pipe.send((method, arguments))
            if not self._pipe.poll(max(deadline - time.monotonic(), 0)):
                self.close()
                raise RemoteError(f"{method} took too long")
            failure, result = self._pipe.recv()
        except (EOFError, OSError):
            self.close()
            raise RemoteError(f"the process ended with status {self._process.exitcode}") from None
        if failure:
            raise RemoteError(failure)
        return result

    def close(self) -> None:
        self._process.kill()
        self._process.join()


def _serve(pipe: Connection, factory: Callable[..., object], factory_arguments: tuple[object, ...]) -> None:
    held = factory(*factory_arguments)
    while True:
        method, arguments = pipe.recv()
        try:
            pipe.send((None, getattr(held, method)(*arguments)))
        except Exception as error:
            traceback.print_exc(limit=-4, chain=False)
            pipe.send((f"{type(error).__name__}: {error}".splitlines()[0], None))
