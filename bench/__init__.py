"""Benchmarks of the checkout's own build, in build/. Run them from the root of the repository."""

import sys
from pathlib import Path

BUILD = Path(__file__).parents[1] / "build"

sys.path.insert(0, str(BUILD / "python"))
