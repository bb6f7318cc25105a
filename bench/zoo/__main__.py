"""Command line: `python -m bench.zoo [NAME ...] [--set SET] [--dir DIR] [--list]`."""

import argparse
from pathlib import Path

from . import MODEL_SETS, case_names, default_directory, prepare


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.zoo", description="Export benchmark models and inputs.")
    parser.add_argument("names", nargs="*", metavar="NAME", help="cases to prepare (default: the whole set)")
    parser.add_argument("--set", choices=MODEL_SETS, default="zoo", dest="model_set", help="default: %(default)s")
    parser.add_argument("--dir", type=Path, default=default_directory(), help="default: %(default)s")
    parser.add_argument("--list", action="store_true", help="print the set's case names and prepare nothing")
    args = parser.parse_args()

    if args.list:
        print(*case_names(args.model_set), sep="\n")
        return
    known = {name for model_set in MODEL_SETS for name in case_names(model_set)}
    if unknown := [name for name in args.names if name not in known]:
        parser.error(f"unknown case {', '.join(unknown)}; --list prints the names")
    for case in prepare(args.names, args.model_set, args.dir):
        print(f"{case.name:24} {'trained' if case.trained else 'seeded':8} {case.model_path}")


if __name__ == "__main__":
    main()
