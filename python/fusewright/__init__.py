"""Compiles ONNX models to fused machine code and runs them.

>>> model = fusewright.compile("model.onnx")
>>> outputs = model.run({"x": array})
"""

from ._core import (
    DeviceArray,
    Error,
    Metadata,
    Model,
    Plan,
    TensorInfo,
    Unsupported,
    __version__,
    compile,
    generated_routine_count,
    runnable_instruction_sets,
)
from .calibration import ptq_calibration_mode
from .ort import (
    ExecutionMode,
    GraphOptimizationLevel,
    InferenceSession,
    IOBinding,
    OrtValue,
    RunOptions,
    SessionOptions,
    get_available_providers,
    get_device,
)
from .ort.installation import install, real_session, uninstall
from .ort.settings import record_samples

__all__ = [
    "DeviceArray",
    "Error",
    "ExecutionMode",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "Metadata",
    "Model",
    "OrtValue",
    "Plan",
    "RunOptions",
    "SessionOptions",
    "TensorInfo",
    "Unsupported",
    "__version__",
    "compile",
    "generated_routine_count",
    "get_available_providers",
    "get_device",
    "install",
    "ptq_calibration_mode",
    "real_session",
    "record_samples",
    "runnable_instruction_sets",
    "uninstall",
]
