"""If, Loop and Scan on data, sequences and optionals; and that staged models share code, threads and precisions."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fusewright
from onnx_cases import build, each_engine, floats, integers, load
from small_models import explained, parse, random_floats, relative_error

BRANCHES = """(float[n] x) => (float[m] y) {
    total = ReduceSum<keepdims = 0>(x)
    positive = Greater(total, zero)
    y = If(positive) <
        then_branch = then() => (float[m] twice) { twice = Concat<axis = 0>(x, x) },
        else_branch = else() => (float[m] same) { same = Identity(x) }
    >
}"""

# Appends the sum of the vector to it, until that passes the limit.
GROWING = """(int64 most, float limit, float[n] first) => (float[m] last, float[k] sums, int64[k] counts) {
    last, sums, counts = Loop(most, , first) <body = body(int64 i, bool go, float[m] v)
        => (bool again, float[m] longer, float sum, int64 i) {
        one = ReduceSum(v)
        longer = Concat<axis = 0>(v, one)
        sum = Squeeze(one)
        again = Less(sum, limit)
    }>
}"""

W = random_floats(256, 256, seed=1) / 16
# Applies one dense layer `count` times.
REPEATED = parse(
    """(int64 count, float[n, 256] x) => (float[n, 256] y) {
        halved = Mul(w, half)
        y = Loop(count, , x) <body = body(int64 i, bool go, float[n, 256] h) => (bool go, float[n, 256] next) {
            product = MatMul(h, halved)
            next = Add(product, x)
        }>
    }""",
    w=W,
    half=np.float32(0.5),
)


def repeated_feed(count=5, rows=16, seed=0):
    return {"count": np.array(count), "x": random_floats(rows, 256, seed=seed)}


def repeated_result(feed):
    h = x = feed["x"].astype(np.float64)
    for _ in range(feed["count"]):
        h = h @ W / 2 + x
    return h


needs_int16 = pytest.mark.skipif(
    np.array_equal(*(fusewright.compile(REPEATED, precision=p).run(repeated_feed()) for p in ("fp32", "int16"))),
    reason="needs int16",
)


@each_engine
def test_if_takes_either_branch_and_gives_outputs_of_their_own(engine):
    model = load(build(BRANCHES, zero=np.float32(0)), engine)
    for x, expected in [([1, 2], [1, 2, 1, 2]), ([-1, -2, 0], [-1, -2, 0]), ([3], [3, 3]), ([], [])]:
        given = floats(x)
        (y,) = model.run({"x": given})
        assert y.tolist() == expected
        assert not np.shares_memory(y, given)


@each_engine
def test_a_branch_that_is_not_taken_may_be_wrong(engine):
    graph = """(bool c, float[2] x) => (float[] y) {
        y = If(c) <then_branch = t() => (float[] a) { a = Reshape(x, three) }, else_branch = e() => (three) { }>
    }"""
    model = load(build(graph, three=integers(3)), engine)
    for _ in range(2):
        (y,) = model.run({"c": np.array(False), "x": floats([1, 2])})
        assert y.tolist() == [3]
        y[0] = 0
    with pytest.raises(fusewright.Error, match="If 'y': then_branch: Reshape 'a'"):
        model.run({"c": np.array(True), "x": floats([1, 2])})


@each_engine
def test_a_branch_chosen_by_sizes_may_hold_a_size_from_data(engine):
    graph = """(float[n] x) => (int64[] y) {
        size = Size(x)
        long = Greater(size, two)
        y = If(long) <then_branch = t() => (int64[] a) { a = NonZero(x) }, else_branch = e() => (size) { }>
    }"""
    model = load(build(graph, two=np.array(2)), engine)
    for x, expected in [([0, 1, 1], [[1, 2]]), ([0, 1], 2), ([1, 0, 0, 5], [[0, 3]])]:
        assert model.run({"x": floats(x)})[0].tolist() == expected


@each_engine
@pytest.mark.parametrize(("most", "limit", "steps"), [(3, 1e9, 3), (100, 20, 4), (0, 9, 0), (-1, 9, 0), (40, 1e30, 40)])
def test_a_loop_carries_a_value_that_grows(engine, most, limit, steps):
    feed = {"most": np.array(most), "limit": floats(limit), "first": floats([1, 2])}
    last, sums, counts = load(build(GROWING), engine).run(feed)
    expected = 3 * 2 ** np.arange(steps, dtype=np.float32)
    np.testing.assert_array_equal(sums, expected, strict=True)
    np.testing.assert_array_equal(counts, np.arange(steps), strict=True)
    assert last.tolist() == [1, 2, *expected]


def test_a_longer_loop_generates_no_code():
    model = load(build(GROWING), "native")
    feed = {"limit": floats(1), "first": floats([0, 0])}
    model.run(feed | {"most": np.array(3)})
    variants = model.variant_count
    assert model.run(feed | {"most": np.array(3000)})[0].shape == (3002,)
    assert model.variant_count == variants


@each_engine
def test_carried_values_may_swap_places_or_stay(engine):
    graph = """(int64 count, float[1] a, float[1] b, float[1] c) => (float[1] x, float[1] y, float[1] z) {
        x, y, z = Loop(count, , a, b, c) <body = body(int64 i, bool go, p, q, r) => (go, q, sum, r) { sum = Add(p, q) }>
    }"""
    feed = {"count": np.array(10), "a": floats([0]), "b": floats([1]), "c": floats([7])}
    assert [output.item() for output in load(build(graph), engine).run(feed)] == [55, 89, 7]
    assert (feed["a"].item(), feed["b"].item()) == (0, 1)


@each_engine
@pytest.mark.parametrize(
    ("body", "shape"),
    [
        ("row = Add(x, i)", (0, 0, 3)),
        ("row = Gather(x, i)", (0, 3)),
        ("line = Gather(x, i)  sequence = SequenceConstruct(line)  row = SequenceAt(sequence, i)", (0, 3)),
    ],
)
def test_a_loop_of_no_trips_gives_the_type_that_its_body_would(engine, body, shape):
    graph = f"""(int64 count, int64[n, 3] x) => (rows) {{
        rows = Loop(count, ) <body = each(int64 i, bool go) => (bool go, row) {{ {body} }}>
    }}"""
    (rows,) = load(build(graph), engine).run({"count": np.array(0), "x": np.zeros((0, 3), np.int64)})
    assert (rows.dtype, rows.shape) == (np.int64, shape)


@each_engine
def test_a_scan_of_no_rows_gives_the_type_that_its_body_would(engine):
    graph = """(double[n, 3] x) => (signs) {
        signs = Scan<num_scan_inputs = 1, scan_output_axes = [1], body = each(row) => (sign) { sign = IsNaN(row) }>(x)
    }"""
    (signs,) = load(build(graph), engine).run({"x": np.zeros((0, 3))})
    assert (signs.dtype, signs.shape) == (bool, (3, 0))


@each_engine
def test_nested_loops_read_values_of_every_level(engine):
    graph = """(int64 count, float[n] x) => (float[k] totals) {
        doubled = Add(x, x)
        totals = Loop(count, ) <body = outer(int64 i, bool go) => (bool go, float total) {
            total = Loop(i, , zero) <body = inner(int64 j, bool on, float sum) => (bool on, float next) {
                start = Unsqueeze(j, axes)
                end = Unsqueeze(i, axes)
                part = Slice(doubled, start, end)
                added = ReduceSum<keepdims = 0>(part)
                next = Add(sum, added)
            }>
        }>
    }"""
    x = np.arange(30, dtype=np.float32)
    model = load(build(graph, zero=np.float32(0), axes=integers(0)), engine)
    (totals,) = model.run({"count": np.array(25), "x": x})
    assert totals.tolist() == [sum(2 * x[j:i].sum() for j in range(i)) for i in range(25)]
    assert model.variant_count < 10


@each_engine
def test_a_body_reads_an_optional_input_or_its_default(engine):
    graph = """(int64 count, float[1] step) => (float[1] y) {
        y = Loop(count, , step) <body = body(int64 i, bool go, float[1] v) => (go, next) { next = Add(v, step) }>
    }"""
    model = load(build(graph, step=floats([2])), engine)
    for extra, expected in [({}, 8), ({"step": floats([5])}, 20), ({}, 8)]:
        assert model.run({"count": np.array(3)} | extra)[0].item() == expected


@each_engine
@pytest.mark.parametrize(("axis", "backwards", "output_axis"), [(0, 0, 0), (1, 1, 0), (-1, 0, 1), (1, 1, -1)])
def test_scan_along_any_axis(engine, axis, backwards, output_axis):
    graph = f"""(float[] first, float[a, b, c] x) => (float[] last, float[] sums) {{
        last, sums = Scan(first, x) <
            num_scan_inputs = 1, scan_input_axes = [{axis}], scan_output_axes = [{output_axis}],
            scan_input_directions = [{backwards}], scan_output_directions = [{backwards}],
            body = body(sum, row) => (next, next) {{ next = Add(sum, row) }}
        >
    }}"""
    x = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    rows = np.moveaxis(x, axis, 0)
    last, sums = load(build(graph), engine).run({"first": np.zeros_like(rows[0]), "x": x})
    order = slice(None, None, -1 if backwards else 1)
    np.testing.assert_array_equal(last, rows.sum(0))
    np.testing.assert_array_equal(sums, np.moveaxis(rows[order].cumsum(0)[order], 0, output_axis))


@each_engine
def test_scan_of_opset_8_has_batches_and_lengths(engine):
    graph = """(int64[2] lengths, float[2, 1] first, float[2, 3, 1] x) => (float[2, 1] last, float[2, 3, 1] sums) {
        last, sums = Scan(lengths, first, x) <
            num_scan_inputs = 1, directions = [1], body = body(sum, row) => (next, next) { next = Add(sum, row) }
        >
    }"""
    feed = {"lengths": integers(3, 2), "first": floats([[0], [10]]), "x": floats(range(1, 7)).reshape(2, 3, 1)}
    last, sums = load(build(graph, opset=8), engine).run(feed)
    assert (last[:, 0].tolist(), sums[..., 0].tolist()) == ([6, 19], [[3, 5, 6], [15, 19, 0]])


@each_engine
def test_sequences_are_values(engine):
    graph = """(float[n, 2] x) => (float[] all, float[] other, int64 length, float[] second, bool has) {
        rows = SplitToSequence<keepdims = 0>(x)
        second = SequenceAt(rows, one)
        longer = SequenceInsert(rows, second)
        negated = SequenceMap(rows) <body = body(row) => (minus) { minus = Neg(row) }>
        last = SequenceAt(negated, end)
        beside = SequenceInsert(rows, last)
        shorter = SequenceErase(beside, one)
        wrapped = Optional(longer)
        has = OptionalHasElement(wrapped)
        unwrapped = OptionalGetElement(wrapped)
        same = Identity(unwrapped)
        all = ConcatFromSequence<axis = 1, new_axis = 1>(same)
        other = ConcatFromSequence<axis = 0>(shorter)
        length = SequenceLength(rows)
    }"""
    outputs = load(build(graph, one=np.array(1), end=np.array(-1)), engine).run({"x": floats([[1, 2], [3, 4], [5, 6]])})
    expected = [[[1, 3, 5, 3], [2, 4, 6, 4]], [1, 2, 5, 6, -5, -6], 3, [3, 4], True]
    assert [output.tolist() for output in outputs] == expected


@pytest.mark.parametrize(("split", "shape"), [(1, (3,)), ([1, 1], (3, 1)), (2, (3, 2))])
def test_only_a_split_into_single_rows_drops_the_axis(split, shape):
    graph = "(float[3, 2] x) => (y) { s = SplitToSequence<axis = 1, keepdims = 0>(x, split) y = SequenceAt(s, first) }"
    model = load(build(graph, split=np.array(split), first=np.array(0)))
    assert model.run({"x": random_floats(3, 2)})[0].shape == shape


def test_a_loop_collects_a_long_sequence():
    graph = """(int64 count) => (int64[n] squares) {
        empty = SequenceEmpty<dtype = 7>()
        full = Loop(count, , empty) <body = body(int64 i, bool go, items) => (go, more) {
            square = Mul(i, i)
            more = SequenceInsert(items, square)
        }>
        squares = ConcatFromSequence<axis = 0, new_axis = 1>(full)
    }"""
    (squares,) = load(build(graph), "native").run({"count": np.array(200_000)})
    np.testing.assert_array_equal(squares, np.arange(200_000) ** 2)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = If(x) <then_branch = t() => (x) { }, else_branch = e() => (x) { }>", "If 'y': 'cond' must"),
        ("y = Loop(n, , x) <body = b(i, go) => (go) { }>", "Loop 'y': 'body' must have 3 inputs, not 2"),
        ("y = Loop(n, , x) <body = b(i, go, v) => (go) { }>", "must give a condition and 1 carried"),
        ("y = Loop(n, , x) <body = b(i, go, v) => (v, v) { }>", r"condition must be one bool, but is float32\[2\]"),
        ("y = Loop(n, ) <body = b(i, go) => (go, r) { r = Range(i, n, n) s = Neg(r) }, z = 1>", "attribute 'z'"),
        ("a = Div(n, n) y = Loop(n, ) <body = b(i, go) => (go, r) { r = Range(i, n, a) }>", "'r' is int64.2. in"),
        ("r = Range(n, n, n) y = Scan(x, r) <num_scan_inputs = 2, body = b(p, q) => (p) { }>", "lengths: 2 and 0"),
        ("y = Scan(x) <num_scan_inputs = 2, body = b(p, q) => (p) { }>", "too few inputs"),
        ("s = SequenceConstruct(x) y = SequenceAt(s, n)", "position 3 is out of range for a sequence of 1"),
        ("s = SequenceConstruct(x, n) y = SequenceLength(s)", "a sequence of float32 cannot hold int64"),
        ("s = SequenceConstruct(x) y = Neg(s)", "Neg 'y': 's' is a sequence"),
        ("s = SequenceEmpty() y = ConcatFromSequence<axis = 0>(s)", "the sequence is empty"),
        ("y = SequenceLength(x)", "input 0 is not a sequence"),
    ],
)
def test_misuse_names_the_node_and_the_cause(nodes, message):
    with pytest.raises(fusewright.Error, match=message):
        load(build(f"(float[2] x, int64 n) => (float[] y) {{ {nodes} }}")).run({"x": floats([1, 2]), "n": np.array(3)})


def test_many_threads_share_a_staged_model():
    model = fusewright.compile(REPEATED, threads=2)
    feeds = [repeated_feed(seed % 7, 1 + seed % 23, seed) for seed in range(200)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(model.run, feeds))
    assert max(relative_error(y, repeated_result(feed)) for (y,), feed in zip(results, feeds, strict=True)) < 1e-5


def test_explain_sums_up_a_loop_whose_outer_weights_are_packed():
    model = fusewright.compile(REPEATED)
    assert explained(model, repeated_feed(), "stage") == ["MatMul 'product' to Add 'next'"]
    assert explained(fusewright.compile(REPEATED, precision="fp16"), repeated_feed(), "layers")[0].startswith("1 ")
    kernels = [line for line in model.explain(repeated_feed()).splitlines() if "matmul 16x256x256" in line]
    assert len(kernels) == 1
    assert ", 5 times" in kernels[0]


@needs_int16
def test_a_layer_in_a_loop_is_tuned_and_its_plan_is_kept(tmp_path):
    feed = repeated_feed(seed=9)
    samples = [repeated_feed(seed=seed) for seed in range(4)]
    model = fusewright.compile(REPEATED, tolerance=1e-2, samples=samples, pins={"product": "int16"})
    assert 1e-5 < model.plan.error < 1e-2
    model.plan.save(tmp_path / "plan.json")
    (y,) = fusewright.compile(REPEATED, plan=tmp_path / "plan.json").run(feed)
    np.testing.assert_array_equal(y, model.run(feed)[0])
    assert 1e-5 < relative_error(y, repeated_result(feed)) < 1e-2
    with pytest.raises(fusewright.Error, match="the pins alone"):
        fusewright.compile(REPEATED, tolerance=1e-6, samples=samples, pins={"product": "int16"})


@needs_int16
def test_an_index_is_judged_on_floats_from_an_earlier_stage():
    source = parse(
        """(float[n, 256] x, int64[1] k) => (int64[] y) {
            logits = MatMul(x, w) more = Add(k, k) best, y = TopK(logits, more)
        }""",
        w=W,
    )
    samples = [{"x": random_floats(2, 256, seed=seed), "k": integers(1)} for seed in range(4)]
    assert fusewright.compile(source, tolerance=1e-2, samples=samples, pins={"logits": "int16"}).plan.error > 1e-5
