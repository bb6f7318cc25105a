"""The back end of `torch.compile`.

>>> fast = torch.compile(module, backend="fusewright")
"""

from .entry import backend
from .report import Fallback, GraphReport, reports

__all__ = ["Fallback", "GraphReport", "backend", "reports"]
