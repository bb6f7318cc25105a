"""The back end of `torch.compile`.

>>> fast = torch.compile(module, backend="fusewright")
"""

from .entry import backend
from .report import Fallback, GraphReport, reports
from .xrt import XRTModule

__all__ = ["Fallback", "GraphReport", "XRTModule", "backend", "reports"]
