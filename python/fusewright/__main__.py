"""The `fusewright` command: hands over to the program that ships inside this package."""

import os
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    program = Path(__file__).with_name("bin") / "fusewright"
    os.environ.setdefault("FUSEWRIGHT_PYTHON", sys.executable)  # `bench` finds its peers in this environment.
    os.execv(program, ["fusewright", *sys.argv[1:]])


if __name__ == "__main__":
    main()
