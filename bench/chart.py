"""Writes docs/speed.svg and the README's table of ratios, from the tables of docs/benchmarks.md."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from .markdown import read_tables, table

ROOT = Path(__file__).parents[1]

_CHARTED = {"fp32": "#33619c", "Tolerance 1e-3": "#d9822b", "Tolerance 1e-2": "#94a3b8"}
_WIDTH, _LEFT, _TOP, _BASE, _HEIGHT = 820, 36, 40, 240, 320


@dataclass(frozen=True)
class Ratios:
    by_model: dict[str, float]

    @property
    def decoding(self) -> float:
        return next(ratio for name, ratio in self.by_model.items() if name.endswith("decode"))

    @property
    def others(self) -> list[float]:
        return [ratio for name, ratio in self.by_model.items() if not name.endswith("decode")]


def read_ratios(page: str) -> dict[str, Ratios]:
    def ratios(heading: str, column: str) -> Ratios:
        rows = next(rows for title, rows in read_tables(page) if title == heading and column in rows[0])
        return Ratios({row["Model"]: float(row[column]) for row in rows if "Mean" not in row["Model"]})

    return {
        "fp32": ratios("fp32", "Ratio"),
        "Tolerance 1e-3": ratios("1e-3", "Ratio"),
        "Tolerance 1e-2": ratios("1e-2", "Ratio"),
        "fp32, plain AVX-512": ratios("fp32", "`avx512`"),
        "AVX2: fp32": ratios("fp32 on Zen 3", "Ratio"),
        "AVX2: tolerance 1e-3": ratios("1e-3 on Zen 3", "Ratio"),
        "AVX2: tolerance 1e-2": ratios("1e-2 on Zen 3", "Ratio"),
    }


def chart(settings: dict[str, Ratios]) -> str:
    models = list(settings["fp32"].by_model)
    most = math.ceil(max(max(settings[name].by_model.values()) for name in _CHARTED))
    pitch = (_WIDTH - _LEFT) / len(models)
    bar = pitch / (len(_CHARTED) + 1)

    def height(ratio: float) -> float:
        return (_BASE - _TOP) * ratio / most

    def text(x: float, y: float, words: str, style: str = "") -> str:
        return f'<text x="{x:.0f}" y="{y:.0f}"{style}>{words}</text>'

    def rule(ratio: int, style: str) -> str:
        return f'<path d="M{_LEFT} {_BASE - height(ratio):.0f}H{_WIDTH - 4}" {style}/>'

    parts = ['<rect width="100%" height="100%" fill="#fff"/>', text(8, 20, "Speed over the fastest peer")]
    for ratio in range(most + 1):
        parts += [rule(ratio, 'stroke="#e3e7ec"'), text(10, _BASE - height(ratio) + 4, f"{ratio}x")]
    for series, (name, colour) in enumerate(_CHARTED.items()):
        legend = _WIDTH - 130 * (len(_CHARTED) - series)
        parts += [f'<path d="M{legend} 10h11v11h-11z" fill="{colour}"/>', text(legend + 16, 20, name)]
        bars = (
            f"M{_LEFT + place * pitch + (series + 0.5) * bar:.0f} {_BASE}"
            f"v-{height(settings[name].by_model[model]):.0f}h{bar - 1:.0f}V{_BASE}z"
            for place, model in enumerate(models)
        )
        parts.append(f'<path d="{"".join(bars)}" fill="{colour}"/>')
    parts.append(rule(1, 'stroke="#1c2430" stroke-dasharray="4 3"'))
    for place, model in enumerate(models):
        x, y = _LEFT + (place + 0.75) * pitch, _BASE + 14
        parts.append(text(x, y, model, f' text-anchor="end" transform="rotate(-28 {x:.0f} {y})"'))
    size = f'viewBox="0 0 {_WIDTH} {_HEIGHT}" width="{_WIDTH}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12" fill="#1c2430">'
    return "\n".join([opening, *parts, "</svg>\n"])


def headline(settings: dict[str, Ratios]) -> str:
    rows = [
        [name, *(f"{ratio:.2f}x" for ratio in (geometric_mean(ratios.others), min(ratios.others), ratios.decoding))]
        for name, ratios in settings.items()
    ]
    return table(["", "Geometric mean", "Lowest", "Decoding"], rows)


def updated_files() -> dict[Path, str]:
    settings = read_ratios((ROOT / "docs/benchmarks.md").read_text())
    readme = re.sub(
        r"(?m)^\| +\| Geometric mean .*\n(\|.*\n)*", headline(settings) + "\n", (ROOT / "README.md").read_text()
    )
    return {ROOT / "docs/speed.svg": chart(settings), ROOT / "README.md": readme}


if __name__ == "__main__":
    for path, content in updated_files().items():
        path.write_text(content)
