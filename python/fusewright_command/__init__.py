"""The `fusewright` command: hands over to the program that ships inside the package.

It stands beside the package, since importing that takes longer than many commands do.
"""

import os
import sys
from pathlib import Path
from typing import NoReturn


def main(name: str = "fusewright") -> NoReturn:
    program = Path(__file__).parents[1] / "fusewright" / "bin" / "fusewright"
    os.environ.setdefault("FUSEWRIGHT_PYTHON", sys.executable)  # `bench` finds its peers in this environment.
    os.execv(program, [name, *sys.argv[1:]])


def msaccucmp() -> NoReturn:
    main("msaccucmp")
