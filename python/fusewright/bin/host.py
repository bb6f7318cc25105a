"""Runs the `fusewright` command inside Python, so that it has the engines of this environment."""

import ctypes
import os
import signal
import sys
from importlib import import_module
from pathlib import Path


def main() -> int:
    program = Path(__file__).with_name("fusewright")
    sys.path[0] = str(program.parents[2])  # The package that the program belongs to.
    import_module("fusewright")
    for number in (signal.SIGINT, signal.SIGPIPE):
        signal.signal(number, signal.SIG_DFL)
    arguments = [os.fsencode(argument) for argument in (str(program), *sys.argv[1:])]
    command = ctypes.CDLL(str(program.with_suffix(".so"))).fusewright_hosted_main
    return int(command(len(arguments), (ctypes.c_char_p * (len(arguments) + 1))(*arguments)))


if __name__ == "__main__":
    sys.exit(main())
