"""`fusewright.install`, with the real ONNX Runtime and without it."""

import os
import sys
import types
import warnings
from pathlib import Path

import numpy as np
import pytest

import fusewright
from small_models import dense_layer, dense_layer_result, explained, parse, random_floats, run_program, run_python, save

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

RealSession = onnxruntime.InferenceSession
X = random_floats(3, 16)
OTHER_MODEL = parse("(float[n, 8] z) => (float[n, 8] y) { y = MatMul(z, w) }", w=random_floats(8, 8))
STRINGS = parse("(string[n] text) => (string[n] same) { same = Identity(text) }")


@pytest.fixture(autouse=True)
def undo():
    yield
    fusewright.uninstall()
    assert onnxruntime.InferenceSession is RealSession


def test_reaches_a_library_that_has_already_imported_it(monkeypatch):
    library = types.ModuleType("library")
    exec("import onnxruntime as ort\nfrom onnxruntime import InferenceSession, IOBinding", vars(library))
    monkeypatch.setitem(sys.modules, "library", library)
    fusewright.install()
    fusewright.install()
    for kind in (library.InferenceSession, library.ort.InferenceSession):
        session = kind(dense_layer(), library.ort.SessionOptions(), library.ort.get_available_providers())
        assert isinstance(session.fusewright_model, fusewright.Model)
        assert isinstance(session, library.InferenceSession)
        assert isinstance(library.IOBinding(session), fusewright.IOBinding)
        np.testing.assert_allclose(session.run(None, {"x": X})[0], dense_layer_result(X), atol=1e-5)


def test_reaches_a_library_that_imports_it_later():
    run_python("""
        import fusewright
        fusewright.install()
        from onnxruntime import InferenceSession
        from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession as Inner
        from onnxruntime.quantization import QuantType
        assert InferenceSession is Inner is fusewright.InferenceSession
    """)


def test_works_without_the_real_package(tmp_path):
    for entry in Path(np.__file__).parents[1].glob("numpy*"):
        (tmp_path / entry.name).symlink_to(entry)
    script = f"""
        import importlib.metadata, importlib.util, sys
        sys.path.append({str(tmp_path)!r})
        import fusewright, numpy as np
        assert importlib.util.find_spec("onnxruntime") is None
        fusewright.install()
        fusewright.install()

        assert importlib.util.find_spec("onnxruntime") is not None
        import onnxruntime
        from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
        from onnxruntime.transformers.io_binding_helper import TypeHelper
        assert importlib.metadata.version("onnxruntime") == onnxruntime.__version__
        session = onnxruntime.InferenceSession({str(save(dense_layer(), tmp_path))!r}, onnxruntime.SessionOptions())
        x = np.ones((2, 16), TypeHelper.ort_type_to_numpy_type(session.get_inputs()[0].type))
        print(session.run(None, {{"x": x}})[0].shape)
        try:
            session.run(None, {{"x": x[0]}})
        except InvalidArgument:
            print("refused")
        try:
            fusewright.real_session(b"")
        except ModuleNotFoundError:
            print("absent")
        fusewright.uninstall()
        assert importlib.util.find_spec("onnxruntime") is None
    """
    assert run_python(script, "-S").splitlines() == ["(2, 24)", "refused", "absent"]


def test_the_real_runtime_still_works(tmp_path):
    fusewright.install()
    session = fusewright.real_session(dense_layer(), onnxruntime.SessionOptions())
    assert type(session) is RealSession
    binding = onnxruntime.IOBinding(session)
    binding.bind_cpu_input("x", X)
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    np.testing.assert_allclose(binding.copy_outputs_to_cpu()[0], dense_layer_result(X), atol=1e-5)

    bench = run_program("bench", save(dense_layer(), tmp_path), "--against", "onnxruntime", "--seconds", 0.05)
    assert bench.returncode == 0, bench.stderr
    assert onnxruntime.__version__ in bench.stdout


def test_a_refused_model_goes_to_the_real_runtime_with_a_warning():
    fusewright.install()

    class Counting(onnxruntime.InferenceSession):
        calls = 0

        def run(self, *arguments):
            self.calls += 1
            return super().run(*arguments)

    for kind in (onnxruntime.InferenceSession, Counting):
        with pytest.warns(UserWarning, match="leaves this session to ONNX Runtime.*string"):
            session = kind(STRINGS)
        assert isinstance(session, kind)
        assert session.run(None, {"text": np.array(["a"])})[0].tolist() == ["a"]
    assert session.calls == 1

    fusewright.install(fallback=False)
    with pytest.raises(fusewright.Error, match="string"):
        onnxruntime.InferenceSession(STRINGS)


def test_options_that_need_the_real_runtime_reach_it(tmp_path):
    fusewright.install()
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    with pytest.warns(UserWarning, match="optimized_model_filepath"):
        onnxruntime.InferenceSession(dense_layer(), options)
    assert (tmp_path / "optimised.onnx").exists()

    options, zeros = onnxruntime.SessionOptions(), onnxruntime.OrtValue.ortvalue_from_numpy(np.zeros((16, 24), "f"))
    options.add_initializer("w", zeros)
    with pytest.warns(UserWarning, match="initializers"):
        assert not onnxruntime.InferenceSession(dense_layer(), options).run(None, {"x": X})[0].any()


def test_each_model_takes_its_own_plan(tmp_path):
    fusewright.compile(dense_layer(), precision="int16").plan.save(tmp_path / "plan.json")
    other_plan = fusewright.compile(OTHER_MODEL, precision="fp16").plan
    fusewright.install(plan=[other_plan, tmp_path / "plan.json"], threads=3)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        session = onnxruntime.InferenceSession(dense_layer())
        assert repr(onnxruntime.InferenceSession(OTHER_MODEL).plan) == repr(other_plan)
    forced = fusewright.compile(dense_layer(), precision="int16")
    np.testing.assert_array_equal(session.run(None, {"x": X})[0], forced.run({"x": X})[0])
    assert explained(session.fusewright_model, None, "threads")[0].startswith("3,")
    with pytest.warns(UserWarning, match="full precision.*another model"):
        onnxruntime.InferenceSession(dense_layer(rows=3))


def test_recorded_samples_tune_the_models_that_they_fit():
    fusewright.install()
    sessions = {"x": onnxruntime.InferenceSession(dense_layer()), "z": onnxruntime.InferenceSession(OTHER_MODEL)}
    with fusewright.record_samples() as samples:
        for seed in range(4):
            for name, session in sessions.items():
                session.run(None, {name: random_floats(3, session.get_inputs()[0].shape[1], seed=seed).tolist()})
    sessions["x"].run(None, {"x": X})
    assert len(samples) == 8

    fusewright.install(tolerance=1e-2, samples=iter(samples))
    for model in (OTHER_MODEL, dense_layer(), OTHER_MODEL):
        assert onnxruntime.InferenceSession(model).plan.tolerance == 1e-2
    with pytest.warns(UserWarning, match="full precision"):
        assert onnxruntime.InferenceSession(parse("(float[2] a) => (float[2] b) { b = Neg(a) }")).plan.error is None


def test_set_seed_repeats_random_ops():
    fusewright.install()
    model = parse("(float[64] x) => (float[64] y) { y = RandomNormalLike(x) }")

    def draw(seed):
        onnxruntime.set_seed(seed)
        return onnxruntime.InferenceSession(model).run(None, {"x": random_floats(64)})[0].tolist()

    assert draw(1) == draw(1) != draw(2)


@pytest.mark.parametrize(
    "arguments", [{"tolerance": 1e-3}, {"samples": []}, {"tolerance": 1e-3, "samples": []}, {"plan": "absent.json"}]
)
def test_bad_arguments_change_nothing(arguments):
    with pytest.raises(fusewright.Error):
        fusewright.install(**arguments)
    assert onnxruntime.InferenceSession is RealSession


def test_the_real_packages_tools_still_work(tmp_path):
    run_python(f"""
        import os, fusewright
        from small_models import *
        fusewright.install()
        import onnxruntime
        from onnxruntime.quantization import CalibrationDataReader, quant_pre_process, quantize_static

        class Reader(CalibrationDataReader):
            feeds = iter([{{"x": random_floats(30, 16)}}])

            def get_next(self):
                return next(self.feeds, None)

        os.chdir({str(tmp_path)!r})
        quant_pre_process(save(dense_layer(), Path()), "prepared.onnx", skip_symbolic_shape=True)
        quantize_static("prepared.onnx", "quantised.onnx", Reader())
        session, x = onnxruntime.InferenceSession("quantised.onnx"), random_floats(30, 16)
        os.remove("quantised.onnx")
        assert isinstance(session.fusewright_model, fusewright.Model)
        assert relative_error(session.run(None, {{"x": x}})[0], dense_layer_result(x)) < 0.05
    """)


def test_a_form_that_is_refused_only_by_a_run_goes_to_onnx_runtime_then():
    fusewright.install()
    session = onnxruntime.InferenceSession(
        parse("(float[n] x) => (float[n] y) { s = Cast<to = 8>(x) y = Cast<to = 1>(s) }")
    )
    x = np.array([1.5, 2], np.float32)
    with pytest.warns(UserWarning, match="leaves this session to ONNX Runtime.*string"):
        np.testing.assert_array_equal(session.run(None, {"x": x})[0], x)
    (again,) = session.run_with_ort_values(None, {"x": fusewright.OrtValue(x)})
    np.testing.assert_array_equal(again.numpy(), x)


def test_a_scalar_may_come_as_one_element_and_repeated_outputs_are_distinct():
    session = fusewright.InferenceSession(parse("(float[2] x, float k) => (float[2] y) { y = Mul(x, k) }"))
    first, second = session.run(["y", "y"], {"x": np.ones(2, np.float32), "k": np.array([3], np.float32)})
    assert first.tolist() == second.tolist() == [3, 3]
    assert not np.shares_memory(first, second)
