"""Turns the reports of `fusewright bench --json` into Markdown."""

from collections.abc import Callable, Mapping
from statistics import geometric_mean
from typing import Any

from .markdown import table
from .zoo import Case

Report = dict[str, Any]
Contender = dict[str, Any]


def summarise(reports: Mapping[Case, Report], batch: int) -> str:
    first = next(iter(reports.values()))
    versions = ", ".join(f"{row['name']} {row['version']}" for row in first["contenders"] if "version" in row)
    sections = [
        f"Batch {batch}, threads {first['threads']}, engine {first['engine']}; {versions}.",
        "Median ms (error against the reference engine; ! is beyond the bound). "
        "The ratio is the fastest peer within the bound, over Fusewright.",
        _table(reports, _time_and_error, {"ratio": _ratio, "of floor": lambda report: _share(report, "floor_ms")}),
        *_conclusions(reports),
        *_unseen(reports),
        "Peak memory in MB (first run in ms: load, compile and one call).",
        _table(reports, lambda row: f"{row['peak_memory_mb']:.0f} ({row['first_run_ms']:.0f})", {}),
        *_notes(reports),
    ]
    return "\n\n".join(sections)


def _table(
    reports: Mapping[Case, Report], cell: Callable[[Contender], str], extra: Mapping[str, Callable[[Report], str]]
) -> str:
    names = [row["name"] for row in next(iter(reports.values()))["contenders"]]
    rows = [
        [
            case.title if case.trained else f"{case.title} (seeded)",
            *("failed" if "failure" in row else cell(row) for row in report["contenders"]),
            *(column(report) for column in extra.values()),
        ]
        for case, report in reports.items()
    ]
    return table(["model", *names, *extra], rows)


def _time_and_error(row: Contender) -> str:
    if row["within_bound"] is None:
        return f"{row['median_ms']:.2f} (unchecked)"
    error = "inf" if row["error"] is None else f"{row['error']:.0e}"
    return f"{row['median_ms']:.2f} ({error}{'' if row['within_bound'] else '!'})"


def _ratio(report: Report) -> str:
    return "none" if report["ratio"] is None else f"{report['ratio']:.2f}"


def _share(report: Report, floor: str) -> str:
    return f"{report[floor] / report['contenders'][0]['median_ms']:.0%}"


def _conclusions(reports: Mapping[Case, Report]) -> list[str]:
    ratios = [report["ratio"] for case, report in reports.items() if report["ratio"] and not case.decoding]
    mean = (
        [f"Geometric mean of {len(ratios)} ratios: {geometric_mean(ratios):.2f}; lowest: {min(ratios):.2f}."]
        if ratios
        else []
    )
    return mean + [
        f"Counted apart, {case.title}: ratio {_ratio(report)}, "
        f"at {_share(report, 'bandwidth_floor_ms')} of the bandwidth floor of its weights."
        for case, report in reports.items()
        if case.decoding
    ]


def _unseen(reports: Mapping[Case, Report]) -> list[str]:
    rows = [
        [
            case.title,
            f"{report['tuning_seconds']:.0f}",
            f"{unseen['median']:.1e}",
            f"{unseen['worst']:.1e}",
            unseen["task"],
        ]
        for case, report in reports.items()
        if (unseen := report.get("unseen"))
    ]
    return [table(["model", "tuning s", "median unseen error", "worst", "as in fp32"], rows)] if rows else []


def _notes(reports: Mapping[Case, Report]) -> list[str]:
    """Each note once, with the cases that it concerns unless it concerns all."""
    cases_by_note: dict[str, list[str]] = {}
    for case, report in reports.items():
        failures = [f"{row['name']} failed: {row['failure']}" for row in report["contenders"] if "failure" in row]
        for note in report["notes"] + failures:
            cases_by_note.setdefault(note, []).append(case.title)
    return [
        note if len(cases) == len(reports) else f"{', '.join(cases)}: {note}" for note, cases in cases_by_note.items()
    ]
