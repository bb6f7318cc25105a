"""TensorRT, or TensorRT for RTX, as an engine. It has not yet run on a GPU."""

from .engine import TensorRT

__all__ = ["TensorRT"]
