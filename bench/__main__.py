"""Prepares the zoo, runs `fusewright bench` on each case and prints Markdown tables."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from . import BUILD
from .summary import Report, summarise
from .zoo import BATCHES, Case, add_case_arguments, cases_from_arguments


def tune(case: Case, tolerance: float, threads: int, folder: Path) -> Path:
    """Tunes on the items of the largest batch but the first, which is the one that is measured. Returns the plan."""
    print(f"tuning {case.name}", file=sys.stderr)
    feed = case.feed(max(BATCHES))
    for item in range(1, max(BATCHES)):
        sample = folder / f"item-{item}"
        sample.mkdir()
        for name, array in feed.items():
            np.save(sample / f"{name}.npy", array[item : item + 1])
    plan = folder / "plan.json"
    command = [BUILD / "fusewright", "tune", case.model_path, "--samples", folder, "--output", plan]
    options = [f"--tolerance={tolerance}", f"--threads={threads}"]
    subprocess.run([*map(str, command), *options], stdout=sys.stderr, check=True)
    return plan


def measure(case: Case, batch: int, options: list[str]) -> Report | None:
    """None if the program gave no report; it has then said why on stderr."""
    print(f"measuring {case.name}", file=sys.stderr)
    command = [BUILD / "fusewright", "bench", case.model_path, "--inputs", case.inputs_dir(batch), "--json"]
    result = subprocess.run([*map(str, command), *options], stdout=subprocess.PIPE, check=False)
    return json.loads(result.stdout) if result.stdout else None


def tune_and_measure(case: Case, tolerance: float, threads: int, options: list[str]) -> Report | None:
    with tempfile.TemporaryDirectory() as folder:
        try:
            plan = tune(case, tolerance, threads, Path(folder))
        except subprocess.CalledProcessError:
            return None
        return measure(case, 1, [*options, f"--plan={plan}"])


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add_case_arguments(parser)
    parser.add_argument("--batch", type=int, choices=BATCHES, default=1, help="default: %(default)s")
    parser.add_argument("--threads", type=int, default=2, help="default: %(default)s")
    parser.add_argument("--against", default="onnxruntime,openvino", help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=2, help="for each contender and case; default: %(default)s")
    parser.add_argument("--rounds", type=int, default=10, help="bursts in that time; default: %(default)s")
    parser.add_argument("--tolerance", type=float, help="tune each case to this error, and hold every peer to it")
    parser.add_argument("--no-check", action="store_true", help="skip the reference run, and so the errors")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every report to this file")
    args = parser.parse_args()
    if args.tolerance is not None and args.batch != 1:
        parser.error("--tolerance needs --batch 1, since it tunes on the other items of the largest batch")

    options = [f"--{name}={getattr(args, name)}" for name in ("threads", "against", "seconds", "rounds")]
    options += ["--no-check"] * args.no_check
    attempts = {
        case: measure(case, args.batch, options)
        if args.tolerance is None
        else tune_and_measure(case, args.tolerance, args.threads, options)
        for case in cases_from_arguments(parser, args)
    }
    reports = {case: report for case, report in attempts.items() if report is not None}
    if reports:
        if args.tolerance is not None:
            print(f"Tolerance {args.tolerance:g}, tuned on {max(BATCHES) - 1} other inputs of each case.\n")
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
