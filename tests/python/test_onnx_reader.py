"""Reading ONNX files: every way to store a tensor, regions and functions, and files that are wrong."""

import random

import numpy as np
import pytest
from onnx import TensorProto, helper

import fusewright
from onnx_cases import build, floats, load

ADD = "(float[3] x) => (y) { y = Add(x, w) }"
X = floats([10, 20, 30])
W = floats([1, 2, 3])


def run(model):
    return fusewright.compile(model, engines=["reference"]).run({"x": X})[0]


def length_delimited(field, payload):
    assert len(payload) < 128
    return bytes([field << 3 | 2, len(payload)]) + payload


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "f2", "f4", "f8"]
)
def test_reads_typed_fields(dtype):
    values = np.array([-3, 0, 100]).astype(dtype)
    model = build("() => (y) { y = Identity(w) }")
    model.graph.initializer.append(helper.make_tensor("w", helper.np_dtype_to_tensor_dtype(values.dtype), [3], values))
    np.testing.assert_array_equal(load(model).run({})[0], values, strict=True)


def test_reads_packed_sizes_and_unpacked_elements():
    model = build(ADD)
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT).SerializeToString() + length_delimited(1, b"\x03")
    tensor += b"".join(bytes([4 << 3 | 5]) + element.tobytes() for element in W)
    graph = model.graph.SerializeToString() + length_delimited(5, tensor)
    model.ClearField("graph")
    np.testing.assert_array_equal(run(model.SerializeToString() + length_delimited(7, graph)), X + W)


def test_any_nonzero_byte_is_true():
    model = build("() => (y) { y = Not(w) }", w=np.array([0, 2], np.uint8).view(bool))
    assert load(model).run({})[0].view(np.uint8).tolist() == [1, 0]


def test_initializers_of_old_files_are_not_inputs():
    model = build("(float[3] x, float[3] w) => (y) { y = Add(x, w) }", w=W)
    assert [port.name for port in load(model).optional_inputs] == ["w"]
    model.ir_version = 3
    assert load(model).optional_inputs == []


def test_orders_nodes_by_what_they_and_their_regions_read():
    graph = """(float[3] x) => (y) <bool yes = {1}> {
        y = Neg(b)
        b = If(yes) <then_branch = t() => (c) { c = Add(d, x) d = Abs(a) }, else_branch = e() => (c) { c = Neg(x) }>
        a = Neg(x)
    }"""
    np.testing.assert_array_equal(load(build(graph)).run({"x": X})[0], -2 * X)


def test_a_long_chain_in_reverse_order():
    model = build("(float[3] v0) => (v20000) { }")
    model.graph.node.extend(helper.make_node("Identity", [f"v{i}"], [f"v{i + 1}"]) for i in reversed(range(20000)))
    np.testing.assert_array_equal(load(model).run({"v0": X})[0], X)


FUNCTION = '<domain: "local", opset_import: ["": 17, "local": 1]>'


def test_inlines_functions():
    functions = f"""
        {FUNCTION} Leak<slope: float = 0.5>(a, top) => (b, a) {{
            x = LeakyRelu<alpha: float = @slope>(a)
            b = Clip(x, , top)
        }}
        {FUNCTION} Twice<slope>(a) => (b) {{ x = local.Leak<slope: float = @slope>(a) b = local.Leak(x) }}
    """
    graph = "(float[2] x) => (y, z, same) { y = local.Twice<slope = 0.25>(x) z, same = local.Leak(x, one) }"
    outputs = load(build(graph, functions=functions, one=floats(1))).run({"x": floats([-8, 4])})
    assert [output.tolist() for output in outputs] == [[-1, 4], [-4, 1], [-8, 4]]


def test_refuses_functions_that_recurse_or_multiply():
    graph = "(float[3] x) => (y) { y = local.F0(x) }"
    with pytest.raises(fusewright.Error, match="nested more than 32 deep"):
        load(build(graph, functions=f"{FUNCTION} F0(a) => (b) {{ b = local.F0(a) }}"))
    doubling = [f"{FUNCTION} F{i}(a) => (b) {{ t = local.F{i + 1}(a) b = local.F{i + 1}(t) }}" for i in range(30)]
    model = build(graph, functions=" ".join(doubling))
    for function in model.functions:
        function.doc_string = "." * 1000
    with pytest.raises(fusewright.Error, match="expand to too many nodes"):
        load(model)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ("(float[3] x) => (y) { y = Add(x, z) }", "Add 'y': value 'z' is not defined"),
        ("(float[3] x) => (z) { y = Neg(x) }", "output 'z' is not defined"),
        ("(float[3] x) => (y) { y = Neg(x) y = Abs(x) }", "value 'y' is defined twice"),
        ("(float[3] x) => (x) { x = Neg(x) }", "value 'x' is defined twice"),
        ("(float[3] x, float[3] x) => (y) { y = Neg(x) }", "input 'x' is defined twice"),
        ("(float[3] x) => (y) { y = Add(x, z) z = Neg(y) }", "cycle through value"),
        ("(string[3] x) => (y) { y = Identity(x) }", "input 'x': element type string is not supported"),
        ("(map(int64, float[3]) x) => (y) { y = Identity(x) }", "input 'x': it is not declared as a tensor"),
        ("(float[3] x) => (y) { y = Flatten<axis = 0, axis = 1>(x) }", "attribute 'axis' is given twice"),
        (
            "(bool x) => (y) { y = If(x) <then_branch = t() => (z) { }, else_branch = e() => (x) { }> }",
            "If 'y': value 'z' is not defined",
        ),
    ],
)
def test_refuses_a_malformed_graph(graph, message):
    with pytest.raises(fusewright.Error, match=message):
        load(build(graph))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"dims": [3], "raw_data": bytes(8)}, r"float32\[3\] needs 12 bytes of data, but has 8"),
        ({"dims": [3], "float_data": [1, 2, 3, 4]}, "needs 12 bytes of data, but has 16"),
        ({"dims": [2**30], "float_data": [1]}, "needs 4294967296 bytes of data, but has 4"),
        ({"dims": [-3]}, "negative size"),
        ({"dims": [2**40, 2**40]}, "past the limit"),
        ({"data_type": 99}, "element type 99 is unknown"),
    ],
)
def test_refuses_a_malformed_tensor(fields, message):
    model = build(ADD)
    model.graph.initializer.append(TensorProto(name="w", **{"data_type": TensorProto.FLOAT, **fields}))
    with pytest.raises(fusewright.Error, match=f"initializer 'w': .*{message}"):
        load(model)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "Git LFS pointer"),
        (b"<!DOCTYPE html><html></html>", "not an ONNX model"),
        (b"PK\x03\x04" + bytes(100), "not an ONNX model"),
    ],
    ids=["empty", "lfs", "html", "zip"],
)
def test_says_what_is_wrong_with_another_kind_of_file(tmp_path, content, message):
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(fusewright.Error, match=rf"model\.onnx: .*{message}"):
        run(tmp_path / "model.onnx")


def save_external(folder, **entries):
    """Writes a model whose weights are where `entries` say."""
    model = build(ADD)
    tensor = model.graph.initializer.add(name="w", data_type=TensorProto.FLOAT, dims=[3])
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def test_reads_unaligned_external_data_in_a_subfolder(tmp_path, monkeypatch):
    path = save_external(tmp_path, location="weights/data", offset=3)
    (tmp_path / "weights").mkdir()
    (tmp_path / "weights/data").write_bytes(b"abc" + W.tobytes() + b"more")
    monkeypatch.chdir(tmp_path)
    np.testing.assert_array_equal(run("model.onnx"), X + W)
    with pytest.raises(fusewright.Error, match="pass the model's path"):
        run(path.read_bytes())


def test_follows_the_links_of_a_hub_cache(tmp_path):
    save_external(tmp_path / "blobs", location="model.data").rename(tmp_path / "blobs/1")
    (tmp_path / "blobs/2").write_bytes(W.tobytes())
    snapshot = tmp_path / "snapshots/main"
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../blobs/1")
    (snapshot / "model.data").symlink_to("../../blobs/2")
    np.testing.assert_array_equal(run(snapshot / "model.onnx"), X + W)


@pytest.mark.parametrize("location", ["../model-other/data", "a/../../model-other/data", "link", "{outside}"])
def test_external_data_cannot_leave_the_folder(tmp_path, location):
    outside = tmp_path / "model-other/data"
    outside.parent.mkdir()
    outside.write_bytes(W.tobytes())
    path = save_external(tmp_path / "model", location=location.format(outside=outside))
    (tmp_path / "model/link").symlink_to(outside)
    with pytest.raises(fusewright.Error, match="outside the model's folder"):
        run(path)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({}, "has no location"),
        ({"location": "missing"}, "missing': No such file"),
        ({"location": "."}, "not a regular file"),
        ({"location": "data", "offset": 4}, "is truncated"),
        ({"location": "data", "offset": 2**64 - 4}, "is truncated"),
        ({"location": "data", "offset": -1}, "not a number of bytes"),
        ({"location": "data", "length": 8}, "needs 12 bytes of data, but has 8"),
    ],
)
def test_refuses_wrong_external_data(tmp_path, entries, message):
    (tmp_path / "data").write_bytes(W.tobytes())
    with pytest.raises(fusewright.Error, match=message):
        run(save_external(tmp_path, **entries))


def model_of_many_ops():
    # Sizes are stored as varints, so that no change to one byte asks for a huge tensor.
    graph = """(float[3] x) => (y) <
        int64[4] shape = {1, 2, 3, 3}, int64[4] sizes = {1, 2, 8, 6}, int64[8] pads = {0, 0, 1, 1, 0, 0, 1, 1},
        int64[1] one = {1}, int64[1] three = {3}, bool yes = {1}
    > {
        image = Expand(x, shape)
        a = Conv<pads = [1, 1, 1, 1], strides = [1, 1], group = 1>(image, w)
        b = ConvTranspose<strides = [2, 2]>(a, w)
        c = AveragePool<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1>(b)
        d = Resize<mode = "linear">(c, , , sizes)
        e = Pad<mode = "reflect">(d, pads)
        f = Slice(e, one, three, three)
        g = Einsum<equation = "abij,abkj->aik">(f, f)
        h = Gather<axis = 1>(g, three)
        y = If(yes) <then_branch = t() => (z) { z = Softmax<axis = 2>(h) }, else_branch = e() => (h) { }>
    }"""
    model = build(graph, w=np.ones((2, 2, 3, 3), np.float32))
    model.opset_import.pop()
    return model.SerializeToString()


def test_every_truncation_is_refused():
    whole = model_of_many_ops()
    assert run(whole).shape == (1, 1, 10)
    for size in range(1, len(whole)):
        with pytest.raises(fusewright.Error, match="truncated"):
            run(whole[:size])


def test_a_mutated_file_runs_or_is_refused():
    whole = model_of_many_ops()
    generator = random.Random(0)
    trials = 3000
    refused = 0
    for _ in range(trials):
        damaged = bytearray(whole)
        damaged[generator.randrange(len(whole))] = generator.choice([0, 1, 2, 3, 255, generator.randrange(256)])
        try:
            run(bytes(damaged))
        except fusewright.Error:
            refused += 1
    assert trials / 4 < refused < trials


def test_passes_a_graph_to_a_function():
    functions = """<domain: "local", opset_import: ["": 17]>
    Choose <taken> (c, v) => (r) {
        r = If <then_branch: graph = @taken, else_branch = other () => (float[1] e) { e = Neg(v) }> (c)
    }"""
    graph = """(bool c, float[1] x) => (y) {
        y = local.Choose <taken = mine () => (float[1] t) { t = Add(x, x) }> (c, x)
    }"""
    model = load(build(graph, functions=functions))
    results = [model.run({"c": np.array(taken), "x": floats([3])})[0].tolist() for taken in (True, False)]
    assert results == [[6], [-3]]


def test_reads_external_data_of_more_than_4_gb(tmp_path):
    rows, width = 5 * 2**20, 256
    with (tmp_path / "weights").open("wb") as file:  # All but its last row is a hole.
        file.seek((rows - 1) * width * 4)
        file.write(np.arange(width, dtype=np.float32).tobytes())
    model = build("(int64[2] ids) => (y) { y = Gather(table, ids) }")
    table = model.graph.initializer.add(name="table", data_type=TensorProto.FLOAT, dims=[rows, width])
    table.data_location = TensorProto.EXTERNAL
    table.external_data.add(key="location", value="weights")
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    (y,) = fusewright.compile(tmp_path / "model.onnx", engines=["reference"]).run({"ids": np.array([0, -1])})
    assert y.tolist() == [[0] * width, list(range(width))]
