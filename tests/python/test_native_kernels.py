"""The native engine at sizes that fill several blocks, bands and threads, which the random graphs do not reach."""

import time

import numpy as np
import pytest

import fusewright
from native_cases import compile_for, each_instruction_set, weights
from onnx_cases import build, floats, integers, load
from small_models import random_floats

BEST = fusewright.runnable_instruction_sets()[0]


def case(inputs, body, *calls, **initializers):
    """Each call gives the shape of x, or a tuple of the shapes of x and z. The first call's sizes steer compilation."""
    return build(f"({inputs}) => (y) {{ {body} }}", **initializers), calls


CASES = {
    "deep ragged matmul with bias, residual and clamp": case(
        "float[n, 790] x, float[n, 83] z",
        "p = MatMul(x, w) q = Add(p, b) r = Add(z, q) y = Clip(r, low, high)",
        *[([rows, 790], [rows, 83]) for rows in (300, 1, 13)],
        w=weights(790, 83),
        b=weights(83),
        low=floats(-1),
        high=floats(2),
    ),
    "chain through local buffers": case(
        "float[n, s, 96] x",
        """a = MatMul(x, up) g = Erf(a) b = MatMul(g, down) r = Add(b, x)
           y = LayerNormalization(r, scale)""",
        [8, 51, 96],
        [1, 2, 96],
        [3, 67, 96],
        up=weights(96, 130),
        down=weights(130, 96),
        scale=weights(96),
    ),
    "chain through a buffer with several writers": case(
        "float[n, 50] x",
        """h = Tanh(x) a = MatMul(h, u) b = MatMul(h, v) c = Concat<axis = 1>(a, h, b) p = MatMul(c, w)
           y = Concat<axis = 1>(p, a)""",
        [410, 50],
        [5, 50],
        u=weights(50, 64),
        v=weights(50, 7),
        w=weights(121, 70),
    ),
    "rows that read other rows": case(
        "float[n, 64] x",
        """a = MatMul(x, w) r = Slice(a, last, far, zero, last) b = MatMul(r, w) m = ReduceMean<axes = [0]>(b)
           c = Sub(b, m) y = Add(c, a)""",
        [400, 64],
        [2, 64],
        w=weights(64, 64),
        last=integers(-1),
        far=integers(-(2**63)),
        zero=integers(0),
    ),
    "attention": case(
        "float[n, s, 3, 20] x, float[n, 3, t, 20] z",
        """q = Transpose<perm = [0, 2, 1, 3]>(x) k = Transpose<perm = [0, 1, 3, 2]>(z) a = MatMul(q, k) p = Softmax(a)
           o = MatMul(p, z) y = Transpose<perm = [0, 2, 1, 3]>(o)""",
        *[([n, s, 3, 20], [n, 3, t, 20]) for n, s, t in [(8, 33, 17), (2, 70, 300), (2, 2, 64), (1, 1, 1)]],
    ),
    "product of free sizes": case(
        "float[m, k] x, float[k, n] z",
        "y = MatMul(x, z)",
        *[([m, k], [k, n]) for m, k, n in [(2, 3, 2), (270, 530, 70), (7, 1, 130), (5, 0, 3), (0, 4, 3), (9, 257, 1)]],
    ),
    "Winograd with a residual": case(
        "float[n, 17, h, w] x",
        "a = Conv<pads = [1, 1, 1, 1]>(x, f, b) r = Add(a, x) y = Relu(r)",
        [8, 17, 13, 10],
        [1, 17, 1, 1],
        [2, 17, 2, 35],
        f=weights(17, 17, 3, 3),
        b=weights(17),
    ),
    "Winograd with wide products": case(
        "float[n, 50, h, w] x",
        "y = Conv<pads = [0, 2, 1, 0]>(x, f)",
        [1, 50, 5, 6],
        [2, 50, 9, 11],
        f=weights(83, 50, 3, 3),
    ),
    "Winograd with weights that vary": case(
        "float[n, 18, h, w] x, float[83, 18, 3, 3] z",
        "f = Slice(z, last, far, axes, last) y = Conv<pads = [1, 0, 1, 2]>(x, f)",
        *[([n, 18, h, w], [83, 18, 3, 3]) for n, h, w in [(4, 13, 11), (5, 5, 6), (1, 2, 3)]],
        last=integers(-1, -1),
        far=integers(-9, -9),
        axes=integers(2, 3),
    ),
    "Winograd for the gradient of weights": case(
        "float[17, 6, 11, 9] x, float[70, 6, 11, 9] z",
        "y = Conv<pads = [1, 1, 1, 1]>(x, z)",
        ([17, 6, 11, 9], [70, 6, 11, 9]),
    ),
    "Winograd for the gradient of weights on small images": case(
        "float[33, 9, 7, 6] x, float[16, 9, 5, 4] z",
        "y = Conv(x, z)",
        ([33, 9, 7, 6], [16, 9, 5, 4]),
    ),
    "transposed left operand": case(
        "float[k, m] x, float[k, n] z",
        "t = Transpose(x) y = MatMul(t, z)",
        *[([k, m], [k, n]) for k, m, n in [(1700, 150, 70), (1, 150, 70), (0, 9, 9), (5, 1, 30), (900, 23, 830)]],
    ),
    "transposed left operands in a batch, with an epilogue": case(
        "float[b, 810, 3, m] x, float[b, 1, 810, 41] z",
        "t = Transpose<perm = [0, 2, 3, 1]>(x) p = MatMul(t, z) a = Abs(p) y = Mul(p, a)",
        *[([b, 810, 3, m], [b, 1, 810, 41]) for b, m in [(2, 53), (1, 7)]],
    ),
    "deep product in pieces": case(
        "float[6153, 29] x, float[6153, 19] z",
        "t = Transpose(x) p = MatMul(t, z) y = Add(p, b)",
        ([6153, 29], [6153, 19]),
        b=weights(19),
    ),
    "deep product in pieces, of operands as they lie": case(
        "float[1, 13, 4096] x, float[1, 4096, 21] z",
        "y = MatMul(x, z)",
        ([1, 13, 4096], [1, 4096, 21]),
    ),
    "a feeder with other work before its window": case(
        "float[n, 8, 64, 64] x",
        """a = Conv(x, up) r = Relu(a) m = ReduceMax<axes = [0, 1, 2, 3]>(x)
           d = Conv<group = 48, pads = [1, 1, 1, 1]>(r, f) y = Mul(d, m)""",
        [3, 8, 64, 64],
        up=weights(48, 8, 1, 1),
        f=weights(48, 1, 3, 3),
    ),
    "grouped strided convolution": case(
        "float[n, 100, h, w] x",
        "a = Conv<group = 2, strides = [2, 1], pads = [1, 0, 0, 1]>(x, f, b) y = Relu(a)",
        [8, 100, 5, 4],
        [1, 100, 2, 1],
        f=weights(140, 50, 3, 2),
        b=weights(140),
    ),
    "inverted residual": case(
        "float[n, 10, h, w] x",
        """a = Conv(x, up) r = Relu(a) d = Conv<group = 52, pads = [2, 2, 2, 2]>(r, f, b) s = Relu(d)
           p = Conv(s, down) y = Add(p, x)""",
        [8, 10, 9, 19],
        [1, 10, 1, 2],
        up=weights(52, 10, 1, 1),
        f=weights(52, 1, 5, 5),
        b=weights(52),
        down=weights(10, 52, 1, 1),
    ),
    "convolution with weights of free sizes": case(
        "float[n, c, h, w] x, float[m, c, p, q] z",
        "y = Conv(x, z)",
        ([2, 9, 7, 8], [5, 9, 2, 3]),
        ([2, 9, 7, 8], [20, 9, 3, 2]),
        ([3, 4, 7, 8], [5, 4, 2, 3]),
    ),
    "padding that is zero for some sizes": case(
        "float[n, 9, h, w] x",
        """a = Conv<auto_pad = "SAME_UPPER", strides = [2, 2]>(x, f)
           d = Conv<auto_pad = "SAME_LOWER", strides = [2, 2], group = 18>(a, g)
           y = MaxPool<auto_pad = "SAME_UPPER", kernel_shape = [2, 2], strides = [2, 2]>(d)""",
        *[[2, 9, h, w] for h, w in [(17, 33), (16, 32), (18, 31), (3, 4), (1, 2)]],
        f=weights(18, 9, 2, 2),
        g=weights(18, 1, 2, 2),
    ),
    "slices that shrink to one element and to none": case(
        "float[n, m] x",
        """t = Slice(x, three, far, one) u = Transpose(t) g = MatMul(t, u) s = ReduceSum(t, one) e = Exp(t)
           y = Concat<axis = 1>(g, s, e, x)""",
        *[[n, m] for n, m in [(60, 70), (60, 4), (60, 3), (2, 2), (1, 9)]],
        three=integers(3),
        far=integers(2**63 - 1),
        one=integers(1),
    ),
    "free axes that broadcast in some calls": case(
        "float[a, b] x, float[c, d] z",
        "s = Add(x, z) y = Softmax<axis = 0>(s)",
        ([90, 200], [90, 200]),
        ([90, 200], [1, 200]),
        ([90, 1], [1, 200]),
        ([1, 1], [1, 1]),
    ),
}


def feeds(calls):
    for call in calls:
        shapes = call if isinstance(call, tuple) else (call,)
        yield {"xz"[index]: random_floats(*shape, seed=index) for index, shape in enumerate(shapes)}


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-5 * np.abs(expected).max(initial=1), strict=True)


@pytest.mark.parametrize("name", CASES)
def test_every_instruction_set_matches_the_reference(name):
    model, calls = CASES[name]
    reference = load(model)
    expected = [reference.run(feed)[0] for feed in feeds(calls)]
    for instruction_set in fusewright.runnable_instruction_sets():
        native = compile_for(instruction_set, model)
        for feed, result in zip(feeds(calls), expected, strict=True):
            assert_close(native.run(feed)[0], result)


@pytest.mark.parametrize("name", CASES)
def test_bits_do_not_depend_on_the_thread_count(name):
    model, calls = CASES[name]
    results = {}
    for threads in (1, 2, 3, 7, 16):
        native = compile_for(BEST, model, threads)
        results[threads] = [native.run(feed)[0].tobytes() for feed in feeds(calls)]
    assert [threads for threads in results if results[threads] != results[1]] == []


def long_line(count):
    steps = " ".join(f"a{i} = Mul(v{i}, half) v{i + 1} = Add(a{i}, x)" for i in range(count))
    return f"v0 = Relu(x) {steps} y = Neg(v{count})"


def many_layers(count):
    steps = " ".join(f"a{i} = MatMul(v{i}, w) v{i + 1} = Add(a{i}, x)" for i in range(count))
    return f"v0 = Relu(x) {steps} y = Neg(v{count})"


def concatenation(count):
    parts = " ".join(
        f"k{i} = Constant<value_floats = [{i}.0, 1.0, 2.0, 3.0]>() p{i} = Add(x, k{i})" for i in range(count)
    )
    return f"{parts} c = Concat<axis = 1>({', '.join(f'p{i}' for i in range(count))})"


def wide_concatenation(count):
    return f"{concatenation(count)} y = Relu(c)"


def concatenation_with_many_readers(count):
    readers = " ".join(
        f"i{i} = Constant<value_ints = [{4 * i + 2}, 0, 1]>() g{i} = Gather<axis = 1>(c, i{i})" for i in range(count)
    )
    return f"{concatenation(count)} {readers} y = Concat<axis = 0>({', '.join(f'g{i}' for i in range(count))})"


@pytest.mark.parametrize("body", [long_line, many_layers, wide_concatenation, concatenation_with_many_readers])
def test_graphs_of_thousands_of_nodes_compile_in_seconds(body):
    model = build(f"(float[n, 4] x) => (y) {{ {body(2000)} }}", half=floats(0.5), w=weights(4, 4) / 4)
    feed = {"x": random_floats(50, 4)}
    start = time.process_time()
    (actual,) = compile_for(BEST, model, threads=1).run(feed)
    assert time.process_time() - start < 5
    assert_close(actual, load(model).run(feed)[0])


@each_instruction_set
def test_nan_passes_through_a_clamp_in_registers(instruction_set):
    model = build("(float[3, 8] x) => (y) { p = MatMul(x, w) y = Relu(p) }", w=weights(8, 32))
    x = random_floats(3, 8)
    x[1, 2] = np.nan
    (y,) = compile_for(instruction_set, model).run({"x": x})
    assert np.isnan(y).sum(axis=1).tolist() == [0, 32, 0]


@each_instruction_set
@pytest.mark.parametrize("length", [9, 17, 33])
@pytest.mark.parametrize(("to", "dtype"), [(2, np.uint8), (5, np.int16), (6, np.int32)])
def test_a_narrowing_store_of_one_last_lane_stays_in_its_row(instruction_set, length, to, dtype):
    """Each row is stored between parts that were stored before it."""
    graph = f"""(int64[40, {length}] x) => (y) {{
        least = ReduceMin<axes = [1]>(x) moved = Sub(x, least) narrow = Cast<to = {to}>(moved)
        y = Concat<axis = 1>(edge, narrow) }}"""
    edge = np.full((40, 8), 7, dtype)
    x = np.arange(40 * length).reshape(40, length)
    (y,) = compile_for(instruction_set, build(graph, edge=edge)).run({"x": x})
    np.testing.assert_array_equal(y, np.concatenate([edge, x - x[:, :1]], axis=1))
