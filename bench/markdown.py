"""Markdown tables that are also readable as plain text."""

import re
from collections.abc import Iterator, Sequence


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """The first column is aligned left and the others right."""
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]

    def line(cells: Sequence[str]) -> str:
        padded = [cells[0].ljust(widths[0]), *map(str.rjust, cells[1:], widths[1:])]
        return f"| {' | '.join(padded)} |"

    return "\n".join(map(line, [header, rule, *rows]))


def read_tables(page: str) -> Iterator[tuple[str, list[dict[str, str]]]]:
    """Each table, with the heading that it stands under. A row has its cells by column."""
    heading = ""
    for title, lines in re.findall(r"(?m)^#+ (.*)|((?:^\|.*\n)+)", page):
        heading = title or heading
        if lines:
            header, _rule, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines.splitlines())
            yield heading, [dict(zip(header, row, strict=False)) for row in rows]
