"""Stitching, long reductions, shared passes, parallel fusion, recomputing and assignment in place."""

import mmap
from pathlib import Path

import numpy as np
import pytest

import fusewright
from kernel_cases import check, composite, constant, load, operator, tensor
from native_cases import BEST, compile_for, each_instruction_set, launches
from onnx_cases import build, integers
from random_graphs.training import training_graph
from small_models import parse, random_floats

BATCH_NORM = """mean = ReduceMean<axes = [0]>(x) d = Sub(x, mean) squares = Mul(d, d)
                variance = ReduceMean<axes = [0]>(squares) deviation = Sqrt(variance) y = Div(d, deviation)"""


def rewrites(capfd, model):
    compile_for(BEST, model, print_passes=True)
    return [line.split(": ", 1)[1] for line in capfd.readouterr().err.splitlines() if line.startswith("rewrite ")]


@pytest.mark.parametrize("groups", [1, 8, 80, 3])
def test_an_exported_group_norm_leaves_the_channels_last(groups):
    """Three groups cut across the channels, so they are no group norm."""
    text = """(float[n, 16, 6, w] x) => (y) { image = Conv(x, widen) merged = Reshape(image, shape)
              standard = InstanceNormalization(merged, scale, bias) sizes = Shape(image)
              back = Reshape(standard, sizes) y = Conv(back, narrow) }"""
    constants = {"widen": random_floats(80, 16, 1, 1), "narrow": random_floats(16, 80, 1, 1)}
    scale, bias = random_floats(2, groups)
    model = build(text, shape=integers(0, groups, -1), scale=scale, bias=bias, **constants)
    compiled, reference = compile_for(BEST, model), fusewright.compile(model.SerializeToString(), engines=["reference"])
    for shape in ((2, 16, 6, 24), (1, 16, 6, 5)):
        x = random_floats(*shape)
        merged = np.einsum("nchw,oc->nohw", x, constants["widen"][..., 0, 0]).reshape(len(x), groups, -1)
        standard = (merged - merged.mean(2, keepdims=True)) / np.sqrt(merged.var(2, keepdims=True) + 1e-5)
        back = (standard * scale[:, None] + bias[:, None]).reshape(len(x), 80, *shape[2:])
        expected = np.einsum("nchw,oc->nohw", back, constants["narrow"][..., 0, 0])
        for engine in (compiled, reference):
            np.testing.assert_allclose(engine.run({"x": x})[0], expected, atol=1e-5 * abs(expected).max())
    if groups != 3:
        assert compiled.explain({"x": random_floats(2, 16, 6, 24)}).count(" transpose ") == 2  # Of x and of y.


def test_reductions_and_what_they_feed_are_one_loop():
    model = build(f"(float[40, 96] x) => (y) {{ {BATCH_NORM} }}", opset=17)
    assert launches(model) == ["loop 40x96 reduce-add,div,sub,mul,sqrt"]


@each_instruction_set
@pytest.mark.parametrize(
    ("shape", "axes"),
    [([200_003], [0]), ([3, 150_001], [1]), ([3001, 70], [0]), ([50, 3, 2001], [0, 2]), ([7, 3, 901, 40], [0, 2])],
)
def test_a_long_reduction_is_cut_into_pieces_that_threads_do_not_change(instruction_set, shape, axes):
    model = build(f"(float{shape} x) => (y) {{ y = ReduceSum(x, axes) }}", axes=integers(*axes))
    x = np.abs(random_floats(*shape))
    first, *others = (compile_for(instruction_set, model, threads).run({"x": x})[0] for threads in (1, 2, 5))
    np.testing.assert_allclose(first, x.sum(tuple(axes), np.float64, keepdims=True), rtol=1e-6)
    for other in others:
        np.testing.assert_array_equal(other, first)
    if instruction_set == BEST:
        assert " ".join(launches(model)).count("reduce-add") == 2


def test_a_row_that_was_short_at_first_is_cut_when_it_is_long():
    model = compile_for(BEST, build("(int64[n] x) => (y) { y = ReduceSum(x) }"))
    for count in (3, 4096, 100_001):
        assert model.run({"x": np.arange(count)})[0] == count * (count - 1) // 2
    assert model.variant_count == 1
    assert "loop 25x4096 reduce-add" in model.explain()


def test_a_sum_over_broadcast_operands_keeps_no_partial_results():
    model = build("(double[8, 2048] a, double[2048, 256] b) => (y) { y = MatMul(a, b) }")
    assert " ".join(launches(model)).count("reduce-add") == 1


def test_results_of_the_same_operand_come_from_one_pass():
    body = "a = ReduceMax<axes = [1]>(x) b = ReduceMin<axes = [1]>(x) c = Tanh(x)"
    model = build(f"(float[300, 200] x) => (a, b, c) {{ {body} }}", opset=17)
    assert launches(model) == ["loop 300x200 reduce-max,reduce-min,tanh"]


def test_small_independent_kernels_share_a_launch():
    body = """a = ReduceMax(x) p = Sub(u, a) b = ReduceMin(z) q = Add(v, b)"""
    model = build(f"(float[9] x, float[11] z, float[30] u, float[50] v) => (p, q) {{ {body} }}")
    assert launches(model) == ["loop 9 reduce-max & loop 11 reduce-min", "loop 30 sub & loop 50 add"]


def test_a_cheap_value_is_computed_again_but_a_costly_one_is_stored(capfd):
    def recomputed(body):
        found = rewrites(capfd, build(f"(float[4000, 64] x) => (y) {{ {body} }}", opset=17))
        return [rewrite for rewrite in found if rewrite.startswith("recompute")]

    (rewrite,) = recomputed(BATCH_NORM)
    assert "Sub" in rewrite
    assert not recomputed(BATCH_NORM.replace("d = Sub(x, mean)", "e = Sub(x, mean) d = Tanh(e)"))


def test_a_recomputed_product_has_the_same_bits_in_both_places(capfd):
    body = "p = Mul(x, scale) most = ReduceMax(p) y = Sub(p, most)"
    model = build(f"(float[100000] x) => (y) {{ {body} }}", scale=np.float32(1e20 / 3))
    assert any(rewrite.startswith("recompute") for rewrite in rewrites(capfd, model))
    assert compile_for(BEST, model).run({"x": random_floats(100_000)})[0].max() == 0


@each_instruction_set
@pytest.mark.parametrize("columns", [1024, 1001])
def test_results_too_large_for_the_caches_are_right_at_any_alignment(instruction_set, columns):
    body = "y = Add(x, b) h = Cast<to = 10>(y) p = Less(x, b)"
    b, x = random_floats(columns), random_floats(3000, columns)
    model = build(f"(float[3000, {columns}] x) => (y, h, p) {{ {body} }}", b=b)
    for found, wanted in zip(
        compile_for(instruction_set, model).run({"x": x}), (x + b, np.float16(x + b), x < b), strict=True
    ):
        assert np.array_equal(found, wanted)


@each_instruction_set
@pytest.mark.parametrize("shape", [(21, 130), (3, 11, 128), (9, 700)])
def test_rows_in_blocks_keep_their_own_results(instruction_set, shape):
    body = """most = ReduceMax<axes = [-1]>(x) d = Sub(x, most) h = Cast<to = 10>(d) r = Cast<to = 1>(h) e = Exp(r)
              total = ReduceSum(e, last) q = Div(e, total) y = Cast<to = 10>(q)"""
    x = random_floats(*shape)
    model = build(f"(float{list(shape)} x) => (y, most) {{ {body} }}", last=integers(-1))
    y, most = compile_for(instruction_set, model).run({"x": x})
    np.testing.assert_array_equal(most, x.max(-1, keepdims=True))
    powers = np.exp(np.float16(x - most), dtype=np.float32)
    np.testing.assert_allclose(y, powers / powers.sum(-1, keepdims=True), rtol=1e-3, atol=1e-7)


def test_the_random_training_graphs_meet_every_optimisation(capfd):
    models = [graph.to_onnx() for graph in map(training_graph, range(12)) if len(graph.runs) == 1]
    assert {"recompute", "merge-siblings"} <= {line.split()[0] for model in models for line in rewrites(capfd, model)}
    assert any(" & " in launch for model in models for launch in launches(model))


def vectors(count, names):
    return (tensor(name, np.empty(count, np.float32)) for name in names)


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def test_an_assignment_needs_no_memory_of_its_own():
    w, g, new = vectors(10_000_000, "wgn")
    total = tensor("total", np.float32([0]))
    operators = [operator("Sub", [w, g], new), operator("ReduceMax", [new], total, axis=[0])]
    passed = total | {"tensor_name": "passed"}
    model = load(composite([w, g], [*operators, operator("InplaceAssign", [w, new, total], passed)], [passed]))
    feed = {"w": np.full(w["shape"], 3, np.float32), "g": np.ones(w["shape"], np.float32)}
    before = resident_bytes()
    assert model.run(feed)[0] == 2
    assert resident_bytes() - before < feed["w"].nbytes / 2
    assert (feed["w"] == 2).all()


@pytest.mark.parametrize("shift", [0, 1, -1, 999])
def test_an_assigned_input_may_overlap_another(shift):
    w, g, new, stored = vectors(1000, "wgns")
    memory = random_floats(3000)
    feed = {"w": memory[1000:2000], "g": memory[1000 + shift : 2000 + shift]}
    wanted = feed["w"] + feed["g"]
    load(composite([w, g], [operator("Add", [w, g], new), operator("Assign", [w, new], stored)], [stored])).run(feed)
    np.testing.assert_array_equal(feed["w"], wanted)


def test_a_run_that_fails_assigns_nothing():
    w, new, picked = vectors(5000, "wnp")
    stored, indices = w | {"tensor_name": "stored"}, tensor("i", np.zeros(5000, np.int32))
    operators = [
        operator("Neg", [w], new),
        operator("Assign", [w, new], stored),
        operator("Gather", [w, indices], picked, axis=0),
    ]
    feed = {"w": np.ones(5000, np.float32), "i": np.full(5000, 5000, np.int32)}
    with pytest.raises(fusewright.Error, match="index 5000 is out of range"):
        load(composite([w, indices], operators, [picked])).run(feed)
    assert (feed["w"] == 1).all()


def random_update(seed):
    """A kernel that assigns to its square inputs while it still uses what it has made of their old values."""
    random = np.random.default_rng(seed)
    side = int(random.choice([5, 70, 300]))
    feed = {f"x{index}": random.uniform(-1, 1, (side, side)).astype(np.float32) for index in range(3)}
    inputs = [tensor(name, array) for name, array in feed.items()]
    pool, operators = list(inputs), []

    def add(name, operands, shape=(side, side), **attributes):
        result = tensor(f"v{len(operators)}", np.empty(shape, np.float32))
        operators.append(operator(name, operands, result, **attributes))
        return result

    for kind in random.choice(["map", "map", "scale", "centre", "transpose", "assign", "assign"], 10):
        a, b = (pool[index] for index in random.integers(len(pool), size=2))
        if kind == "map":
            pool.append(add(random.choice(["Add", "Maximum", "Minimum"]), [a, b]))
        elif kind == "scale":
            pool.append(add("Mul", [a, constant(0.75)]))
        elif kind == "centre":
            axes = [[0], [1], [0, 1]][random.integers(3)]
            shape = [1 if axis in axes else side for axis in range(2)]
            pool.append(add("Sub", [b, add("ReduceMax", [a], shape, axis=axes)]))
        elif kind == "transpose":
            pool.append(add("Transpose", [a], perm=[1, 0]))
        else:
            add("Assign", [inputs[random.integers(3)], a])
    return composite(inputs, operators, pool[-2:]), feed


@pytest.mark.parametrize("seed", range(60))
def test_random_assignments_agree_with_numpy(seed):
    check(*random_update(seed), engines=["native"])


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("v = Mul(wide, mask)", lambda x, other: x * (other < 1)),
        ("v = Max(wide, mask)", lambda x, other: np.maximum(x, other < 1)),
        ("v = Mul(other, mask)", lambda x, other: other * (other < 1)),
        ("v = Max(wide, other)", np.maximum),
        ("v = Mul(wide, wide)", lambda x, other: x * x),
    ],
)
def test_only_a_rounding_that_changes_nothing_is_skipped(body, expected):
    source = parse(
        f"""(float16[n] x, float[n] other) => (y) {{
            wide = Cast<to = 1>(x)  low = Less(other, one)  mask = Cast<to = 1>(low)  {body}
            narrow = Cast<to = 10>(v)  y = Cast<to = 1>(narrow) }}""",
        one=np.float32([1]),
    )
    x, other = np.arange(2**16, dtype=np.uint16).view(np.float16), random_floats(2**16)
    with np.errstate(all="ignore"):
        wanted = expected(x.astype(np.float32), other).astype(np.float16)
    np.testing.assert_array_equal(fusewright.compile(source).run({"x": x, "other": other})[0], wanted)
