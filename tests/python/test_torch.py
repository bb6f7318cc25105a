"""What `torch.compile` promises beyond each op's numbers."""

import gc
import logging
import os
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import fusewright

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402

from fusewright.torch import Fallback, backend, reports  # noqa: E402
from torch_cases import ResidualNet, Transformer, assert_near, compiled, make_mlp, results_and_gradients  # noqa: E402


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()
    torch.manual_seed(0)


def pytorch_ops(function, *inputs):
    """The ATen ops that a call runs, once it is compiled."""
    function(*inputs)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        function(*inputs)
    return {event.name for event in profile.events() if event.name.startswith("aten::")}


def test_it_is_found_by_name_and_runs_on_pytorchs_threads():
    script = """
import os, torch
torch.set_num_threads(2)
x = torch.randn(700, 700)
y = torch.compile(lambda x: (x @ x).tanh(), backend="fusewright", dynamic=True, options={"strict": True})(x / 30)
torch.testing.assert_close(y, (x @ x / 900).tanh())
print([open(f"/proc/self/task/{task}/comm").read().strip() for task in os.listdir("/proc/self/task")])
"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(Path(fusewright.__file__).parents[1]), *sys.path])}
    threads = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert "fusewright" not in threads


def test_fewer_threads_than_it_was_compiled_for():
    module, x = make_mlp(), torch.randn(3000, 12)
    fast, threads = compiled(module, threads=4), torch.get_num_threads()
    with torch.no_grad():
        first = fast(x)
        try:
            torch.set_num_threads(1)
            assert fast(x).equal(first)
        finally:
            torch.set_num_threads(threads)
        assert_near(first, module(x))


def test_calls_from_several_threads():
    fast, inputs = compiled(lambda x: (x @ x).softmax(1)), list(torch.randn(16, 90, 90))
    fast(inputs[0])
    with ThreadPoolExecutor(4) as pool:
        assert_near(list(pool.map(fast, inputs)), [(x @ x).softmax(1) for x in inputs])


def test_what_cannot_be_compiled_runs_in_pytorch_and_is_reported(caplog):
    def function(x):
        y = (x * 2).T
        return torch.special.bessel_j0(y.detach()) * y + torch.fft.fft(x[0, :4]).abs().sum()

    inputs = [torch.randn(4, 5)]
    with reports() as graphs, caplog.at_level(logging.INFO, "fusewright.torch"):
        actual = results_and_gradients(compiled(function, strict=False), inputs)
    assert_near(actual, results_and_gradients(function, inputs))
    assert Fallback("aten.special_bessel_j0", "special_bessel_j0", "it has no translation") in graphs[0].fallbacks
    assert "torch.complex64 is not compiled" in caplog.text
    assert graphs[0].clusters == 2


def test_strict_refuses_a_fallback():
    with pytest.raises(Exception, match=r"1 x aten\.lgamma: it has no translation"):
        compiled(torch.lgamma)(torch.ones(3))


def test_sizes_that_depend_on_data_stay_in_pytorch():
    def function(x):
        return (x * 2)[x > 0].exp().sum() + x

    inputs = [torch.randn(9)]
    with reports() as graphs, torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        actual = results_and_gradients(compiled(function, strict=False), inputs)
    assert_near(actual, results_and_gradients(function, inputs))
    assert "a size or a number depends on data" in str(graphs[0])


def test_a_graph_that_an_engine_refuses_runs_in_pytorch():
    def function(x):
        return torch.nn.functional.max_pool2d(x, 1, stride=2**25)

    x = torch.randn(1, 2, 3, 3)
    with reports() as graphs, pytest.warns(RuntimeWarning, match="strides"):
        assert_near(compiled(function, strict=False)(x), function(x))
    assert "strides" in graphs[0].fallbacks[0].reason


@pytest.mark.parametrize("index", [-1, 5])
def test_an_index_out_of_range_raises(index):
    fast = compiled(nn.Embedding(5, 3), strict=False)
    with pytest.raises(IndexError):
        fast(torch.tensor([0, index]))
    fast(torch.tensor([0, 4]))
    with pytest.raises(fusewright.Error, match="embedding"):
        fast(torch.tensor([0, index]))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"options": {"colour": 1}}, "unknown or of the wrong type"),
        ({"options": {"engines": ["steam"]}}, "steam"),
        ({"options": {"device": "cpu"}}, "runs where its tensors are"),
        ({"options": {"precision": "int16"}}, "add the option 'freeze'"),
        ({"mode": "max-autotune"}, "Inductor's"),
    ],
)
def test_bad_options_are_refused(keywords, message):
    with pytest.raises(Exception, match=message):
        torch.compile(lambda x: x + 1, backend=backend, **keywords)(torch.ones(3))


def test_options_reach_the_compiler():
    before = fusewright.generated_routine_count()
    x = torch.randn(3, 5)
    assert_near(compiled(lambda x: x.sinh(), engines=["reference"])(x), x.sinh())
    assert fusewright.generated_routine_count() == before


LAYOUTS = {
    "contiguous": lambda x: x,
    "channels-last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "permuted": lambda x: x.permute(3, 0, 2, 1),
    "offset": lambda x: x[1:],
    "broadcast": lambda x: x[:1, :, :1].contiguous().expand(3, -1, 4, -1),
    "gaps": lambda x: x[:, ::2, 1:],
    "overlaps": lambda x: x[0].unfold(2, 3, 1),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_strided_inputs_give_eagers_strides_and_only_gaps_are_copied(layout):
    def function(x):
        return x * 2, x.sum(1)

    x = LAYOUTS[layout](torch.randn(3, 4, 5, 6))
    fast = compiled(function)
    assert_near(fast(x), function(x))
    assert fast(x)[0].stride() == function(x)[0].stride()
    assert ("aten::clone" in pytorch_ops(fast, x)) == (layout in ("gaps", "overlaps"))


def test_outputs_alias_as_in_eager_and_belong_to_the_caller():
    def function(x):
        y = x + 1
        return x[1:].T, y, y[0], x.clone()

    x, fast = torch.zeros(3, 4), compiled(function)
    view, y, row, copy = fast(x)
    fast(torch.ones(3, 4))
    x[1] = 5
    y += 1
    assert (view[0, 0], row[0], copy.sum()) == (5, 2, 0)
    assert copy.resize_(100).numel() == 100


@pytest.mark.parametrize("layout", ["contiguous", "permuted", "gaps"])
def test_inputs_are_mutated(layout):
    def function(a, b, c):
        a.mul_(2).add_(c)
        old = b * 3
        b.sub_(a)
        return old

    ours, theirs = ([torch.arange(360.0).view(3, 4, 5, 6) + index for index in range(3)] for _ in range(2))
    with reports() as graphs:
        assert_near(compiled(function)(*map(LAYOUTS[layout], ours)), function(*map(LAYOUTS[layout], theirs)))
    assert_near(ours, theirs)
    assert ours[0]._version > 0
    assert graphs[0].updates_in_place == 2


def test_mutations_that_read_other_positions_or_each_other():
    def swap(a, b):
        saved = a.clone()
        a.copy_(b)
        b.copy_(saved)

    for function in (
        swap,
        lambda a, b: a.copy_(a.T + b),
        lambda a, b: a[1:].add_(b[:-1]),
        lambda a, b: a.sub_(a.mean(0)),
    ):
        ours, theirs = ([torch.arange(2500.0).view(50, 50) * scale for scale in (1, -2)] for _ in range(2))
        compiled(function)(*ours)
        function(*theirs)
        assert_near(ours, theirs)


def test_numbers_that_change_between_calls():
    def function(x, count, factor):
        return x * factor + count, x[:count].sum() / x.shape[0] ** 0.5

    fast, x = compiled(function, dynamic=True), torch.randn(12)
    for count, factor in ((3, 0.5), (5, 1.5), (-4, -2.0), (-7, 3.0)):
        assert_near(fast(x, count, factor), function(x, count, factor))


@pytest.mark.parametrize("kind", [ResidualNet, Transformer])
@pytest.mark.parametrize("freeze", [False, True])
def test_inference_compiles_twice_for_all_batch_sizes(kind, freeze):
    module = kind()
    module(kind.batch(4)[0])  # Moves the statistics of batch norms.
    module.eval()
    fast = compiled(module, freeze=freeze)
    with reports() as graphs, torch.inference_mode():
        for size in (4, 7, 2, 9, 5):
            x = kind.batch(size)[0]
            assert_near(fast(x), module(x))
    has_size_classes = kind is ResidualNet and not freeze  # Winograd's algorithm needs enough pixels in the batch.
    assert [model.variant_count for graph in graphs for model in graph.models] == [1, 2 if has_size_classes else 1]


UPDATES = {
    "in-place": lambda module: module[0].weight.mul_(2),
    "state-dict": lambda module: module.load_state_dict(make_mlp().state_dict()),
    "new-data": lambda module: setattr(module[0].weight, "data", torch.randn(40, 12)),
    "new-parameter": lambda module: setattr(module[0], "weight", nn.Parameter(torch.randn(40, 12))),
    "through-data": lambda module: module[0].weight.data.mul_(2),
    "through-numpy": lambda module: module[0].weight.detach().numpy().fill(0.1),
}


@pytest.mark.parametrize("freeze", [False, True])
def test_updates_of_weights_are_seen_and_instances_kept_apart(freeze):
    modules, x = [make_mlp(), make_mlp()], torch.randn(5, 12)
    fast = [compiled(module, freeze=freeze) for module in modules]
    with reports() as graphs, torch.no_grad():
        for name, update in UPDATES.items():
            for _ in range(2):
                before = [each(x) for each in fast]
            update(modules[0])
            is_missed = freeze and name.startswith("through")
            assert_near([each(x) for each in fast], before if is_missed else [module(x) for module in modules])
    assert len(graphs) == 1
    assert len(graphs[0].models[0].inputs) == (1 if freeze else 5)


def test_a_frozen_weight_that_changes_with_every_call_is_read_live():
    module, x = make_mlp(), torch.randn(5, 12)
    fast = compiled(module, freeze=True)
    with reports() as graphs, torch.no_grad():
        for _ in range(3):
            module[0].bias.add_(1)
            assert_near(fast(x), module(x))
    assert len(graphs[0].models[0].inputs) == 2


def test_one_module_with_live_weights_leaves_the_others_frozen():
    first, second, x = make_mlp(), make_mlp(), torch.randn(5, 12)
    with reports() as graphs, torch.no_grad():
        for _ in range(2):
            first.load_state_dict(make_mlp().state_dict())
            compiled(first, freeze=True)(x)
        assert len(graphs[0].models[0].inputs) == 5
        assert_near(compiled(second, freeze=True)(x), second(x))
    assert len(graphs[0].models[0].inputs) == 1


def test_frozen_weights_go_with_their_module():
    module = make_mlp()
    with torch.no_grad():
        compiled(module, freeze=True)(torch.randn(5, 12))
    storage = weakref.ref(module[0].weight.untyped_storage())
    del module
    gc.collect()
    assert storage() is None


def test_frozen_weights_take_a_lower_precision_and_cannot_be_trained():
    module, x = nn.Linear(256, 64), torch.randn(8, 256)
    fast = compiled(module, freeze=True, precision="int16")
    with torch.no_grad():
        assert 2e-6 < (fast(x) - module(x)).norm() / module(x).norm() < 1e-3
    with pytest.raises(Exception, match="cannot be trained"):
        fast(x)


def test_frozen_running_statistics_follow_eager_training():
    module = ResidualNet().eval()
    fast, x = compiled(module, freeze=True), module.batch(4)[0]
    with torch.no_grad():
        for _ in range(2):
            fast(x)
        module.train()(x + 1)
        module.eval()
        assert_near(fast(x), module(x))


def test_an_update_in_place_reads_the_old_values_of_an_overlapping_input():
    fast = compiled(lambda a, b: a.copy_(a + b * 2))
    fast(torch.ones(900), torch.ones(900))
    x = torch.arange(1000.0)
    expected = x[100:] + x[:-100] * 2
    assert_near(fast(x[100:], x[:-100]), expected)


def test_gradients_whose_memory_is_not_their_value():
    fast, x = compiled(lambda x: x * 3), torch.ones(4, requires_grad=True)
    assert torch.autograd.grad(fast(x).sgn().sum(), x)[0].tolist() == [0] * 4
    assert torch.autograd.grad(fast(x), x, torch.ones(4)._neg_view())[0].tolist() == [-3] * 4


@pytest.mark.parametrize("norm_first", [False, True])
def test_pytorchs_own_attention_layers_are_compiled_in_inference(norm_first):
    layer = nn.TransformerEncoderLayer(16, 2, 24, batch_first=True, norm_first=norm_first).eval()

    def function(x, padding, later):
        attended = layer.self_attn(x, x, x, padding, average_attn_weights=norm_first)
        return attended, layer(x), layer(x, later), layer(x, later, padding), layer.self_attn(x, x, x, None, False)[0]

    inputs = torch.randn(3, 5, 16), torch.arange(5) > torch.tensor([[4], [2], [3]]), torch.ones(5, 5).triu(1) > 0
    with torch.no_grad():
        assert_near(compiled(function)(*inputs), function(*inputs))
