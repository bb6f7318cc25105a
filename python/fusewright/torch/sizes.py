"""PyTorch's symbolic sizes. Sums, products and quotients of them are compiled; Python computes any other formula."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import sympy
import torch
from torch.utils._sympy import functions
from torch.utils._sympy.printers import PythonPrinter

Size: TypeAlias = Any
"""A number, or a SymPy expression."""

SYMBOLIC_TYPES = (torch.SymInt, torch.SymFloat, torch.SymBool)

_GUESSED_SIZE = 64
_OPS = {
    sympy.Add: "Add",
    sympy.Mul: "Mul",
    sympy.Pow: "Mul",
    functions.FloorDiv: "FloorDiv",
    functions.CleanDiv: "FloorDiv",
    functions.Mod: "Mod",
    functions.PythonMod: "Mod",
    functions.Max: "Max",
    functions.Min: "Min",
}


def size_of(value: Any) -> Size:
    """From a number, a SymInt or its like, or an expression that may have turned out constant."""
    if isinstance(value, SYMBOLIC_TYPES):
        value = value.node.expr
    if not isinstance(value, sympy.Basic) or value.free_symbols:
        return value
    if isinstance(value, sympy.logic.boolalg.BooleanAtom):
        return bool(value)
    return int(value) if value.is_integer else float(value)


def shape_of(tensor: torch.Tensor) -> tuple[Size, ...]:
    return tuple(map(size_of, tensor.shape))


def is_static(sizes: Iterable[Size]) -> bool:
    return not any(isinstance(size, sympy.Basic) for size in sizes)


def hint(value: Any) -> int:
    """What a size was when it was traced, or a guess if it depends on data. Unlike `int`, it adds no guard."""
    if not isinstance(value, torch.SymInt):
        return int(value)
    if value.node.hint is not None:
        return int(value.node.hint)
    formula = value.node.expr
    return int(formula.xreplace(dict.fromkeys(formula.free_symbols, sympy.Integer(_GUESSED_SIZE))))


def floor_div(size: Any, divisor: int) -> Size:
    return size_of(functions.FloorDiv(size_of(size), divisor))


def is_real(size: Size) -> bool:
    return isinstance(size, sympy.Expr) and not size.is_integer


def parts_of(size: Size) -> tuple[str, list[Size]] | None:
    """The op and the operands of a formula that is compiled."""
    op = _OPS.get(type(size))
    if op is None or not size.is_integer or not all(part.is_integer for part in size.args):
        return None
    if isinstance(size, sympy.Pow):
        return (op, [size.base] * int(size.exp)) if size.exp.is_Integer else None
    return op, list(map(size_of, size.args))


def leaves(size: Size) -> set[Size]:
    """The symbols, and the formulas that are not compiled, that a size is made of."""
    if is_static([size]):
        return set()
    parts = parts_of(size)
    return {size} if parts is None else set().union(*map(leaves, parts[1]))


def as_function(size: Size, symbols: Sequence[Size]) -> Callable[..., Any]:
    """Computes the formula from the symbols' values, as the traced program did."""
    function = sympy.lambdify(symbols, size, [{"math": math, "torch": torch}], PythonPrinter())

    def formula(*values: Any) -> Any:
        return function(*values)

    return formula
