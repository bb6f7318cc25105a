"""Each ATen op that is compiled, as a function that writes it in ONNX's vocabulary."""

from . import attention, convolution, creation, elementwise, indexing, layers, movement, recurrent, reduction  # noqa: F401
from .table import TRANSLATIONS, Call, Unsupported

__all__ = ["TRANSLATIONS", "Call", "Unsupported"]
