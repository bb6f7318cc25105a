"""Inputs and outputs that are bound to a session ahead of its runs."""

from collections.abc import Sequence
from copy import deepcopy
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from .errors import BAD_CALL, error_of
from .values import Array, OrtValue, array_at, require_cpu, unwrap

if TYPE_CHECKING:
    from .options import RunOptions
    from .session import InferenceSession


class IOBinding:
    """Inputs are read in place at each run. Outputs are copied to their buffers, or are new if they have none."""

    def __new__(cls, session: Any = None) -> Any:
        """A session of the real ONNX Runtime gets a binding of its own kind. Unpickling gives no session."""
        is_ours = session is None or hasattr(session, "fusewright_model")
        return super().__new__(cls) if is_ours else session.io_binding()

    def __init__(self, session: "InferenceSession") -> None:
        self._inputs: dict[str, Any] = {}
        self._buffers: dict[str, Array | None] = {}
        self._results: dict[str, Any] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = unwrap(ortvalue)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike | int,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        require_cpu(device_type)
        self._inputs[name] = array_at(buffer_ptr, element_type, shape)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._buffers[name] = self._results[name] = unwrap(ortvalue)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: DTypeLike | int | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        require_cpu(device_type)
        buffer = None
        if buffer_ptr is not None:
            if element_type is None or shape is None:
                raise ValueError(f"output '{name}': a buffer needs an element type and a shape")
            buffer = array_at(buffer_ptr, element_type, shape)
        self._buffers[name] = self._results[name] = buffer

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were first bound."""
        return [OrtValue(result) for result in self._results.values()]

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [deepcopy(result) for result in self._results.values()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._buffers.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """There is no device to wait for."""

    def synchronize_outputs(self) -> None:
        """There is no device to wait for."""

    def _run(self, session: "InferenceSession", run_options: "RunOptions | None") -> None:
        if not self._buffers:
            raise error_of(BAD_CALL, "no output is bound")
        results = session._run(list(self._buffers), self._inputs, run_options)
        for (name, buffer), result in zip(self._buffers.items(), results, strict=True):
            if buffer is None:
                self._results[name] = result
            elif (buffer.dtype, buffer.shape) == (result.dtype, result.shape):
                np.copyto(buffer, result)
            else:
                given, bound = (f"{array.dtype}{list(array.shape)}" for array in (result, buffer))
                raise error_of(BAD_CALL, f"output '{name}' is {given}, but its buffer is {bound}")
