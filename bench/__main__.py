"""Prepares the zoo, runs `fusewright bench` on each case and prints Markdown tables."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from . import BUILD
from .summary import Report, summarise
from .zoo import BATCHES, Case, add_case_arguments, cases_from_arguments


def measure(case: Case, batch: int, options: list[str]) -> Report | None:
    """None if the program gave no report; it has then said why on stderr."""
    print(f"measuring {case.name}", file=sys.stderr)
    command = [BUILD / "fusewright", "bench", case.model_path, "--inputs", case.inputs_dir(batch), "--json"]
    result = subprocess.run([*map(str, command), *options], stdout=subprocess.PIPE, check=False)
    return json.loads(result.stdout) if result.stdout else None


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add_case_arguments(parser)
    parser.add_argument("--batch", type=int, choices=BATCHES, default=1, help="default: %(default)s")
    parser.add_argument("--threads", type=int, default=2, help="default: %(default)s")
    parser.add_argument("--against", default="onnxruntime,openvino", help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=2, help="for each contender and case; default: %(default)s")
    parser.add_argument("--rounds", type=int, default=10, help="bursts in that time; default: %(default)s")
    parser.add_argument("--no-check", action="store_true", help="skip the reference run, and so the errors")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every report to this file")
    args = parser.parse_args()

    options = [f"--{name}={getattr(args, name)}" for name in ("threads", "against", "seconds", "rounds")]
    options += ["--no-check"] * args.no_check
    attempts = {case: measure(case, args.batch, options) for case in cases_from_arguments(parser, args)}
    reports = {case: report for case, report in attempts.items() if report is not None}
    if reports:
        print(summarise(reports, args.batch))
    if args.json:
        args.json.write_text(json.dumps({case.name: report for case, report in reports.items()}, indent=2))

    failed = [
        case.name for case, report in attempts.items() if not report or report["contenders"][0]["within_bound"] is False
    ]
    if failed:
        print(f"\nFailed to run, or beyond the error bound: {', '.join(failed)}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
