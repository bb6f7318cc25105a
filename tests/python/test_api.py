"""The Python interface: what it accepts, what it returns and how it refuses."""

import gc
import re
from concurrent.futures import ThreadPoolExecutor
from types import MappingProxyType

import ml_dtypes
import numpy as np
import pytest

import fusewright
from small_models import dense_layer, dense_layer_result, parse, random_floats, save

NEGATE = parse("(float[rows, columns] x) => (float[rows, columns] y) { y = Neg(x) }")


@pytest.fixture(scope="module")
def negate():
    return fusewright.compile(NEGATE)


@pytest.mark.parametrize("engines", [None, ["reference"], ("reference", "native")])
def test_compiles_a_path_a_string_or_bytes(tmp_path, engines):
    path = save(dense_layer(), tmp_path)
    x = random_floats(5, 16)
    for source in (path, str(path), path.read_bytes()):
        (y,) = fusewright.compile(source, engines=engines, threads=2).run({"x": x})
        np.testing.assert_allclose(y, dense_layer_result(x), rtol=1e-4, atol=1e-5)


def test_describes_its_inputs_and_outputs():
    model = fusewright.compile(
        parse("(float[batch, ?, 3] x, float[1] w) => (float[a, b, 3] y) { y = Add(x, w) }", w=np.float32([1]))
    )
    assert [(info.name, info.dtype, info.shape) for info in model.inputs] == [("x", "float32", ("batch", None, 3))]
    assert [info.name for info in model.optional_inputs] == ["w"]
    assert repr(model.outputs) == "[<y: float32[a,b,3]>]"


def unaligned(array):
    copy = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    copy[...] = array
    assert not copy.flags.aligned
    return copy


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


@pytest.mark.parametrize(
    "disguise",
    [
        np.asfortranarray,
        unaligned,
        OnlyDLPack,
        lambda x: OnlyDLPack(np.asfortranarray(x)),
        lambda x: x.astype(">f4"),
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: x[::-1].copy()[::-1],
        lambda x: np.frombuffer(x.tobytes(), np.float32).reshape(x.shape),
    ],
    ids=["fortran", "unaligned", "dlpack", "strided dlpack", "byte-swapped", "strided", "reversed", "read-only"],
)
def test_takes_arrays_in_any_layout(negate, disguise):
    x = random_floats(3, 5)
    np.testing.assert_array_equal(negate.run({"x": disguise(x)})[0], -x, strict=True)


def test_takes_any_mapping(negate):
    x = random_floats(2, 2)
    np.testing.assert_array_equal(negate.run(MappingProxyType({"x": x}))[0], -x)


@pytest.mark.parametrize(
    ("onnx_type", "dtype"),
    [(name, name) for name in ("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")]
    + [("float16", "float16"), ("bfloat16", ml_dtypes.bfloat16), ("float", "float32"), ("double", "float64")],
)
def test_passes_every_type_in_and_out(onnx_type, dtype):
    model = fusewright.compile(parse(f"({onnx_type}[2, 3] x) => ({onnx_type}[3, 2] y) {{ y = Transpose(x) }}"))
    x = np.array([[0, 1, 2], [3, 0, 100]]).astype(dtype)
    (y,) = model.run({"x": x})
    assert (y.dtype, y.tolist()) == (x.dtype, x.T.tolist())


def test_takes_and_gives_scalars():
    model = fusewright.compile(parse("(float x) => (float y) { y = Neg(x) }"))
    for x in (np.float32(2), np.array(2, np.float32)):
        np.testing.assert_array_equal(model.run({"x": x})[0], np.array(-2, np.float32), strict=True)


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        ({}, "input 'x' is missing: expected float32[rows,16]"),
        ({"z": random_floats(2, 16)}, "unknown input 'z': the model takes 'x'"),
        ({"x": random_floats(2, 16), "z": random_floats(1)}, "unknown input 'z'"),
        ({"x": np.ones((2, 16))}, "input 'x' has the wrong type: expected float32[rows,16], given float64[2,16]"),
        ({"x": random_floats(16)}, "input 'x' has the wrong rank: expected float32[rows,16], given float32[16]"),
        ({"x": random_floats(2, 15)}, "input 'x' has the wrong size on axis 1"),
        ({"x": np.ones((2, 16), "datetime64[s]")}, "input 'x': elements of type datetime64[s] are not supported"),
        ({"x": None}, "input 'x': elements of type object are not supported"),
        ({"x": [[1], [1, 2]]}, "input 'x': cannot read it as an array"),
        ({0: random_floats(2, 16)}, "input names must be strings, given 0"),
        ([random_floats(2, 16)], "expected a mapping from input names to arrays, given list"),
    ],
)
def test_a_wrong_input_names_the_file_and_the_fault(tmp_path, feed, message):
    path = save(dense_layer(), tmp_path)
    with pytest.raises(fusewright.Error, match=re.escape(f"{path}: {message}")):
        fusewright.compile(path).run(feed)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "tpu"}, "unknown device 'tpu'"),
        ({"threads": 0}, "threads must be between 1 and"),
        ({"engines": ["native", "turbo"]}, "unknown engine 'turbo': choose from native, reference"),
        ({"engines": []}, "the list of engines is empty"),
        ({"rewrite_limit": -1}, "must not be negative"),
    ],
)
def test_a_wrong_option_is_refused(options, message):
    with pytest.raises(fusewright.Error, match=message):
        fusewright.compile(NEGATE, **options)


def test_unknown_ops_fail_at_compile_time_even_with_free_axes(tmp_path):
    path = save(parse("(float[n] x) => (float[n] z) { y = Frob(x) z = Twiddle(y) }"), tmp_path)
    with pytest.raises(fusewright.Error, match=f"{path}: Frob 'y': .*Twiddle 'z'"):
        fusewright.compile(path)


def test_a_message_survives_a_name_that_is_not_utf8():
    damaged = parse("(float[n] x) => (float[n] y) { y = Frob(x) }").replace(b"Frob", b"Fr\xffb")
    with pytest.raises(fusewright.Error, match=re.escape(r"Fr\xffb")):
        fusewright.compile(damaged)


def test_a_missing_or_damaged_file_is_named(tmp_path):
    for path in (tmp_path / "absent.onnx", save(dense_layer()[:100], tmp_path), tmp_path):
        with pytest.raises(fusewright.Error, match=re.escape(str(path))):
            fusewright.compile(path)


def test_sizes_that_do_not_fit_name_the_node_and_leave_the_model_usable():
    model = fusewright.compile(parse("(float[n] a, float[m] b) => (float[n] y) { y = Add(a, b) }"))
    with pytest.raises(fusewright.Error, match="<bytes>: Add 'y'"):
        model.run({"a": random_floats(2), "b": random_floats(3)})
    assert model.run({"a": np.float32([1, 2]), "b": np.float32([3, 4])})[0].tolist() == [4, 6]


@pytest.mark.parametrize("rows", [2, 300, 3000])
def test_outputs_belong_to_the_caller(rows):
    model = fusewright.compile(NEGATE)
    inputs = [random_floats(rows + seed, 256, seed=seed) for seed in range(6)]
    kept = []
    for x in inputs:
        model.run({"x": x + 1})  # Released at once, so its memory is free for the next call.
        kept += model.run({"x": x})
    del model
    gc.collect()
    for x, y in zip(inputs, kept, strict=True):
        np.testing.assert_array_equal(y, -x)
        assert y.flags.writeable


def test_an_output_that_is_an_input_is_a_copy():
    x = random_floats(4)
    first, second = fusewright.compile(parse("(float[4] x) => (float[4] x, float[4] x) {}")).run({"x": x})
    assert first.tolist() == second.tolist() == x.tolist()
    assert not np.shares_memory(first, x)
    assert not np.shares_memory(first, second)


def test_concurrent_calls_give_the_bits_of_single_ones():
    inputs = [random_floats(rows, 16, seed=rows) for rows in [1, *range(200, 1000, 40)]]
    alone = fusewright.compile(dense_layer(), threads=2)
    expected = [alone.run({"x": x})[0].tobytes() for x in inputs]
    shared = fusewright.compile(dense_layer(), threads=2)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda x: shared.run({"x": x})[0].tobytes(), inputs * 10)) == expected * 10
    assert shared.variant_count == alone.variant_count


def test_explain_lists_the_engine_the_sizes_and_each_node():
    model = fusewright.compile(dense_layer(), threads=1)
    model.run({"x": random_floats(7, 16)})
    text = model.explain()
    assert "engine   native (" in text
    assert "x: float32[rows,16] as [7,16]" in text
    assert "seeded random data" in text
    (kernel,) = re.findall(r"^ +\d+ .*%.*$", text, re.MULTILINE)
    assert "MatMul 'product'" in kernel
    assert "Relu 'y'" in kernel
    assert "as [9,16]" in model.explain({"x": random_floats(9, 16)})


@pytest.mark.parametrize("limit", [0, 1, None])
def test_passes_are_printed_and_rewrites_stop_at_the_limit(capfd, limit):
    source = parse(
        "(float[4, 6] x) => (float[4, 6] y) { a = Transpose(x) b = Transpose(a) c = Neg(b) d = Abs(c) y = Relu(d) }"
    )
    x = random_floats(4, 6)
    (y,) = fusewright.compile(source, print_passes=True, rewrite_limit=limit).run({"x": x})
    np.testing.assert_array_equal(y, abs(x))
    printed = capfd.readouterr()
    assert not printed.out
    assert "== after lower ==" in printed.err
    rewrites = len(re.findall(r"^rewrite \d+:", printed.err, re.MULTILINE))
    assert rewrites > 1 if limit is None else rewrites == limit
