"""Command line: `python -m bench.zoo [NAME ...] [--set SET] [--dir DIR] [--list]`."""

import argparse

from . import add_case_arguments, case_names, cases_from_arguments


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.zoo", description="Export benchmark models and inputs.")
    add_case_arguments(parser)
    parser.add_argument("--list", action="store_true", help="print the set's case names and prepare nothing")
    args = parser.parse_args()

    if args.list:
        print(*case_names(args.model_set), sep="\n")
        return
    for case in cases_from_arguments(parser, args):
        print(f"{case.name:24} {'trained' if case.trained else 'seeded':8} {case.model_path}")


if __name__ == "__main__":
    main()
