"""Layers too narrow for a register tile, windows that lie mostly in padding, and elements that lie a few apart."""

import numpy as np
import pytest
from onnx import helper

import fusewright
from native_cases import BEST, compile_for, each_instruction_set, launches, weights
from onnx_cases import build, floats, integers, load
from single_nodes import normal, single_node
from small_models import relative_error


def conv(image, filters, **attributes):
    return single_node("Conv", [normal(*image), weights(*filters)], constant=(1,), **attributes)


def matmul(left, right):
    return single_node("MatMul", [normal(*left), normal(*right)])


# Each with a part of the kernel that it must get.
LAYERS = {
    "one channel": (conv((2, 1, 19, 83), (1, 1, 5, 5), pads=[2, 1, 2, 0]), "loop"),
    "eight results": (conv((2, 8, 301), (8, 8, 7), dilations=[3], pads=[9, 9]), "reduce-add"),
    "three channels apart": (conv((1, 3, 20, 70), (3, 1, 3, 3), group=3, strides=[2, 1]), "reduce-add"),
    "depthwise volume": (conv((2, 20, 4, 5, 6), (20, 1, 3, 3, 3), group=20, pads=[1] * 6), "reduce-add"),
    "long depthwise line": (conv((1, 20, 90), (20, 1, 41), group=20, strides=[2]), "reduce-add"),
    "groups of two": (conv((2, 22, 9, 21), (22, 2, 3, 3), group=11, pads=[1] * 4), "groups of 2"),
    "groups of two on a line": (conv((2, 34, 40), (34, 2, 5), group=17, strides=[2]), "groups of 2"),
    "Winograd on frames": (conv((2, 17, 5, 9, 10), (20, 17, 3, 3, 3), pads=[1, 1, 0, 0, 1, 2]), "F(4,3)"),
    "Winograd with nine results": (conv((2, 17, 13, 14), (9, 17, 3, 3), pads=[1] * 4), "F(4,3)"),
    "frames apart": (conv((2, 16, 9, 6, 6), (16, 16, 2, 3, 3), strides=[2, 1, 1], dilations=[3, 1, 1]), "F(2,3)"),
    "taps apart": (conv((2, 64, 9, 11), (20, 64, 3, 3), dilations=[6, 7], pads=[6, 7, 5, 9]), "x64x20"),
    "taps that never meet": (conv((1, 64, 5, 4), (20, 64, 3, 3), dilations=[9, 9], pads=[9] * 4), "20x64x20"),
    "few rows": (matmul((2, 5, 131), (2, 131, 70)), "reduce-add"),
    "few columns": (matmul((2, 33, 131), (2, 131, 7)), "reduce-add"),
    "points": (matmul((2, 131, 3), (3, 3)), "reduce-add"),
    "short rows, each with its own matrix": (matmul((2, 77, 13), (2, 13, 4)), "reduce-add"),
    "phases of three colours": (
        single_node("ConvTranspose", [normal(2, 9, 19, 37), weights(9, 3, 3, 3)], constant=(1,), strides=[2, 2]),
        "transpose",
    ),
    "large pooling windows": (single_node("MaxPool", [normal(2, 3, 9, 21)], kernel_shape=[5, 9], pads=[2] * 4), "max"),
    "one index for all channels": (
        single_node("Resize", [normal(2, 19, 5, 7), None, floats([1, 1, 2, 2])], constant=(2,), mode="linear"),
        "transpose",
    ),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers_match_the_reference(name):
    (model, feed), kernel = LAYERS[name]
    (expected,) = load(model).run(feed)
    for instruction_set in fusewright.runnable_instruction_sets():
        assert relative_error(compile_for(instruction_set, model, threads=3).run(feed)[0], expected) < 2e-6
    if BEST.startswith("avx512"):
        assert kernel in " ".join(launches(model))


@pytest.mark.parametrize("group", [2, 4, 8])
def test_nan_stays_in_its_group(group):
    model, feed = conv((1, 24, 6, 10), (24, group, 3, 3), group=24 // group, pads=[1] * 4)
    feed["x0"][0, 9, 2, 3] = np.nan
    np.testing.assert_allclose(compile_for(BEST, model).run(feed)[0], load(model).run(feed)[0], atol=1e-5)


@each_instruction_set
@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
def test_an_enlarged_output_is_transposed_while_it_is_small(instruction_set, mode):
    body = f'c = Conv(x, f) r = Resize<mode = "{mode}">(c, "", scales) y = Sigmoid(r)'
    model = build(
        f"(float[2, 16, 9, 11] x) => (y) {{ {body} }}", f=weights(21, 16, 1, 1), scales=floats([1, 1, 2, 4.5])
    )
    feed = {"x": normal(2, 16, 9, 11)}
    assert relative_error(compile_for(instruction_set, model).run(feed)[0], load(model).run(feed)[0]) < 1e-6
    if instruction_set.startswith("avx512"):
        assert "gather" in launches(model, instruction_set)[-1]


def test_taps_apart_serve_every_size():
    graph = "(float[1, 64, h, w] x) => (y) { y = Conv<dilations = [6, 6], pads = [6, 6, 6, 6]>(x, f) }"
    model = build(graph, f=weights(20, 64, 3, 3))
    native, reference = compile_for(BEST, model), load(model)
    for size in [(20, 9), (7, 7), (6, 30), (2, 2)]:
        feed = {"x": normal(1, 64, *size)}
        assert relative_error(native.run(feed)[0], reference.run(feed)[0]) < 1e-6


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.int64, np.bool_])
@pytest.mark.parametrize("count", [2, 3, 4, 21])
def test_channels_move_first_and_back(dtype, count):
    name = helper.tensor_dtype_to_string(helper.np_dtype_to_tensor_dtype(np.dtype(dtype))).split(".")[1].lower()
    graph = f"""({name}[n, {count}] x, {name}[{count}, m] z) => (first, last, reversed) {{
        first = Transpose(x)  last = Transpose(z)  reversed = Slice(z, back, far, back, back) }}"""
    native = compile_for(BEST, build(graph, back=integers(-1), far=integers(-(2**63))))
    for length in (150, 16, 17, 2, 79):
        x = (np.random.default_rng(length).integers(0, 200, (length, count)) // 67).astype(dtype)
        z = np.ascontiguousarray(x.T)
        for actual, expected in zip(native.run({"x": x, "z": z}), (z, x, z[:, ::-1]), strict=True):
            np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize("most_step", [1, 2, 3, 4, 40])
def test_indices_that_rise_in_steps_are_gathered(dtype, most_step):
    indices = np.random.default_rng(most_step).integers(0, most_step + 1, 203).cumsum()
    x = (99 * normal(3, indices[-1] + 1)).astype(dtype)
    for order in (indices, indices[::-1].copy(), np.roll(indices, 5) - x.shape[1]):
        for constant in ((), (1,)):
            model, feed = single_node("Gather", [x, order], constant=constant, axis=1)
            for instruction_set in fusewright.runnable_instruction_sets():
                np.testing.assert_array_equal(compile_for(instruction_set, model).run(feed)[0], x[:, order])


@pytest.mark.parametrize("mode", ["edge", "reflect", "wrap"])
@pytest.mark.parametrize("widths", [[0, 2, 3, 0, 1, 4], [1, 2, 0, 2, 0, 1], [0, 9, 1, 0, 0, 2]])
def test_padding_from_the_data_along_several_axes(mode, widths):
    x = normal(3, 7, 2500)
    model, feed = single_node("Pad", [x, integers(*widths)], constant=(1,), mode=mode)
    expected = np.pad(x, np.reshape(widths, (2, 3)).T, mode)
    for threads in (1, 2, 5):
        np.testing.assert_array_equal(compile_for(BEST, model, threads).run(feed)[0], expected)


def test_a_concatenation_of_concatenations_copies_each_part_once():
    model = build("""(float[n, 5] a, float[n, 9] b, float[3, 14] c) => (y) {
        upper = Concat<axis = 1>(a, b)  lower = Concat<axis = 1>(b, a)  y = Concat<axis = 0>(upper, c, lower) }""")
    a, b, c = normal(4, 5), normal(4, 9), normal(3, 14)
    (y,) = compile_for(BEST, model).run({"a": a, "b": b, "c": c})
    np.testing.assert_array_equal(y, np.block([[a, b], [c], [b, a]]))
    assert " ".join(launches(model)).count("loop") <= 5


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.uint32])
def test_quotients_of_the_widest_integers_are_exact(dtype):
    limits = np.iinfo(dtype)
    numbers = np.array([limits.max, limits.max - 1, limits.min + 1, limits.max // 2, limits.min // 3 + 1, 1, 3, 7])
    a, b = (grid.ravel() for grid in np.meshgrid(numbers, numbers))
    model, feed = single_node("Div", [a.astype(dtype), b.astype(dtype)])
    np.testing.assert_array_equal(compile_for(BEST, model).run(feed)[0], np.sign(a * 1.0 * b) * (abs(a) // abs(b)))


@pytest.mark.parametrize(("count", "length"), [(2, 9), (3, 7), (4, 5)])
def test_a_last_lone_lane_of_an_interleaved_store_leaves_its_neighbours_alone(count, length):
    graph = f"""(float[4, {count}, 10] x) => (y) {{
        cut = Slice(x, zero, end, last)  short = Cast<to = 16>(cut)  y = Transpose<perm = [0, 2, 1]>(short) }}"""
    model, feed = build(graph, zero=integers(0), end=integers(length), last=integers(2)), {"x": normal(4, count, 10)}
    assert compile_for(BEST, model).run(feed)[0].tobytes() == load(model).run(feed)[0].tobytes()


@pytest.mark.parametrize("seed", range(30))
def test_windows_are_added_back_into_an_image(seed):
    random = np.random.default_rng(seed)
    rank = 1 + seed % 3
    block, strides, dilations, before, after = random.integers([[1], [1], [1], [0], [0]], 4, (5, rank))
    image = random.integers(7, 12, rank)
    if seed >= 15:  # Long enough for a middle that every tap meets.
        strides[:], image = 1, image + 14
    counts = (before + image + after - dilations * (block - 1) - 1) // strides + 1
    columns = normal(2, 3 * block.prod(), counts.prod())
    columns[0, 0, 0] = np.nan
    geometry = {"strides": strides.tolist(), "dilations": dilations.tolist(), "pads": [*before, *after]}
    model, feed = single_node("Col2Im", [columns, image, block], constant=(1, 2), **geometry)
    padded = np.zeros((2, 3, *(before + image + after)))
    for index, tap in enumerate(np.ndindex(*block)):
        met = map(slice, tap * dilations, tap * dilations + counts * strides, strides)
        padded[(..., *met)] += columns.reshape(2, 3, -1, *counts)[:, :, index]
    expected = padded[(..., *map(slice, before, before + image))]
    np.testing.assert_allclose(compile_for(BEST, model).run(feed)[0], expected, atol=1e-5)


@each_instruction_set
@pytest.mark.parametrize("turns_left", [False, True])
@pytest.mark.parametrize("turns_right", [False, True])
@pytest.mark.parametrize(("depth", "columns"), [(1031, 67), (65, 1013), (1024, 256)])
def test_weights_that_vary_serve_any_number_of_rows(instruction_set, turns_left, turns_right, depth, columns):
    left, right = f"{depth}, n" if turns_left else f"n, {depth}", [depth, columns][:: -1 if turns_right else 1]
    body = f"p = Gemm<transA = {turns_left:d}, transB = {turns_right:d}>(x, w, b) y = Tanh(p)"
    model = build(f"(float[{left}] x, float{right} w) => (y) {{ {body} }}", b=weights(columns))
    native, w = compile_for(instruction_set, model, threads=3), weights(depth, columns)
    for rows in (37, 7, 256, 1, 300):
        x = normal(rows, depth)
        feed = {"x": x.T.copy() if turns_left else x, "w": w.T.copy() if turns_right else w}
        assert relative_error(native.run(feed)[0], np.tanh(x.astype(float) @ w + weights(columns))) < 2e-6


@pytest.mark.parametrize("dtype", [np.float64, np.int32])
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((3, 5), (5, 9)),
        ((2, 11, 7), (7, 37)),
        ((1, 7, 4), (3, 4, 21)),
        ((9, 1100), (1100, 150)),
        ((2, 203, 9), (9, 37)),
        ((2, 203, 9), (2, 9, 64)),
    ],
)
def test_rows_share_the_right_operand_in_types_without_tiles(dtype, left, right):
    a, b = ((9 * normal(*shape)).round().astype(dtype) for shape in (left, right))
    model, feed = single_node("MatMul", [a, b])
    for instruction_set in fusewright.runnable_instruction_sets():
        np.testing.assert_array_equal(compile_for(instruction_set, model, threads=3).run(feed)[0], a @ b)


@each_instruction_set
@pytest.mark.parametrize(("name", "dtype"), [("uint8", np.uint8), ("float16", np.float16), ("double", np.float64)])
def test_rows_of_any_length_leave_their_neighbours_alone(instruction_set, name, dtype):
    body = "b = Max(x, z) a = Min(x, z) y = Concat<axis = 1>(a, b)"
    model = compile_for(instruction_set, build(f"({name}[3, n] x, {name}[3, n] z) => (y) {{ {body} }}"))
    for length in range(35, 0, -1):
        x, z = np.random.default_rng(length).integers(1, 200, (2, 3, length)).astype(dtype)
        np.testing.assert_array_equal(model.run({"x": x, "z": z})[0], np.hstack([np.minimum(x, z), np.maximum(x, z)]))


@pytest.mark.parametrize("is_static", [True, False])
@pytest.mark.parametrize(
    ("shape", "updates", "axis"),
    [
        ((70, 900), (70, 1100), 1),
        ((70, 900), (61, 1100), 1),
        ((1, 300, 5), (1, 300, 3), 2),
        ((9, 30, 40), (9, 2, 40), 1),
        ((3, 50, 600), (3, 49, 7), 2),
        ((3, 200000), (3, 2), 1),
    ],
)
def test_a_scatter_is_shared_out_by_its_batches(shape, updates, axis, is_static):
    def sizes(shape, letters):
        return ", ".join(map(str, shape if is_static else letters[: len(shape)]))

    own = "".join(a if x == u else b for x, u, a, b in zip(shape, updates, "abc", "pqr", strict=False))
    inputs = f"float[{sizes(shape, 'abc')}] x, int64[{sizes(updates, own)}] i, float[{sizes(updates, own)}] u"
    model = build(f'({inputs}) => (y) {{ y = ScatterElements<axis = {axis}, reduction = "add">(x, i, u) }}')
    i = np.random.default_rng(0).integers(-shape[axis], shape[axis], updates)
    feed = {"x": normal(*shape), "i": i, "u": normal(*updates)}
    expected, places = feed["x"].copy(), list(np.indices(updates))
    places[axis] = i
    np.add.at(expected, tuple(places), feed["u"])
    for threads in (1, 2, 7):
        np.testing.assert_array_equal(compile_for(BEST, model, threads).run(feed)[0], expected)
    i[-1] = shape[axis]
    with pytest.raises(fusewright.Error, match="out of range"):
        compile_for(BEST, model).run(feed)


@each_instruction_set
def test_constant_indices_that_rise_past_the_end_are_refused(instruction_set):
    model = build("(float[3, 40] x) => (y) { y = Gather<axis = 1>(x, places) }", places=np.arange(82) // 2)
    with pytest.raises(fusewright.Error, match="out of range"):
        compile_for(instruction_set, model).run({"x": normal(3, 40)})
