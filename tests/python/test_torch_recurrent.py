"""Recurrent layers in a frozen `XRTModule`."""

import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence  # noqa: E402
from torch.utils._pytree import tree_leaves  # noqa: E402

from fusewright.torch import XRTModule, reports  # noqa: E402
from torch_cases import assert_near  # noqa: E402

KINDS = {
    "lstm": nn.LSTM,
    "gru": nn.GRU,
    "tanh": nn.RNN,
    "relu": lambda *sizes, **options: nn.RNN(*sizes, nonlinearity="relu", **options),
}


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()
    torch.manual_seed(0)
    with torch.no_grad():
        yield


class Tagger(nn.Module):
    def __init__(self, width=128, **options):
        super().__init__()
        self.recur = nn.LSTM(width, width, batch_first=True, **options)
        self.label = nn.Linear(options.get("proj_size", width), 40)

    def forward(self, x, lengths=None):
        if lengths is None:
            return self.label(self.recur(x)[0])
        packed = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        return self.label(pad_packed_sequence(self.recur(packed)[0], batch_first=True)[0])


def assert_same(wrapper, module, *arguments):
    actual, expected = tree_leaves(wrapper(*arguments)), tree_leaves(module(*arguments))
    assert [each.shape for each in actual] == [each.shape for each in expected]
    assert_near(actual, expected, 1e-5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "options", [{}, {"num_layers": 3, "bidirectional": True, "batch_first": True}, {"num_layers": 2, "bias": False}]
)
def test_a_layer_is_one_op_with_eagers_results(kind, options):
    layer = KINDS[kind](7, 19, **options).eval()
    wrapper, x = XRTModule(layer, freeze=True), torch.randn(5, 3, 7)
    with reports() as graphs:
        assert_same(wrapper, layer, x)
        assert_same(wrapper, layer, x, layer(x)[1])
        assert_same(wrapper, layer, x[0])
    assert [(graph.compiled["fusewright.recurrent"], graph.fallbacks) for graph in graphs] == [(1, [])] * 3


@pytest.mark.parametrize("kind", ["lstm", "gru"])
def test_lengths_and_batches_change_without_tracing_again(kind):
    layer = KINDS[kind](7, 19).eval()
    wrapper = XRTModule(layer, freeze=True)
    with reports() as graphs:
        for length in range(2, 14):
            assert_same(wrapper, layer, torch.randn(length, 20 - length, 7))
    assert len(graphs) == 2


def test_new_weights_are_frozen_again():
    module, x = Tagger(16).eval(), torch.randn(2, 5, 16)
    wrapper = XRTModule(module, freeze=True)
    for _ in range(2):
        assert_same(wrapper, module, x)
        assert_same(wrapper, module, x)
        module.load_state_dict(Tagger(16).state_dict())
    module.recur.weight_hh_l0 = nn.Parameter(torch.randn(64, 16))
    assert_same(wrapper, module, x)


def test_modules_do_not_share_a_limit_of_graphs():
    for width in range(2, 4 + torch._dynamo.config.recompile_limit):
        with reports() as graphs:
            XRTModule(nn.GRU(width, width).eval(), freeze=True)(torch.randn(2, 1, width))
        assert len(graphs) == 1
    assert not torch._dynamo.config.allow_rnn


def test_a_tolerance_holds_at_other_lengths():
    module = Tagger().eval()
    wrapper = XRTModule(module, tolerance=1e-3, samples=[torch.randn(2, 30, 128) for _ in range(4)])
    with reports() as graphs:
        for length in (30, 11, 90):
            x = torch.randn(2, length, 128)
            assert (wrapper(x) - module(x)).norm() < 1e-3 * module(x).norm()
    assert graphs == []


def test_a_projection_runs_in_pytorch():
    module = Tagger(16, proj_size=5, num_layers=2).eval()
    with reports() as graphs:
        assert_same(XRTModule(module, freeze=True), module, torch.randn(2, 5, 16))
    assert [each.reason for each in graphs[0].fallbacks] == ["it projects its state"]


def test_packed_sequences_run_in_pytorch():
    module = Tagger(16).eval()
    wrapper = XRTModule(module, freeze=True)
    for lengths in ([5, 2, 4], [1, 5, 5], [3, 3, 1]):
        assert_same(wrapper, module, torch.randn(3, 5, 16), torch.tensor(lengths))


def test_dropout_between_layers_stays_while_training():
    module, x = Tagger(16, num_layers=2, dropout=0.5), torch.randn(2, 5, 16)
    wrapper = XRTModule(module, freeze=True)
    assert not wrapper(x).equal(wrapper(x))
    assert_same(wrapper.eval(), module, x)


def test_autocast_gives_eagers_type():
    layer, x = nn.GRU(8, 8).eval(), torch.randn(5, 2, 8)
    with torch.autocast("cpu"):
        assert_same(XRTModule(layer, freeze=True), layer, x)


def test_a_call_that_needs_gradients_raises():
    with torch.enable_grad(), pytest.raises(Exception, match="frozen weights cannot be trained"):
        XRTModule(Tagger(16), freeze=True)(torch.randn(2, 5, 16))
