"""The native engine's own transcendentals, powers and remainders, against NumPy in a wider type."""

import math

import numpy as np
import pytest

from native_cases import compile_for, each_instruction_set
from onnx_cases import build

TYPE_NAMES = {np.float32: "float", np.float64: "double"}
each_type = pytest.mark.parametrize("dtype", TYPE_NAMES)

# With the most units in the last place by which each may err.
FUNCTIONS = {
    "Exp": (np.exp, 4),
    "Log": (np.log, 3),
    "Tanh": (np.tanh, 7),
    "Erf": (np.vectorize(math.erf), 7),
    "Sigmoid": (lambda x: 1 / (1 + np.exp(-x)), 5),
    "Elu": (lambda x: np.where(x < 0, np.expm1(x), x), 5),
    "Softplus": (lambda x: np.logaddexp(x, 0), 7),
    "Sin": (np.sin, 3),
    "Cos": (np.cos, 3),
    "Tan": (np.tan, 5),
    "Asin": (np.arcsin, 3),
    "Acos": (np.arccos, 3),
    "Atan": (np.arctan, 3),
    "Sinh": (np.sinh, 5),
    "Cosh": (np.cosh, 4),
    "Asinh": (np.arcsinh, 5),
    "Acosh": (np.arccosh, 5),
    "Atanh": (np.arctanh, 5),
}


def widen(x):
    return x.astype(np.float64 if x.dtype == np.float32 else np.longdouble)


def any_bits(dtype, count, seed=0):
    return np.frombuffer(np.random.default_rng(seed).bytes(count * dtype().itemsize), dtype)


def special_values(dtype):
    limits = np.finfo(dtype)
    whole = 1 / limits.eps
    sizes = [0, limits.smallest_subnormal, limits.tiny, 0.5, 1 - limits.epsneg, 1, 1 + limits.eps, 2, 2.5, 3]
    sizes += [whole - 0.5, whole + 1, 2 * whole, limits.max, np.inf, np.nan]
    return np.array([*sizes, *np.negative(sizes)], dtype)


def arguments(dtype):
    logarithm_limit = 1.2 * np.log(np.finfo(dtype).max)
    near_one = 1 + np.outer([-1, 1], np.logspace(-16, 0, 500)).ravel()
    quarter_turns = np.concatenate([np.arange(3000), np.geomspace(3000, 1e9, 3000).round()]) * (np.pi / 2)
    # No float of either type is nearer to a multiple of pi / 2.
    nearest_to_quarter_turns = [16367173 * 2.0**72, 6381956970095103 * 2.0**797]
    lines = [np.linspace(-end, end, 8001) for end in (1.1, 7, logarithm_limit)]
    parts = [any_bits(dtype, 20_000), *lines, near_one, quarter_turns, nearest_to_quarter_turns, special_values(dtype)]
    return np.concatenate(parts, dtype=dtype)


def assert_within(units, found, exact, *operands):
    """Infinities, NaN and the signs of zeros must be those of `exact`."""
    rounded = exact.astype(found.dtype)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(found[~finite], rounded[~finite])
    np.testing.assert_array_equal(np.signbit(found[exact == 0]), np.signbit(exact[exact == 0]))
    errors = np.where(finite, np.abs(found - exact) / np.spacing(np.nextafter(np.abs(rounded), 0)), 0)
    assert errors.max() <= units, f"at {[operand[errors.argmax()] for operand in operands]}"


def run_binary(instruction_set, op, a, b):
    name = TYPE_NAMES[a.dtype.type]
    model = build(f"({name}[n] a, {name}[m] b) => (y) {{ y = {op}(a, b) }}")
    return compile_for(instruction_set, model).run({"a": a, "b": b})[0]


def with_special_pairs(dtype, *pairs):
    specials = [grid.ravel() for grid in np.meshgrid(special_values(dtype), special_values(dtype))]
    return (np.concatenate(side, dtype=dtype) for side in zip(specials, *pairs, strict=True))


@each_instruction_set
@each_type
@pytest.mark.parametrize("op", FUNCTIONS)
@np.errstate(all="ignore")
def test_transcendentals_hold_over_the_whole_range(instruction_set, dtype, op):
    function, units = FUNCTIONS[op]
    x = arguments(dtype)
    exact = function(widen(x))
    model = build(f"({TYPE_NAMES[dtype]}[n] x) => (y) {{ y = {op}(x) }}", opset=22)
    (y,) = compile_for(instruction_set, model).run({"x": x})
    if op == "Sigmoid":
        exact = np.where((exact < np.finfo(dtype).tiny) & (y == 0), 0, exact)
    assert_within(units, y, exact, x)


@each_instruction_set
@each_type
@np.errstate(all="ignore")
def test_powers_hold_over_the_whole_range(instruction_set, dtype):
    random = np.random.default_rng(1)
    bases = np.concatenate([np.abs(any_bits(dtype, 10_000)), random.uniform(0.5, 2, 20_000)], dtype=dtype)
    bases[-1000:] = 1 + np.arange(-500, 500) * np.finfo(dtype).eps
    in_range = random.uniform(-1.2, 1.1, len(bases)) * np.log(np.finfo(dtype).max) / np.log(bases)
    wild = any_bits(dtype, 5000, 2), any_bits(dtype, 5000, 3)
    a, b = with_special_pairs(dtype, (bases, in_range), (-bases, in_range.round()), wild)
    # A signalling NaN would make C's pow(1, NaN) a NaN too.
    a, b = (np.where(np.isnan(x), np.nan, x) for x in (a, b))
    assert_within(1.5, run_binary(instruction_set, "Pow", a, b), widen(a) ** widen(b), a, b)


@each_instruction_set
@each_type
def test_powers_that_are_floats_are_exact(instruction_set, dtype):
    limit = 2 / float(np.finfo(dtype).eps)
    cases = [(base, n, base**n) for base in range(-300, 300) for n in range(54) if abs(base**n) <= limit]
    cases += [(root * root, 1.5, root**3) for root in range(256)] + [(2, n, 2.0**n) for n in range(-149, 128)]
    a, b, exact = (np.array(column, dtype) for column in zip(*cases, strict=True))
    np.testing.assert_array_equal(run_binary(instruction_set, "Pow", a, b), exact)


@each_instruction_set
@each_type
@np.errstate(all="ignore")
def test_remainders_are_exact(instruction_set, dtype):
    random = np.random.default_rng(1)
    divisors = random.uniform(-4, 4, 5000).astype(dtype)
    near_multiples = divisors * random.integers(0, 2 ** random.integers(1, 40, 5000)), divisors
    a, b = with_special_pairs(dtype, (any_bits(dtype, 20_000, 2), any_bits(dtype, 20_000, 3)), near_multiples)
    assert_within(0, run_binary(instruction_set, "Mod<fmod = 1>", a, b), np.fmod(a, b), a, b)


@each_instruction_set
@each_type
@np.errstate(all="ignore")
def test_functions_take_single_lanes_and_constants(instruction_set, dtype):
    name = TYPE_NAMES[dtype]
    model = build(
        f"""({name}[n, 1] row, {name}[n, 40] x) => (sine, power, remainder, of_constant, by_constant) {{
            s = Sin(row)  sine = Mul(s, x)
            p = Pow(row, row)  power = Mul(p, x)
            r = Mod<fmod = 1>(row, c)  remainder = Mul(r, x)
            of_constant = Pow(c, x)
            by_constant = Mod<fmod = 1>(c, x)
        }}""",
        c=np.array(1.7, dtype),
    )
    row, c = np.array([[0.3], [7.5], [-3], [1e30]], dtype), dtype(1.7)
    x = np.linspace(-5, 5, 160, dtype=dtype).reshape(4, 40)
    expected = np.sin(row) * x, row**row * x, np.fmod(row, c) * x, c**x, np.fmod(c, x)
    for found, wanted in zip(compile_for(instruction_set, model).run({"row": row, "x": x}), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=4 * np.finfo(dtype).eps, strict=True)
