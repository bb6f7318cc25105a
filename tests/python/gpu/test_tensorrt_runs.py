"""Runs through TensorRT's adapter. On the emulator its engines are really built, but the reference engine stands in for
its runtime."""

import ctypes
import pickle
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

import fusewright
from fusewright.engines.tensorrt.builder import Library
from onnx_cases import build, load
from xla_cases import network, normal, relative_error


class StandInContext:
    def __init__(self, driver, serialised, profile):
        self._driver, self._profile = driver, profile
        # As in TensorRT, no index is an error.
        model = onnx.load_from_string(serialised)
        for place, node in reversed(list(enumerate(model.graph.node))):
            if node.op_type == "Gather" and node.input[0] == "table":
                model.graph.node.insert(place, onnx.helper.make_node("Mod", [node.input[1], "four"], ["wrapped"]))
                model.graph.initializer.append(onnx.numpy_helper.from_array(np.int64(4), "four"))
                node.input[1] = "wrapped"
        self.model = fusewright.compile(model.SerializeToString(), engines=["reference"])
        self._feed, self._addresses = {}, {}

    def set_input_shape(self, name, shape):
        self._feed[name] = np.zeros(shape, next(port.dtype for port in self.model.inputs if port.name == name))
        return all(size.least <= shape[0] <= size.most for size in self._profile.values())

    def get_tensor_shape(self, name):
        return self._results()[name].shape

    def set_tensor_address(self, name, address):
        self._addresses[name] = address

    def execute_async_v3(self, stream):
        for name, x in self._feed.items():
            self._copy(x.ctypes.data, self._addresses[name], x.nbytes, stream)
        for name, y in self._results().items():
            self._copy(self._addresses[name], y.ctypes.data, y.nbytes, stream)
        return True

    def _results(self):
        return {port.name: y for port, y in zip(self.model.outputs, self.model.run(self._feed), strict=True)}

    def _copy(self, *arguments):
        assert self._driver.cuMemcpyAsync(*map(ctypes.c_uint64, arguments)) == 0


@pytest.fixture
def built(gpu, monkeypatch):
    """The profile of each engine that gets built."""
    if not (find_spec("tensorrt_rtx") or (find_spec("tensorrt") and not gpu.is_emulated)):
        pytest.skip("needs TensorRT")
    profiles, build_engine = [], Library.build

    def build_and_record(library, model, inputs, profile, workspace, architecture):
        engine = build_engine(library, model, inputs, profile, workspace, "sm_89" if gpu.is_emulated else architecture)
        profiles.append({symbol: (size.least, size.most) for symbol, size in profile.items()})
        return pickle.dumps((model, profile)) if gpu.is_emulated else engine

    def deserialize(engine):
        context = StandInContext(gpu.driver, *pickle.loads(engine))
        names = [port.name for port in [*context.model.inputs, *context.model.outputs]]
        return SimpleNamespace(
            create_execution_context=lambda: context, num_io_tensors=len(names), get_tensor_name=names.__getitem__
        )

    monkeypatch.setattr(Library, "build", build_and_record)
    if gpu.is_emulated:
        monkeypatch.setattr("tensorrt_rtx.Runtime", lambda _: SimpleNamespace(deserialize_cuda_engine=deserialize))
    return profiles


def check(model, shapes, cache_dir=None, **options):
    settings = {"cache": cache_dir is not None, "cache_dir": cache_dir, "engine_options": {"tensorrt": options}}
    compiled = fusewright.compile(
        model.SerializeToString(), engines=["tensorrt"], device="cuda", fallback=False, **settings
    )
    for shape in shapes:
        feed = {"x": normal(*shape)}
        assert relative_error(compiled.run(feed)[0], load(model).run(feed)[0]) < 1e-5


def images(*batches):
    return [(batch, 16, 12, 12) for batch in batches]


def test_a_size_outside_the_profile_widens_it(built):
    check(network(), images(4, 5, 8, 6, 2, 4))
    assert built == [{"n": (4, 4)}, {"n": (4, 8)}, {"n": (2, 8)}]


@pytest.mark.parametrize("options", [{"max_batch_size": 8}, {"profile": "n=1:8", "max_workspace_size": 1 << 24}])
def test_one_engine_serves_a_stated_range(built, options):
    check(network(), images(3, 8, 2, 9), **options)
    assert built == [{"n": (1, 8)}, {"n": (1, 16)}]


def test_a_range_that_cannot_be_built_gives_way_to_one_size(built, monkeypatch):
    build_engine = Library.build

    def refuse_ranges(library, model, inputs, profile, *rest):
        if profile["n"].least != profile["n"].most:
            raise fusewright.Declined("no range")
        return build_engine(library, model, inputs, profile, *rest)

    monkeypatch.setattr(Library, "build", refuse_ranges)
    check(network(), images(3, 5, 3), max_batch_size=8)
    assert built == [{"n": (3, 3)}, {"n": (5, 5)}]


def test_an_index_out_of_range_is_an_error(built):
    model = build("(int64[3] i) => (y) { y = Gather<axis = -1>(table, i) }", table=np.float32([[0, 1, 2, 3]]))
    compiled = fusewright.compile(model.SerializeToString(), engines=["tensorrt"], device="cuda", fallback=False)
    assert compiled.run({"i": np.int64([3, -4, 1])})[0].tolist() == [[3, 0, 1]]
    for wrong in (4, -5):
        with pytest.raises(fusewright.Error, match="out of range"):
            compiled.run({"i": np.int64([0, wrong, 1])})


def test_an_engine_comes_from_the_cache(built, tmp_path):
    model = network()
    for _ in range(2):
        check(model, images(2), tmp_path)
    assert len(built) == 1
    check(network(), images(2), tmp_path)
    assert len(built) == 2
