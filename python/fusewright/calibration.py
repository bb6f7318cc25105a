"""Static int8 scales from live calls."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from . import _core


@contextmanager
def ptq_calibration_mode(cache_path: str | PathLike[str] | None = None, *, method: str = "entropy") -> Iterator[None]:
    """A context manager and decorator. Inside it, models in "int8" give fp32 results while their ranges are measured.

    On leaving, each that ran switches to static int8 and, given the folder `cache_path`, writes a table there for
    `compile(calibration=cache_path)`. An exception leaves them as they were. `method` is "entropy", "percentile" or
    "min-max". The mode holds for all threads, and cannot nest.
    """
    folder = None if cache_path is None else Path(cache_path)
    if folder is not None:
        folder.mkdir(parents=True, exist_ok=True)
    _core.begin_calibration(method)
    try:
        yield
    except BaseException:
        _core.end_calibration(False, None)
        raise
    _core.end_calibration(True, folder)
