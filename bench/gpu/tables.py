"""The results of races as Markdown."""

from collections.abc import Sequence
from statistics import geometric_mean

from ..markdown import table
from .race import OURS, Result, Standings

FP32_BOUND = 1e-4


def cell(result: Result, bound: float = float("inf")) -> str:
    if result.failure:
        return "failed"
    return f"{1e3 * result.seconds:.3f} ({result.error:.0e}{'' if result.error <= bound else '!'})"


def model_table(standings: Sequence[Standings], ours: str, peers: Sequence[str], bound: float) -> str:
    ratios = [_ratio(row, ours, peers, bound) for row in standings]
    rows = [
        [row.case, *(cell(row.results[name], bound) for name in [ours, *peers]), _format(ratio)]
        for row, ratio in zip(standings, ratios, strict=True)
    ]
    legend = (
        f"Median ms a call, seeded weights (error against float64; ! is beyond {bound:.0e}). "
        "The ratio is the fastest peer within that, over Fusewright."
    )
    return "\n\n".join([legend, table(["model", ours, *peers, "ratio"], rows), *_mean(ratios)])


def kernel_table(standings: Sequence[Standings], peers: Sequence[str], bandwidth: float) -> str:
    def share(row: Standings, name: str) -> str:
        result = row.results[name]
        return cell(result) if result.failure else f"{cell(result)} {row.moved_bytes / result.seconds / bandwidth:.0%}"

    ratios = [_ratio(row, OURS, peers, 1e-3) for row in standings]  # Rounding to float16 alone gives 2e-4.
    rows = [
        [row.case, f"{row.moved_bytes / 1e6:.0f}", *(share(row, name) for name in [OURS, *peers]), _format(ratio)]
        for row, ratio in zip(standings, ratios, strict=True)
    ]
    legend = f"Median ms (error against float64), and the share of the {bandwidth / 1e9:.0f} GB/s that a copy reaches."
    return "\n\n".join([legend, table(["kernel", "MB", OURS, *peers, "ratio"], rows), *_mean(ratios)])


def _ratio(row: Standings, ours: str, peers: Sequence[str], bound: float) -> float | None:
    times = {name: r.seconds for name, r in row.results.items() if not r.failure and r.error <= bound}
    best = min((times[name] for name in peers if name in times), default=None)
    return best / times[ours] if best and ours in times else None


def _format(ratio: float | None) -> str:
    return "none" if ratio is None else f"{ratio:.2f}"


def _mean(ratios: Sequence[float | None]) -> list[str]:
    known = [ratio for ratio in ratios if ratio]
    return (
        [f"Geometric mean of {len(known)} ratios: {geometric_mean(known):.2f}; lowest: {min(known):.2f}."]
        if known
        else []
    )
