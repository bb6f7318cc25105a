"""The ranges of sizes that an engine is built for."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..._core import Value

Shapes = Sequence[tuple[int, ...]]


class Range(NamedTuple):
    least: int
    usual: int
    most: int


Profile = dict[str, Range]
"""By the symbol of each free axis."""


def exactly(inputs: Sequence[Value], shapes: Shapes) -> Profile:
    return {
        symbol: Range(size, size, size)
        for value, shape in zip(inputs, shapes, strict=True)
        for symbol, size in zip(value.symbols, shape, strict=True)
        if symbol
    }


def covers(profile: Profile, wanted: Profile) -> bool:
    return all(profile[symbol].least <= size.usual <= profile[symbol].most for symbol, size in wanted.items())


def widened(wanted: Profile, earlier: Mapping[str, Range]) -> Profile:
    """Also covers the earlier ranges. One that a size falls outside at least doubles, so that few engines are built."""
    profile = {}
    for symbol, (_, size, _) in wanted.items():
        least, _, most = earlier.get(symbol, wanted[symbol])
        least = least if size >= least else max(1, min(size, least // 2))
        profile[symbol] = Range(least, size, most if size <= most else max(size, 2 * most))
    return profile


def shapes_of(value: Value, profile: Profile) -> Shapes:
    """The least, the usual and the largest."""
    axes = [profile[symbol] if symbol else (size,) * 3 for symbol, size in zip(value.symbols, value.shape, strict=True)]
    return list(zip(*axes, strict=True))
