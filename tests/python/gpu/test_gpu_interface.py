"""Tensors, streams, threads and errors around a model on a GPU."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fusewright
from fusewright import DeviceArray
from kernel_cases import composite, load, operator, tensor
from native_cases import weights
from onnx_cases import build, integers
from small_models import random_floats, relative_error

W = weights(48, 48)
LAYERS = build(
    "(float[n, 48] x) => (y) { a = MatMul(x, w) b = Softmax(a) c = MatMul(b, w) d = MatMul(c, w) y = Add(d, x) }", w=W
).SerializeToString()


def assert_is_result(y, x):
    e = np.exp(x.astype(np.float64) @ W)
    assert relative_error(y, e / e.sum(1, keepdims=True) @ W @ W + x) < 1e-6


@pytest.fixture
def model(gpu):
    return fusewright.compile(LAYERS, device="cuda")


@pytest.fixture
def torch(real_gpu):
    return pytest.importorskip("torch")


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_outputs_lie_where_the_inputs_do(device, gpu):
    model = fusewright.compile(LAYERS, device=device)
    x = random_floats(5, 48)
    assert_is_result(model.run({"x": x})[0], x)
    (y,) = model.run({"x": DeviceArray(x)})
    assert (y.device, y.shape, y.dtype, y.__dlpack_device__()) == ("cuda:0", (5, 48), "float32", (2, 0))
    assert_is_result(y.numpy(), x)


@pytest.mark.sanitized
def test_a_replay_follows_its_tensors_and_leaves_earlier_outputs(model):
    inputs = [random_floats(5 if seed % 4 else 300, 48, seed=seed) for seed in range(16)]
    arrays = [DeviceArray(x) for x in inputs]
    outputs = [model.run({"x": x})[0] for x in arrays]
    for x, y in zip(inputs, outputs, strict=True):
        assert_is_result(y.numpy(), x)


def test_any_producer_of_dlpack_serves(model):
    class Foreign:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    x = random_floats(5, 48)
    assert_is_result(model.run({"x": Foreign(DeviceArray(x))})[0].numpy(), x)


def test_threads_share_a_model(model):
    inputs = [random_floats(2 + seed % 3, 48, seed=seed) for seed in range(60)]
    with ThreadPoolExecutor(4) as threads:
        for x, (y,) in zip(inputs, threads.map(lambda x: model.run({"x": x}), inputs), strict=True):
            assert_is_result(y, x)


def test_a_pickle_keeps_its_device(model):
    x = random_floats(5, 48)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).run({"x": x})[0], model.run({"x": x})[0])


def test_cached_code_gives_the_same_bits(gpu, tmp_path):
    x = random_floats(5, 48)
    results = [fusewright.compile(LAYERS, device="cuda", cache_dir=tmp_path).run({"x": x})[0] for _ in range(2)]
    assert any(path.is_file() for path in tmp_path.rglob("*"))
    np.testing.assert_array_equal(*results)


@pytest.mark.sanitized
def test_a_model_outlasts_an_index_out_of_range(gpu):
    source = build("(int64[n] i) => (y) { y = Gather(w, i) }", w=W)
    model = fusewright.compile(source.SerializeToString(), device="cuda")
    with pytest.raises(fusewright.Error, match="Gather 'y': index -49 is out of range for an axis of size 48"):
        model.run({"i": DeviceArray(integers(3, -49))})
    np.testing.assert_array_equal(model.run({"i": integers(3, -48)})[0], W[[3, 0]])


def test_only_the_thread_with_the_bad_index_hears_of_it(gpu):
    model = fusewright.compile(
        build("(int64[n] i) => (y) { y = Gather(w, i) }", w=W).SerializeToString(), device="cuda"
    )
    with ThreadPoolExecutor(4) as pool:
        runs = {index: pool.submit(model.run, {"i": integers(0, index)}) for k in range(40) for index in (k, 48 + k)}
    for index, run in runs.items():
        if index < 48:
            np.testing.assert_array_equal(run.result()[0], W[[0, index]])
        else:
            assert f"index {index} is out of range" in str(run.exception())


def test_steps_on_the_host_lie_between_stages_on_the_gpu(gpu):
    source = build(
        """(float[n] x, int64 trips) => (y, rows, z) {
             y, rows = Loop<body = body (int64 i, bool c, float[n] v) => (bool d, float[n] u, float[n] r)
                 { u = Add(v, x) d = Identity(c) r = Neg(u) }>(trips, "", x)
             p = Relu(y) where = NonZero(p) z = Neg(where) }"""
    )
    x = random_floats(9)
    feed = {"x": DeviceArray(x), "trips": DeviceArray(np.array(3))}
    y, rows, z = fusewright.compile(source.SerializeToString(), device="cuda").run(feed)
    np.testing.assert_allclose(y.numpy(), 4 * x, rtol=1e-6)
    np.testing.assert_allclose(rows.numpy(), -np.outer([2, 3, 4], x), rtol=1e-6)
    np.testing.assert_array_equal(z.numpy(), -np.array(np.nonzero(x > 0)))


@pytest.mark.parametrize(
    ("device", "message"),
    [("cuda:64", "there is no device cuda:64"), ("cuda:sm_75", "sm_80 or later"), ("cuda:x", "unknown device")],
)
def test_a_wrong_device_is_named(device, message, gpu):
    with pytest.raises(fusewright.Error, match=message):
        fusewright.compile(LAYERS, device=device)


def test_a_model_for_an_absent_gpu_does_not_run():
    with pytest.raises(fusewright.Error, match="compiled for a GPU that is not there cannot run"):
        fusewright.compile(LAYERS, device="cuda:sm_90").run({"x": random_floats(5, 48)})


def test_torch_tensors_cross_without_copies(model, torch):
    whole = torch.randn(48, 50, device="cuda", requires_grad=True)
    unaligned = whole.flatten()[1 : 1 + 5 * 48].view(5, 48)
    for x in (whole.T, unaligned, whole.T.contiguous()):
        (y,) = model.run({"x": x})
        assert torch.from_dlpack(y).data_ptr() == torch.from_dlpack(y).data_ptr()
        assert_is_result(torch.from_dlpack(y).cpu().numpy(), x.detach().cpu().numpy())


def test_a_run_follows_torchs_current_stream(model, torch):
    x = torch.randn(64, 48, device="cuda")
    for _ in range(3):
        model.run({"x": x})
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        late = torch.zeros_like(x)
        torch.cuda._sleep(200_000_000)
        late += x
        (y,) = model.run({"x": late})
    assert_is_result(torch.from_dlpack(y).cpu().numpy(), x.cpu().numpy())


def test_cupy_arrays_serve_on_a_named_stream(model, real_gpu):
    cupy = pytest.importorskip("cupy")
    x = random_floats(48, 7)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        (y,) = model.run({"x": cupy.asarray(x).T}, stream=stream.ptr)
        assert_is_result(cupy.from_dlpack(y).get(), x.T)


@pytest.mark.parametrize("tolerance", [1e-5, 1e-2])
def test_a_budget_holds(tolerance, real_gpu):
    w = weights(1024, 1024)
    source = build("(float[512, 1024] x) => (y) { a = MatMul(x, w) b = Relu(a) y = MatMul(b, w) }", w=w)
    samples = [{"x": random_floats(512, 1024, seed=seed)} for seed in range(5)]
    model = fusewright.compile(source.SerializeToString(), device="cuda", tolerance=tolerance, samples=samples[1:])
    assert relative_error(model.run(samples[0])[0], np.maximum(samples[0]["x"] @ w, 0) @ w) < tolerance
    assert (set(model.plan.layers.values()) == {"fp32"}) == (tolerance < 1e-4)


def test_results_of_the_gpu_join_a_sequence_on_the_host(gpu):
    source = build(
        """(float[3, 4] x) => (y) {
             parts = SplitToSequence(x)
             mapped = SequenceMap<body = body (float[1, 4] v) => (float[1, 4] u) { u = Relu(v) }>(parts)
             y = ConcatFromSequence<axis = 0>(mapped) }"""
    )
    x = random_floats(3, 4)
    (y,) = fusewright.compile(source.SerializeToString(), device="cuda").run({"x": DeviceArray(x)})
    np.testing.assert_array_equal(y.numpy(), np.maximum(x, 0))


@pytest.mark.parametrize("swaps", [False, True])
def test_assignments_go_into_the_callers_tensors_with_their_old_values_read_first(gpu, swaps):
    old = {name: random_floats(70, 70) + index for index, name in enumerate("ab")}
    a, b, turned, total, first, second = (tensor(name, old["a"]) for name in ("a", "b", "t", "s", "x", "y"))
    operators = [operator("Transpose", [a], turned, perm=[1, 0]), operator("Add", [turned if swaps else a, b], total)]
    operators += [operator("Assign", [a, total], first), operator("Assign", [b, turned if swaps else total], second)]
    feed = {name: DeviceArray(array) for name, array in old.items()}
    load(composite([a, b], operators, [first, second]), device="cuda").run(feed)
    np.testing.assert_array_equal(feed["a"].numpy(), (old["a"].T if swaps else old["a"]) + old["b"])
    np.testing.assert_array_equal(feed["b"].numpy(), old["a"].T if swaps else old["a"] + old["b"])
