"""The short floats and integers, against ml_dtypes, on every bit pattern."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper

import fusewright
from onnx_cases import build, each_engine, integers, load
from single_nodes import single_node

FLOATS = [
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "float6_e2m3fn",
    "float6_e3m2fn",
    "float4_e2m1fn",
]
INTEGERS = ["int4", "uint4", "int2", "uint2"]
ALL = [*FLOATS, "float8_e8m0fnu", *INTEGERS]


def every_value(name):
    bits = (ml_dtypes.iinfo if name in INTEGERS else ml_dtypes.finfo)(name).bits
    return np.arange(2**bits).astype(np.uint8).view(name)


def run(op, x, to, engine, **options):
    model, feed = single_node(op, [x], opset=26, to=helper.np_dtype_to_tensor_dtype(np.dtype(to)), **options)
    (y,) = load(model, engine).run(feed)
    assert y.dtype == to
    return y


@each_engine
@pytest.mark.parametrize("constant", [(), (0,)], ids=["input", "weights"])
@pytest.mark.parametrize("name", ALL)
def test_reads_every_value(name, constant, engine):
    x = every_value(name)[1:]
    np.testing.assert_array_equal(run("Cast", x, "float32", engine, constant=constant), x.astype("float32"))


@each_engine
@pytest.mark.parametrize("name", FLOATS)
def test_rounds_to_the_nearest_and_halves_to_even(name, engine):
    x = np.arange(2**16, dtype=np.uint16).view("float16").astype("float32")
    x = x[~np.isnan(x)]
    y = run("Cast", x, name, engine, saturate=0)
    np.testing.assert_array_equal(y.astype("float32"), x.astype(name).astype("float32"))


@each_engine
@pytest.mark.parametrize("name", INTEGERS)
def test_integers_keep_their_low_bits(name, engine):
    x = np.arange(-40, 40, dtype=np.int32)
    assert run("Cast", x, name, engine).tobytes() == x.astype(name).tobytes()


@each_engine
@pytest.mark.parametrize("name", ["float16", "bfloat16", "float8_e4m3fn", "float8_e8m0fnu"])
def test_bit_cast(name, engine):
    bits = np.arange(2 ** (8 * np.dtype(name).itemsize)).astype(f"u{np.dtype(name).itemsize}")
    bits = bits[~np.isnan(bits.view(name).astype("float32"))]
    assert run("BitCast", bits.view(name), bits.dtype, engine).tobytes() == bits.tobytes()
    assert run("BitCast", bits, name, engine).tobytes() == bits.tobytes()


@each_engine
@pytest.mark.parametrize("name", [*ALL, "complex64"])
def test_moves_elements_unchanged(name, engine):
    x = (np.arange(4) * (1 - 2j)).astype(name) if name == "complex64" else every_value(name)[:4]
    x = np.tile(x, (20, 5))
    model, feed = single_node("Transpose", [x], opset=25)
    assert load(model, engine).run(feed)[0].tobytes() == x.T.tobytes()


@each_engine
@pytest.mark.parametrize("name", ["complex64", "complex128"])
def test_complex_numbers_pass_through_every_kind_of_movement(name, engine):
    graph = f"""({name}[n, 3] x, bool[3] keep, int64[2] rows, {name} fill)
            => (padded, joined, chosen, stored, flat, moved) {{
        padded = Pad(x, pads, fill)
        turned = Transpose(table)
        joined = Concat<axis = 0>(x, turned)
        chosen = Where(keep, x, fill)
        taken = Gather(x, rows)
        stored = ScatterND(x, places, taken)
        zeros = Pad(x, pads)
        flat = Reshape(zeros, any)
        moved = Compress<axis = 1>(x, keep)
    }}"""
    numbers = np.random.default_rng(0).standard_normal((40, 3, 2)).view("complex128")[..., 0].astype(name)
    table, fill, keep = numbers[:2].T.copy(), numbers[-1, -1], np.array([True, False, True])
    constants = {"pads": integers(1, 0, 0, 2), "places": integers([2], [0]), "any": integers(-1), "table": table}
    model = load(build(graph, **constants), engine)
    for x in (numbers, numbers[:5]):
        stored = x.copy()
        stored[[2, 0]] = x[[-1, 1]]
        padded, zeros = (np.pad(x, [(1, 0), (0, 2)], constant_values=value) for value in (fill, 0))
        expected = padded, np.vstack([x, table.T]), np.where(keep, x, fill), stored, zeros.ravel(), x[:, keep]
        outputs = model.run({"x": x, "keep": keep, "rows": integers(-1, 1), "fill": fill})
        for found, wanted in zip(outputs, expected, strict=True):
            np.testing.assert_array_equal(found, wanted, strict=True)


@pytest.mark.parametrize("name", ["int4", "uint2", "float8_e5m2", "float6_e3m2fn", "complex64", "complex128"])
def test_reads_the_typed_fields(name):
    x = np.array([1, 0, 3, 2, 1]).astype(name)
    model, _ = single_node("Identity", [x], constant=(0,))
    model.graph.initializer[0].CopyFrom(helper.make_tensor("x0", helper.np_dtype_to_tensor_dtype(x.dtype), [5], x))
    assert not model.graph.initializer[0].raw_data
    assert load(model).run({})[0].tobytes() == x.tobytes()


def test_refuses_arithmetic_on_them():
    model, feed = single_node("Add", [every_value("int4")] * 2)
    with pytest.raises(fusewright.Error, match=r"add is not defined for int4\[16\]"):
        load(model).run(feed)


def test_sparse_weights_are_made_dense():
    model, _ = single_node("Identity", [np.float32(0)], constant=(0,))
    values = onnx.numpy_helper.from_array(np.float32([5, 7]), "x0")
    del model.graph.initializer[:]
    for indices, message in ([1, 5], None), ([[0, 1], [1, 2]], None), ([1, 6], "sparse index 6 is out of range"):
        del model.graph.sparse_initializer[:]
        places = onnx.numpy_helper.from_array(np.array(indices))
        model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [2, 3]))
        if message is None:
            assert load(model).run({})[0].tolist() == [[0, 5, 0], [0, 0, 7]]
        else:
            with pytest.raises(fusewright.Error, match=message):
                load(model)
