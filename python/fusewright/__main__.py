"""The `fusewright` command: hands over to the program that ships inside this package."""

import os
import sys
from pathlib import Path
from typing import NoReturn


def main(name: str = "fusewright") -> NoReturn:
    program = Path(__file__).with_name("bin") / "fusewright"
    os.environ.setdefault("FUSEWRIGHT_PYTHON", sys.executable)  # `bench` finds its peers in this environment.
    os.execv(program, [name, *sys.argv[1:]])


def msaccucmp() -> NoReturn:
    main("msaccucmp")


if __name__ == "__main__":
    main()
