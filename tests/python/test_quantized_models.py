"""Models that are already quantised: exact integers, on the integer kernels, on every instruction set."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization

import fusewright
from native_cases import compile_for, each_instruction_set, weights
from onnx_cases import build, each_engine, load
from small_models import random_floats, relative_error

BYTES = {"uint8": np.uint8, "int8": np.int8}
each_pair_of_types = pytest.mark.parametrize(("a_type", "b_type"), [(a, b) for a in BYTES for b in BYTES])


def codes(name, *shape, seed=0):
    limits = np.iinfo(BYTES[name])
    return np.random.default_rng([seed, *shape]).integers(limits.min, limits.max + 1, shape).astype(BYTES[name])


def with_microsoft(model):
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    return model


def on_onnxruntime(model, feed):
    """It fuses nothing that would round otherwise than the ops say. The last entry keeps bytes from saturating."""
    options = onnxruntime.SessionOptions()
    if not any(node.op_type == "QLinearConv" for node in model.graph.node):
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)


@each_instruction_set
@each_pair_of_types
@pytest.mark.parametrize(("depth", "columns"), [(7, 33), (1100, 70)])
@pytest.mark.parametrize("is_constant", [True, False])
def test_integer_matmuls_are_exact(instruction_set, a_type, b_type, depth, columns, is_constant):
    given = {"b": codes(b_type, depth, columns), "zb": codes(b_type, columns)}
    declared = "" if is_constant else f", {b_type}[k, {columns}] b, {b_type}[{columns}] zb"
    graph = f"({a_type}[2, n, k] a, {a_type} za{declared}) => (y) {{ y = MatMulInteger(a, b, za, zb) }}"
    model = compile_for(instruction_set, build(graph, **(given if is_constant else {})))
    feed = {"a": codes(a_type, 2, 9, depth), "za": codes(a_type, 1).reshape(())} | ({} if is_constant else given)
    exact = (feed["a"].astype(np.int64) - feed["za"]) @ (given["b"].astype(np.int64) - given["zb"])
    np.testing.assert_array_equal(model.run(feed)[0], exact)
    assert "coded int" in model.explain(feed)


@each_instruction_set
@pytest.mark.parametrize("rows", [1, 9])
@pytest.mark.parametrize(("a", "b"), [(255, 127), (255, -128)])
def test_the_largest_bytes_do_not_saturate(instruction_set, rows, a, b):
    model = build("(uint8[n, 4096] a) => (y) { y = MatMulInteger(a, b) }", b=np.full((4096, 16), b, np.int8))
    (y,) = compile_for(instruction_set, model).run({"a": np.full((rows, 4096), a, np.uint8)})
    np.testing.assert_array_equal(y, np.full((rows, 16), 4096 * a * b))


@each_instruction_set
def test_a_scaled_sum_beyond_int32_is_right(instruction_set):
    graph = """(uint8[2, 70000] a) => (y) {
        x = DequantizeLinear(a, scale) w = DequantizeLinear(b, scale) y = MatMul(x, w) }"""
    model = build(graph, b=np.full((70000, 2), 255, np.uint8), scale=np.array(0.5, np.float32))
    (y,) = compile_for(instruction_set, model).run({"a": np.full((2, 70000), 255, np.uint8)})
    np.testing.assert_allclose(y, 70000 * 127.5**2, rtol=1e-5)


@each_instruction_set
@each_pair_of_types
@pytest.mark.parametrize(
    ("channels", "filters", "attributes"),
    [
        (3, (20, 3, 5, 5), "pads = [2, 2, 2, 2], strides = [2, 2]"),
        (1, (8, 1, 3, 3), "dilations = [2, 2]"),
        (32, (70, 32, 1, 1), "strides = [1, 1]"),
        (18, (24, 9, 3, 3), "group = 2, pads = [0, 1, 1, 0]"),
        (160, (16, 160, 3, 3), "pads = [1, 1, 1, 1]"),
        (16, (16, 1, 3, 3), "group = 16, pads = [1, 1, 1, 1]"),
    ],
)
def test_integer_convolutions_are_exact(instruction_set, a_type, b_type, channels, filters, attributes):
    model = build(
        f"({a_type}[n, {channels}, h, w] x) => (y) {{ y = ConvInteger<{attributes}>(x, f, zx, zf) }}",
        f=codes(b_type, *filters),
        zx=codes(a_type, 1).reshape(()),
        zf=np.array(0 if b_type == "int8" else 131, BYTES[b_type]),
    )
    feed = {"x": codes(a_type, 2, channels, 9, 11)}
    np.testing.assert_array_equal(compile_for(instruction_set, model).run(feed)[0], load(model).run(feed)[0])


def four_or_eight_bits(bits, depth, columns, block, zero_points, level=0):
    blocks = -(-depth // block)
    given = {
        "b": codes("uint8", columns, blocks, block * bits // 8),
        "scales": (random_floats(columns, blocks) / 50).astype(np.float32),
        "bias": random_floats(columns),
    }
    if zero_points == "packed":
        given["z"] = codes("uint8", columns, -(-blocks * bits // 8))
    elif zero_points == "floats":
        given["z"] = np.abs(random_floats(columns, blocks, seed=1))
    attributes = f"K = {depth}, N = {columns}, bits = {bits}, block_size = {block}, accuracy_level = {level}"
    optional = "z" if zero_points else '""'
    node = f'com.microsoft.MatMulNBits<{attributes}>(x, b, scales, {optional}, "", bias)'
    return with_microsoft(build(f"(float[2, n, {depth}] x) => (y) {{ y = {node} }}", **given))


@each_instruction_set
@pytest.mark.parametrize(
    ("bits", "depth", "columns", "block", "zero_points"),
    [
        (4, 64, 40, 16, None),
        (4, 1056, 70, 32, "packed"),
        (4, 1024, 9, 256, "packed"),
        (8, 640, 33, 128, None),
        (8, 96, 16, 32, "packed"),
        (2, 128, 24, 64, None),
        (4, 50, 20, 32, "packed"),
        (4, 64, 20, 32, "floats"),
    ],
)
def test_matmul_nbits_is_fp32_by_default(instruction_set, bits, depth, columns, block, zero_points):
    model = four_or_eight_bits(bits, depth, columns, block, zero_points)
    compiled = compile_for(instruction_set, model)
    for rows in (1, 11):
        feed = {"x": random_floats(2, rows, depth)}
        assert relative_error(compiled.run(feed)[0], on_onnxruntime(model, feed)[0]) < 2e-6
        assert relative_error(compiled.run(feed)[0], load(model).run(feed)[0]) < 1e-6
    assert ("-bit/" in compiled.explain(feed)) == (depth % block == 0 and zero_points != "floats")


@each_instruction_set
@pytest.mark.parametrize(("bits", "bound"), [(4, 1e-3), (8, 2e-2)])
def test_matmul_nbits_takes_int16_where_the_model_allows_rounding(instruction_set, bits, bound):
    model = four_or_eight_bits(bits, 1056, 70, 32, "packed", level=4)
    feed = {"x": random_floats(2, 11, 1056)}
    compiled = compile_for(instruction_set, model)
    assert relative_error(compiled.run(feed)[0], load(model).run(feed)[0]) < bound
    assert ("-bit/32 int16" in compiled.explain(feed)) == instruction_set.startswith("avx")


@each_instruction_set
@pytest.mark.parametrize("kind", ["int8", "uint8", "int4", "uint4"])
@pytest.mark.parametrize("block", [0, 32])
def test_weights_alone_stay_codes(instruction_set, kind, block):
    dtype = onnx.helper.tensor_dtype_to_np_dtype(getattr(onnx.TensorProto, kind.upper()))
    shape = (3, 40) if block else (40,)
    whole = "uint8" if kind.startswith("u") else "int8"
    w, z = (codes(whole, *size) >> (4 if "4" in kind else 0) for size in [(96, 40), shape])
    scales = random_floats(*shape)
    attributes = f"axis = 0, block_size = {block}" if block else "axis = 1"
    graph = f"(float[n, 96] x) => (y) {{ real = DequantizeLinear<{attributes}>(w, scales, z) y = MatMul(x, real) }}"
    model = compile_for(instruction_set, build(graph, opset=21, w=w.astype(dtype), z=z.astype(dtype), scales=scales))
    each = (lambda parameter: np.repeat(parameter, block, axis=0)) if block else (lambda parameter: parameter)
    x = random_floats(5, 96)
    assert relative_error(model.run({"x": x})[0], x @ ((w.astype(np.float64) - each(z)) * each(scales))) < 1e-6
    assert "-bit/32" in model.explain({"x": x})


@each_engine
@pytest.mark.parametrize("has_zero_points", [True, False])
def test_gathering_from_a_quantised_table(engine, has_zero_points):
    given = {"table": codes("uint8", 10, 48), "scales": random_floats(10, 3)}
    given |= {"z": codes("uint8", 10, 2)} if has_zero_points else {}
    node = f"com.microsoft.GatherBlockQuantized<block_size = 32>(table, i, scales{', z' * has_zero_points})"
    model = with_microsoft(build(f"(int64[2, n] i) => (y) {{ y = {node} }}", **given))
    feed = {"i": np.array([[0, 9, -1], [-10, 3, 3]])}
    np.testing.assert_allclose(load(model, engine).run(feed)[0], on_onnxruntime(model, feed)[0], rtol=1e-6)
    assert not load(model, engine).run({"i": np.array([[10], [-11]])})[0].any()


def small_network():
    graph = """(float[n, 3, 16, 16] x) => (float[n, 10] y) {
        stem = Conv<pads = [1, 1, 1, 1]>(x, w1, b1)
        active = Relu(stem)
        pooled = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(active)
        wide = Conv<group = 32, pads = [1, 1, 1, 1]>(pooled, w2)
        leaky = LeakyRelu(wide)
        mixed = Conv(leaky, w3)
        sum = Add(mixed, pooled)
        gate = Sigmoid(sum)
        gated = Mul(sum, gate)
        both = Concat<axis = 1>(gated, pooled)
        mean = GlobalAveragePool(both)
        flat = Flatten(mean)
        hidden = MatMul(flat, w4)
        y = Gemm<transB = 1>(hidden, w5, b5)
    }"""
    shapes = {"w1": (32, 3, 3, 3), "w2": (32, 1, 3, 3), "w3": (32, 32, 1, 1), "w4": (64, 48), "w5": (10, 48)}
    given = {name: weights(*shape) for name, shape in shapes.items()}
    return build(graph, b1=random_floats(32), b5=random_floats(10), **given)


class Reader:
    def __init__(self):
        self.feeds = ({"x": random_floats(2, 3, 16, 16, seed=seed)} for seed in range(4))

    def get_next(self):
        return next(self.feeds, None)


def quantize(form, path):
    model = small_network()
    del model.opset_import[1]
    if form == "dynamic":
        quantization.quantize_dynamic(model, path, weight_type=quantization.QuantType.QUInt8)
    else:
        layout, activations = form.split()
        quantization.quantize_static(
            model,
            path,
            Reader(),
            quant_format=quantization.QuantFormat[layout],
            per_channel=True,
            activation_type=quantization.QuantType[activations],
        )
    return onnx.load(path)


@each_instruction_set
@pytest.mark.parametrize("form", ["QDQ QInt8", "QDQ QUInt8", "QOperator QUInt8", "dynamic"])
def test_what_onnx_runtime_quantised_gives_its_results(instruction_set, form, tmp_path):
    model = quantize(form, tmp_path / "model.onnx")
    feed = {"x": random_floats(8, 3, 16, 16, seed=9)}
    compiled = compile_for(instruction_set, model)
    # A tie that rounds the other way moves a result by a step.
    assert relative_error(compiled.run(feed)[0], on_onnxruntime(model, feed)[0]) < 5e-3
    assert relative_error(compiled.run(feed)[0], load(model).run(feed)[0]) < 5e-3
    assert compiled.explain(feed).count("coded int") == 4


@each_engine
@pytest.mark.parametrize(
    "node",
    [
        "DynamicQuantizeMatMul(x, b, scales, zb, bias)",
        "MatMulIntegerToFloat(a, b, scale, scales, za, zb, bias)",
        "QGemm<alpha = 0.5>(a, scale, za, b, scales, zb, c)",
        "QLinearSoftmax<opset = 13, axis = 0>(a, scale, za, fine, zero)",
        "QLinearWhere(mask, a, scale, za, a, fine, zero, scale, za)",
    ],
)
def test_onnx_runtimes_own_ops(engine, node):
    given = {
        "b": codes("int8", 24, 20) // 2,
        "zb": codes("int8", 20) // 8,
        "scales": np.abs(random_floats(20)),
        "bias": random_floats(20),
        "c": codes("int8", 20).astype(np.int32) * 99,
        "scale": np.array(0.03, np.float32),
        "fine": np.array(1 / 256, np.float32),
        "za": np.array(77, np.uint8),
        "zero": np.array(0, np.uint8),
        "mask": random_floats(6, 24) > 0,
    }
    model = with_microsoft(build(f"(float[6, 24] x, uint8[6, 24] a) => (y) {{ y = com.microsoft.{node} }}", **given))
    feed = {"x": random_floats(6, 24), "a": codes("uint8", 6, 24)}
    (expected,) = on_onnxruntime(model, feed)
    np.testing.assert_allclose(
        load(model, engine).run(feed)[0], expected, rtol=1e-5, atol=1 if "Linear" in node else 1e-4
    )


@pytest.mark.parametrize(
    ("change", "reason"),
    [({"bits": 3}, "'bits' must be"), ({"N": 41}, "reshape"), ({"weight_prepacked": 1}, "packed for a GPU")],
)
def test_matmul_nbits_that_does_not_fit_is_refused(change, reason):
    model = four_or_eight_bits(4, 64, 40, 16, None)
    node = model.graph.node[0]
    kept = [attribute for attribute in node.attribute if attribute.name not in change]
    del node.attribute[:]
    node.attribute.extend(kept + [onnx.helper.make_attribute(name, value) for name, value in change.items()])
    with pytest.raises(fusewright.Error, match=f"MatMulNBits 'y'.*{reason}"):
        load(model, "native").run({"x": random_floats(2, 3, 64)})


@each_engine
def test_blocks_whose_operands_repeat_a_constant(engine):
    graph = """(float[3, 1024] x) => (y, y2) {
        tiled = Tile(z, twice) w = DequantizeLinear<axis = 0, block_size = 16>(q, scales, tiled) y = MatMul(x, w)
        wide = Expand(column, shape) w2 = DequantizeLinear<axis = 0, block_size = 16>(wide, scales) y2 = MatMul(x, w2)
    }"""
    q, z, scales = codes("uint8", 1024, 600), codes("uint8", 32, 300), random_floats(64, 600)
    given = {
        "q": q,
        "z": z,
        "scales": scales,
        "column": q[:, :1],
        "twice": np.array([2, 2]),
        "shape": np.array(q.shape),
    }
    x, steps = random_floats(3, 1024), np.repeat(scales, 16, axis=0).astype(np.float64)
    y, y2 = load(build(graph, opset=21, **given), engine).run({"x": x})
    assert relative_error(y, x @ ((q.astype(int) - np.repeat(np.tile(z, (2, 2)), 16, axis=0)) * steps)) < 1e-5
    assert relative_error(y2, x @ (q[:, :1] * steps)) < 1e-5


@each_engine
@pytest.mark.parametrize("kind", BYTES)
@pytest.mark.parametrize("zero_point", [0, 5])
@pytest.mark.parametrize(
    "between",
    [
        "MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], strides = [2, 2], ceil_mode = 1>(real)",
        "Identity(real)",
        "Relu(real)",
        "Clip(real, low, high)",
        "Add(real, real)",
        "Conv<group = 20>(real, w)",
    ],
)
def test_steps_between_two_quantisations_are_exact(engine, kind, zero_point, between):
    graph = f"""(float[1, 20, 6, 7] x) => (y) {{
        first = QuantizeLinear(x, scale, z)
        real = DequantizeLinear(first, scale, z)
        next = {between}
        y = QuantizeLinear(next, scale, z)
    }}"""
    given = {"scale": np.float32(0.25), "low": np.float32(-1), "high": np.float32(1000)}
    given |= {"z": BYTES[kind](zero_point), "w": np.full((20, 1, 3, 3), 0.125, np.float32)}
    model = build(graph, **{name: np.asarray(value) for name, value in given.items()})
    feed = {"x": np.round(random_floats(1, 20, 6, 7) * 300) / 8}
    np.testing.assert_array_equal(load(model, engine).run(feed)[0], on_onnxruntime(model, feed)[0])
