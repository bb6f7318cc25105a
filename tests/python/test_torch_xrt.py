"""`XRTModule`, with each option of OneFlow-XRT's."""

import copy
import pickle

import pytest

import fusewright

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402

from fusewright.torch import XRTModule, reports  # noqa: E402
from torch_cases import ResidualNet, Transformer, assert_near, make_mlp, results_and_gradients  # noqa: E402


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()
    torch.manual_seed(0)


def wide_mlp():
    return nn.Sequential(nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, 256))


def error_of(wrapper, module, x):
    with torch.no_grad():
        return (wrapper(x) - module(x)).norm() / module(x).norm()


@pytest.mark.parametrize("kind", [ResidualNet, Transformer])
@pytest.mark.parametrize("engine", ["native", "XLA", "OpenVINO"])
def test_it_trains_on_an_engine(engine, kind):
    if engine == "XLA":
        pytest.importorskip("xla_plugins", reason="xla-cpu-pjrt exists only for x86-64")
    module = kind()
    wrapper, inputs = XRTModule(module, engine), [kind.batch(4)[0]]
    with reports() as graphs:
        actual = results_and_gradients(wrapper, inputs, wrapper.parameters())
    assert_near(actual, results_and_gradients(module, inputs, module.parameters()), 1e-4)
    assert [graph.fallbacks for graph in graphs] == [[], []]
    assert f"on {engine.lower()}" in graphs[0].models[0].explain(zeros_for(graphs[0].models[0]))


def zeros_for(model):
    return {each.name: torch.zeros(each.shape, dtype=getattr(torch, each.dtype)) for each in model.inputs}


def test_it_has_the_modules_state_and_attributes():
    module, bare = ResidualNet(), ResidualNet()
    parent = nn.ModuleDict({"net": XRTModule(module)}).double().eval()
    wrapper = parent["net"]
    assert (wrapper.training, module.training, module.head.weight.dtype) == (False, False, torch.float64)
    bare.double().load_state_dict(wrapper.state_dict())
    assert bare.head.weight.equal(module.head.weight)
    parent.load_state_dict(nn.ModuleDict({"net": ResidualNet()}).state_dict())
    assert not bare.head.weight.equal(module.head.weight)
    wrapper.note = 3
    assert (wrapper.head, wrapper.batch, module.note) == (module.head, module.batch, 3)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda wrapper: pickle.loads(pickle.dumps(wrapper))])
def test_a_copy_has_weights_of_its_own(duplicate):
    module, x = make_mlp(), torch.randn(5, 12)
    other, expected = duplicate(XRTModule(module)), module(x)
    nn.init.zeros_(module[0].weight)
    assert_near(other(x), expected)


def test_fp16_freezes_the_weights():
    module, x = wide_mlp(), torch.randn(8, 256)
    wrapper = XRTModule(module, use_fp16=True)
    assert 1e-5 < error_of(wrapper, module, x) < 2e-3
    with pytest.raises(Exception, match="cannot be trained"):
        wrapper(x)


def test_int8_is_calibrated_and_its_table_used_again(tmp_path):
    module, x = wide_mlp(), torch.randn(64, 256)
    wrapper = XRTModule(module, use_int8=True)
    with fusewright.ptq_calibration_mode(tmp_path, method="min-max"):
        assert error_of(wrapper, module, x) < 1e-5
    error = error_of(wrapper, module, x)
    assert 5e-5 < error < 5e-2  # Without VNNI, int16 stands in.
    assert error_of(XRTModule(module, use_int8=True, int8_calibration=tmp_path), module, x) == error

    torch.compiler.reset()
    (table,) = tmp_path.iterdir()
    table.write_text("\n".join(table.read_text().splitlines()[:-1]))
    with pytest.raises(fusewright.Error, match="calibration table"):
        error_of(XRTModule(module, use_int8=True, int8_calibration=tmp_path), module, x)


def test_a_tolerance_is_tuned_on_the_samples():
    module = wide_mlp()
    with reports() as graphs:
        wrapper = XRTModule(module, tolerance=1e-2, samples=[torch.randn(rows, 256) for rows in (64, 48, 64, 56)])
    assert error_of(wrapper, module, torch.randn(50, 256)) < 1e-2
    assert [model.plan.tolerance for graph in graphs for model in graph.models] == [1e-2]
    with pytest.raises(Exception, match="cannot be trained"):
        wrapper(torch.randn(50, 256))


@pytest.mark.parametrize("first", [0, 1])
def test_samples_and_inputs_may_be_slices_of_a_batch(first):
    module, items = wide_mlp(), torch.randn(5 * 48, 256).split(48)
    with reports() as graphs:
        wrapper = XRTModule(module, tolerance=1e-2, samples=list(items[first:]))
        for x in (torch.randn(48, 256), items[0], items[2]):
            assert error_of(wrapper, module, x) < 1e-2
    assert [graph.models[-1].plan.tolerance for graph in graphs] == [1e-2]


def test_one_row_may_be_cut_from_a_longer_one():
    module, rows = wide_mlp(), torch.randn(4, 1, 300)
    with reports() as graphs:
        wrapper = XRTModule(module, tolerance=1e-2, samples=[row[:, :256] for row in rows])
        for x in (torch.randn(1, 256), torch.randn(1, 999)[:, -256:]):
            assert error_of(wrapper, module, x) < 1e-2
    assert [graph.models[-1].plan.tolerance for graph in graphs] == [1e-2]


def test_cut_rows_may_be_given_twice_or_in_a_dictionary():
    class Twice(nn.Linear):
        def forward(self, a, b, others):
            return super().forward(a + b + others["c"])

    module, rows = Twice(256, 256), [row[:, :256] for row in torch.randn(6, 1, 300)]
    samples = [(a, a, {"c": c}) for a, c in zip(rows[::2], rows[1::2], strict=True)]
    with reports() as graphs, torch.no_grad():
        wrapper = XRTModule(module, tolerance=1e-2, samples=samples)
        assert_near(wrapper(*samples[1]), module(*samples[1]), 1e-2)
    assert [graph.models[-1].plan.tolerance for graph in graphs] == [1e-2]


def test_the_graphs_that_stored_tables_are_named_after_stay():
    module = nn.Sequential(nn.Linear(8, 8), nn.GroupNorm(2, 8), nn.Linear(8, 8))
    with reports() as graphs, torch.no_grad():
        for each in (module, nn.GRU(8, 8)):
            XRTModule(each.eval(), use_int8=True)(torch.randn(3, 8))
    compiled = {op for graph in graphs for op in graph.compiled}
    assert "aten.var_mean.correction" in compiled and "fusewright.recurrent" not in compiled


def test_a_call_unlike_the_samples_warns_and_more_samples_tune_it():
    module, x = wide_mlp(), torch.randn(8, 256)
    single = [torch.randn(1, 256) for _ in range(3)]
    with pytest.warns(RuntimeWarning, match="runs in float32"):
        assert error_of(XRTModule(module, tolerance=1e-2, samples=single), module, x) < 1e-5
    with reports() as graphs:
        wrapper = XRTModule(module, tolerance=1e-2, samples=[*single, torch.randn(4, 256), torch.randn(5, 256)])
        assert max(error_of(wrapper, module, x), error_of(wrapper, module, single[0])) < 1e-2
    assert [graph.models[-1].plan.tolerance for graph in graphs] == [1e-2] * 2


def test_square_samples_tune_for_oblong_images():
    module = nn.Sequential(nn.Conv2d(32, 32, 3), nn.ReLU(), nn.Conv2d(32, 8, 1))
    with reports() as graphs:
        wrapper = XRTModule(module, tolerance=1e-2, samples=[torch.randn(1, 32, 20, 20) for _ in range(3)])
        assert error_of(wrapper, module, torch.randn(1, 32, 18, 25)) < 1e-2
    assert [graph.models[-1].plan.tolerance for graph in graphs] == [1e-2]


@pytest.mark.parametrize(
    ("options", "clusters"),
    [
        ({}, 1),
        ({"cluster_maximum_nodes": 1}, None),
        ({"cluster_max_iteration": 0}, None),
        ({"cluster_minimum_nodes": 1000}, 0),
    ],
)
def test_clusters_are_limited_and_dumped(options, clusters, tmp_path):
    module = make_mlp()
    assert (
        error_of(XRTModule(module, "openvino", dump_subgraph_dir=tmp_path, **options), module, torch.randn(5, 12))
        < 1e-5
    )
    count = len(list(tmp_path.glob("*/cluster_*_openvino.onnx")))
    assert count > 2 if clusters is None else count == clusters


def test_force_compile_leaves_the_cache_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("FUSEWRIGHT_CACHE_DIR", str(tmp_path))
    module = nn.Linear(4096, 4096).requires_grad_(False)
    for force_compile in (True, False):
        XRTModule(module, force_compile=force_compile, freeze=True)(torch.ones(8, 4096))
        assert any(path.is_file() for path in tmp_path.rglob("*")) != force_compile


def test_verbose_prints_each_graph(capsys):
    XRTModule(make_mlp(), verbose=True)(torch.randn(5, 12))
    assert "forward on cpu" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"max_batch_size": 8}, "only TensorRT"),
        ({"max_workspace_size": 1 << 20}, "only TensorRT"),
        ({"force_precision_constraints": False}, "only matmuls and convolutions"),
        ({"cluster_strict_sbp_policy": False}, "no SBP"),
        ({"int8_calibration": "tables"}, "needs use_int8"),
        ({"tolerance": 1e-3}, "goes with samples"),
        ({"tolerance": 1e-3, "samples": [torch.ones(2, 12)]}, "at least 2 samples"),
    ],
)
def test_what_has_no_meaning_here_is_refused(options, reason):
    with pytest.raises(fusewright.Error, match=reason):
        XRTModule(make_mlp(), **options)
