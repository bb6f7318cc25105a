"""Compiles ONNX models to fused machine code and runs them.

>>> model = fusewright.compile("model.onnx")
>>> outputs = model.run({"x": array})
"""

from ._core import (
    Error,
    Model,
    Plan,
    TensorInfo,
    __version__,
    compile,
    generated_routine_count,
    runnable_instruction_sets,
)

__all__ = [
    "Error",
    "Model",
    "Plan",
    "TensorInfo",
    "__version__",
    "compile",
    "generated_routine_count",
    "runnable_instruction_sets",
]
