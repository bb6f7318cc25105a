"""Prepares the zoo, runs `fusewright bench` on each case and prints Markdown tables."""

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from time import perf_counter

import numpy as np

from . import BUILD
from .summary import Report, summarise
from .zoo import BATCHES, Case, add_case_arguments, cases_from_arguments
from .zoo.quantisers import QUANTISED_FORMS, int8_peers, quantised


def tune(case: Case, tolerance: float, threads: int, folder: Path) -> Path:
    """Returns the plan."""
    print(f"tuning {case.name}", file=sys.stderr)
    for index, sample in enumerate(case.samples()):
        (folder / f"sample-{index}").mkdir()
        for name, array in sample.items():
            np.save(folder / f"sample-{index}" / f"{name}.npy", array)
    plan = folder / "plan.json"
    command = [BUILD / "fusewright", "tune", case.model_path, "--samples", folder, "--output", plan]
    options = [f"--tolerance={tolerance}", f"--threads={threads}"]
    subprocess.run([*map(str, command), *options], stdout=sys.stderr, check=True)
    return plan


def measure(case: Case, batch: int, options: list[str]) -> Report | None:
    """None if the program gave no report; it has then said why on stderr."""
    print(f"measuring {case.title}", file=sys.stderr)
    command = [BUILD / "fusewright", "bench", case.model_path, "--inputs", case.inputs_dir(batch), "--json"]
    result = subprocess.run([*map(str, command), *options], stdout=subprocess.PIPE, check=False)
    return json.loads(result.stdout) if result.stdout else None


def tune_and_measure(case: Case, args: argparse.Namespace, options: list[str]) -> Report | None:
    peers = [f"--quantised={peer}={file}" for peer, file in int8_peers(case).items()] if args.int8_peers else []
    with tempfile.TemporaryDirectory() as folder:
        start = perf_counter()
        try:
            plan = tune(case, args.tolerance, args.threads, Path(folder))
        except subprocess.CalledProcessError:
            return None
        seconds = perf_counter() - start
        report = measure(case, args.batch, [*options, *peers, f"--plan={plan}"])
        if report is None or not args.unseen:
            return report
        from .budget import check_unseen

        return report | {"tuning_seconds": seconds, "unseen": check_unseen(case, plan, args.threads)}


def quantised_cases(cases: list[Case]) -> list[Case]:
    """The files that the peers' quantisers make of those cases which have any listed."""
    return [
        replace(case, model_path=quantised(case, file), variant=Path(file).stem)
        for case in cases
        for file in QUANTISED_FORMS.get(case.name, ())
    ]


def has_failed(report: Report | None) -> bool:
    if report is None or report["contenders"][0]["within_bound"] is False:
        return True
    return "unseen" in report and report["unseen"]["worst"] > report["error_bound"]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add_case_arguments(parser)
    parser.add_argument("--batch", type=int, choices=BATCHES, default=1, help="default: %(default)s")
    parser.add_argument("--threads", type=int, default=2, help="default: %(default)s")
    parser.add_argument("--against", default="onnxruntime,openvino", help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=2, help="for each contender and case; default: %(default)s")
    parser.add_argument("--rounds", type=int, default=10, help="bursts in that time; default: %(default)s")
    parser.add_argument("--tolerance", type=float, help="tune each case to this error, and hold every peer to it")
    parser.add_argument("--int8-peers", action="store_true", help="with a tolerance: also run the peers' own int8")
    parser.add_argument("--unseen", action="store_true", help="with a tolerance: check the plan on more real inputs")
    parser.add_argument("--quantised", action="store_true", help="run the files that the peers' quantisers write")
    parser.add_argument("--no-check", action="store_true", help="skip the reference run, and so the errors")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every report to this file")
    args = parser.parse_args()

    options = [f"--{name}={getattr(args, name)}" for name in ("threads", "against", "seconds", "rounds")]
    options += ["--no-check"] * args.no_check
    cases = cases_from_arguments(parser, args)
    attempts = {
        case: measure(case, args.batch, options) if args.tolerance is None else tune_and_measure(case, args, options)
        for case in (quantised_cases(cases) if args.quantised else cases)
    }
    reports = {case: report for case, report in attempts.items() if report is not None}
    if reports:
        if args.tolerance is not None:
            print(f"Tolerance {args.tolerance:g}, tuned one at a time on items 2 to {max(BATCHES)} of each case.\n")
        print(summarise(reports, args.batch))
    if args.json:
        args.json.write_text(json.dumps({case.title: report for case, report in reports.items()}, indent=2))

    failed = [case.title for case, report in attempts.items() if has_failed(report)]
    if failed:
        print(f"\nFailed to run, or beyond the error bound: {', '.join(failed)}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
