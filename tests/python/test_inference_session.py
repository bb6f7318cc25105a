"""`fusewright.InferenceSession`, beside ONNX Runtime's wherever that has the same call."""

import os
import pickle
import queue
import threading

import numpy as np
import onnx
import pytest

import fusewright
from fusewright import ort
from small_models import BUILD, dense_layer, dense_layer_result, endless_loop, explained, parse, random_floats, save

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as real_errors

PLANS = BUILD.parent / "tests" / "python" / "plans"

TWO_OUTPUTS = parse(
    """(float[batch, ?, 2] x, int64[n] k, float[2] bias) => (float[batch, ?, 2] y, int64[n] j) {
        y = Add(x, bias)
        j = Neg(k)
    }""",
    bias=np.array([1, 2], np.float32),
)
SEQUENCES = parse(
    """(seq(float[n]) items, optional(float[2]) extra) => (seq(float[n]) same, float[m] joined, bool given) {
        same = Identity(items)
        joined = ConcatFromSequence<axis = 0>(items)
        given = OptionalHasElement(extra)
    }"""
)
X = random_floats(3, 4, 2)
K = np.arange(3)


@pytest.fixture(params=[ort, onnxruntime], ids=["fusewright", "onnxruntime"])
def runtime(request):
    """A test that takes this holds for both."""
    return request.param


def declarations(session):
    groups = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
    return [[(arg.name, arg.type, arg.shape, str(arg)) for arg in group] for group in groups]


@pytest.mark.parametrize("kind", ["float", "double", "float16", "bfloat16", "bool", "uint8", "int64"])
def test_spells_types_as_onnx_runtime_does(kind):
    model = parse(f"({kind}[n, 2] x) => ({kind}[n, 2] y) {{ y = Identity(x) }}")
    assert declarations(ort.InferenceSession(model)) == declarations(onnxruntime.InferenceSession(model))


def test_spells_every_type_as_onnx_does():
    for name, number in fusewright._core.onnx_type_numbers().items():
        assert ort.metadata.type_string(name) == f"tensor({onnx.TensorProto.DataType.Name(number).lower()})"
        assert ort.metadata.to_dtype(number) == onnx.helper.tensor_dtype_to_np_dtype(number)


def test_declares_what_onnx_runtime_does():
    ours, real = ort.InferenceSession(TWO_OUTPUTS), onnxruntime.InferenceSession(TWO_OUTPUTS)
    assert declarations(ours) == declarations(real)
    ours.get_inputs()[0].shape[0] = 5
    assert declarations(ours) == declarations(real)


def test_metadata(runtime):
    model = onnx.load_from_string(dense_layer())
    model.producer_name, model.domain, model.doc_string, model.model_version = "maker", "org.example", "About", 7
    model.graph.doc_string = "The graph"
    onnx.helper.set_model_props(model, {"characters": "a\nb\né"})
    meta = runtime.InferenceSession(model.SerializeToString()).get_modelmeta()
    assert (meta.producer_name, meta.domain, meta.description, meta.version) == ("maker", "org.example", "About", 7)
    assert (meta.graph_name, meta.graph_description) == ("test", "The graph")
    assert meta.custom_metadata_map == {"characters": "a\nb\né"}


@pytest.mark.parametrize(
    ("names", "places"), [(None, [0, 1]), ([], [0, 1]), (["j"], [1]), (("j", "y", "j"), [1, 0, 1])]
)
def test_gives_the_named_outputs(runtime, names, places):
    outputs = runtime.InferenceSession(TWO_OUTPUTS).run(names, {"x": X, "k": K})
    for output, place in zip(outputs, places, strict=True):
        np.testing.assert_array_equal(output, [X + np.float32([1, 2]), -K][place])


def test_takes_lists_strided_arrays_values_and_defaults(runtime):
    session = runtime.InferenceSession(TWO_OUTPUTS)
    for x in (X.tolist(), list(X), np.asfortranarray(X), runtime.OrtValue.ortvalue_from_numpy(X)):
        y, j = session.run(None, {"x": x, "k": [0, 1, 2], "bias": np.float32([3, 4])})
        np.testing.assert_array_equal(y, X + np.float32([3, 4]), strict=True)
        np.testing.assert_array_equal(j, -K, strict=True)


def test_sequences_are_lists_and_optionals_may_be_absent(runtime):
    session = runtime.InferenceSession(SEQUENCES)
    assert [arg.type for arg in session.get_inputs()] == ["seq(tensor(float))", "optional(tensor(float))"]
    items = [random_floats(2), random_floats(3)]
    for extra, expected in (({}, False), ({"extra": None}, False), ({"extra": items[0]}, True)):
        same, joined, given = session.run(None, {"items": items} | extra)
        assert [item.tolist() for item in same] == [item.tolist() for item in items]
        assert joined.tolist() == np.concatenate(items).tolist()
        assert given == expected


@pytest.mark.parametrize(
    ("names", "feed", "kind"),
    [
        (None, {"x": X.astype(np.float64), "k": K}, real_errors.InvalidArgument),
        (None, {"x": X[0], "k": K}, real_errors.InvalidArgument),
        (None, {"x": X, "k": K, "other": K}, real_errors.InvalidArgument),
        (["other"], {"x": X, "k": K}, real_errors.InvalidArgument),
        (None, {"x": X}, ValueError),
    ],
)
def test_a_bad_call_raises_what_handlers_expect(runtime, names, feed, kind):
    with pytest.raises(kind):
        runtime.InferenceSession(TWO_OUTPUTS).run(names, feed)


def test_a_bad_model_raises_what_handlers_expect(runtime, tmp_path):
    with pytest.raises(real_errors.NoSuchFile, match=r"absent\.onnx"):
        runtime.InferenceSession(tmp_path / "absent.onnx")
    with pytest.raises(real_errors.InvalidProtobuf):
        runtime.InferenceSession(b"junk")
    with pytest.raises(real_errors.InvalidGraph, match="Unheard"):
        runtime.InferenceSession(parse("(float[2] x) => (float[2] y) { y = Unheard(x) }"))


def test_errors_are_also_our_own_and_pickle():
    with pytest.raises(fusewright.Error, match="input 'x' has the wrong rank") as raised:
        ort.InferenceSession(TWO_OUTPUTS).run(None, {"x": X[0], "k": K})
    copy = pickle.loads(pickle.dumps(raised.value))
    assert isinstance(copy, ort.InvalidArgument)
    assert str(copy) == str(raised.value)


def test_options_and_providers(runtime, tmp_path):
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.execution_mode = runtime.ExecutionMode.ORT_SEQUENTIAL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_free_dimension_override_by_name("rows", 5)
    path = save(dense_layer(), tmp_path)
    session = runtime.InferenceSession(path, sess_options=options, providers=[("CPUExecutionProvider", {"any": 1})])
    session.set_providers(runtime.get_available_providers()[-1:], [{}])

    assert session._model_path == str(path)
    assert session.get_inputs()[0].shape == [5, 16]
    assert session.get_providers() == ["CPUExecutionProvider"]
    assert session.get_provider_options() == {"CPUExecutionProvider": {}}
    assert session.get_session_options().get_session_config_entry("session.intra_op.allow_spinning") == "0"
    assert runtime.get_device() == "CPU"


def test_threads_come_from_either_kind_of_options(runtime):
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 3
    session = pickle.loads(pickle.dumps(ort.InferenceSession(dense_layer(), options)))
    assert explained(session.fusewright_model, None, "threads")[0].startswith("3,")
    assert session.get_session_options().intra_op_num_threads == 3


def test_says_what_it_cannot_do_for_the_options():
    with pytest.warns(UserWarning, match="ignores the option enable_profiling"):
        ort.InferenceSession(dense_layer(), ort.SessionOptions(enable_profiling=True))
    options = ort.SessionOptions()
    options.add_initializer("w", ort.OrtValue.ortvalue_from_numpy(random_floats(16, 24)))
    with pytest.raises(ort.InvalidArgument, match="initializers"):
        ort.InferenceSession(dense_layer(), options)


def test_takes_a_plan_or_a_tolerance():
    assert ort.InferenceSession(PLANS / "model.onnx", plan=PLANS / "version-1.json").plan.tolerance == 3e-2
    samples = [{"x": random_floats(4, 16, seed=seed)} for seed in range(4)]
    assert ort.InferenceSession(dense_layer(), tolerance=1e-2, samples=samples).plan.error <= 1e-2
    with pytest.raises(fusewright.Error, match="another model"):
        ort.InferenceSession(dense_layer(), plan=PLANS / "version-1.json")


def test_binding_reads_and_writes_the_callers_memory(runtime):
    session = runtime.InferenceSession(TWO_OUTPUTS)
    binding = runtime.IOBinding(session)
    x, y = X.copy(), np.zeros_like(X)
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_cpu_input("k", K)
    binding.bind_output("j")
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
    for _ in range(2):
        x += 1
        session.run_with_iobinding(binding)
        np.testing.assert_array_equal(y, x + np.float32([1, 2]))
    assert binding.get_outputs()[0].numpy().tolist() == [0, -1, -2]
    assert binding.get_outputs()[1].data_ptr() == y.ctypes.data
    assert not np.shares_memory(binding.copy_outputs_to_cpu()[1], y)

    binding.clear_binding_outputs()
    binding.bind_output("y", "cpu", 0, np.float32, (1, 4, 2), y.ctypes.data)
    with pytest.raises(RuntimeError, match="'y'"):
        session.run_with_iobinding(binding)


@pytest.mark.parametrize("values", [ort, onnxruntime], ids=["our values", "real values"])
def test_binding_takes_either_kind_of_value(values):
    session = ort.InferenceSession(dense_layer())
    x = values.OrtValue.ortvalue_from_numpy(np.zeros((2, 16), np.float32))
    y = values.OrtValue.ortvalue_from_shape_and_type([2, 24], np.float32)
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_ortvalue_output("y", y)
    x.update_inplace(random_floats(2, 16))
    session.run_with_iobinding(binding)
    np.testing.assert_allclose(y.numpy(), dense_layer_result(random_floats(2, 16)), atol=1e-5)


def test_a_session_pickles_with_its_binding():
    session = ort.InferenceSession(TWO_OUTPUTS)
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_cpu_input("k", K)
    binding.bind_output("j")
    session, binding = pickle.loads(pickle.dumps((session, binding)))
    session.run_with_iobinding(binding)
    assert binding.copy_outputs_to_cpu()[0].tolist() == [0, -1, -2]


def test_values(runtime):
    x = runtime.OrtValue.ortvalue_from_numpy(random_floats(2, 16))
    (y,) = runtime.InferenceSession(dense_layer()).run_with_ort_values(None, {"x": x})
    assert (y.shape(), y.data_type(), y.element_type(), y.device_name()) == ([2, 24], "tensor(float)", 1, "cpu")
    assert (y.is_tensor(), y.has_value(), y.tensor_size_in_bytes()) == (True, True, 192)
    np.testing.assert_array_equal(np.from_dlpack(y), y.numpy())


def test_run_async_reports_outputs_and_errors():
    session, replies = ort.InferenceSession(TWO_OUTPUTS), queue.Queue()
    session.run_async(["j"], {"x": X, "k": K}, lambda *reply: replies.put(reply), "first")
    outputs, tag, error = replies.get(timeout=60)
    assert (outputs[0].tolist(), tag, error) == ([0, -1, -2], "first", "")
    session.run_async(None, {"x": X[0], "k": K}, lambda *reply: replies.put(reply), "second")
    outputs, tag, error = replies.get(timeout=60)
    assert (outputs, tag, "wrong rank" in error) == ([], "second", True)


def test_terminate_stops_a_loop_from_another_thread(runtime):
    session, options = ort.InferenceSession(endless_loop()), runtime.RunOptions()
    threading.Timer(0.2, setattr, (options, "terminate", True)).start()
    with pytest.raises(real_errors.Fail, match="terminate"):
        session.run(None, {"trips": np.array(2**62)}, options)
    options.terminate = False
    assert session.run(None, {"trips": np.array(3)}, options)[0] == 3
