"""Training through `torch.compile`, against eager PyTorch."""

import copy
from functools import partial

import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

from fusewright.torch import reports  # noqa: E402
from torch_cases import (  # noqa: E402
    ResidualNet,
    Transformer,
    assert_near,
    check_dropout,
    check_model,
    check_training,
    compiled,
    compiled_step,
    make_mlp,
    results_and_gradients,
)


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()
    torch.manual_seed(0)


@pytest.mark.parametrize("kind", [ResidualNet, Transformer])
def test_gradients_of_a_model_for_changing_batch_sizes(kind):
    graphs = check_model(kind, "cpu", (4, 7, 3, 9))
    assert [graph.name for graph in graphs] == ["forward", "backward"] * 2
    size_classes = 2 if kind is ResidualNet else 1  # Winograd's algorithm needs enough pixels in the batch.
    assert [model.variant_count for graph in graphs for model in graph.models] == [1, 1, size_classes, size_classes]


@pytest.mark.parametrize(
    ("kind", "make_optimiser", "tolerance"),
    [
        (ResidualNet, partial(torch.optim.SGD, lr=0.003, momentum=0.9), 1e-2),
        (Transformer, partial(torch.optim.AdamW, lr=1e-3), 1e-4),
    ],
)
def test_two_hundred_steps_follow_eagers_loss_curve(kind, make_optimiser, tolerance):
    check_training(kind, "cpu", 200, make_optimiser, tolerance)


@pytest.mark.parametrize("foreach", [False, True])
@pytest.mark.parametrize(
    ("make_optimiser", "tensors"),
    [
        (partial(torch.optim.SGD, momentum=0.9, nesterov=True, weight_decay=0.1), 2),
        (partial(torch.optim.Adam, amsgrad=True), 5),
        (torch.optim.AdamW, 4),
    ],
)
def test_an_optimiser_step_is_one_cluster_that_works_in_place(make_optimiser, tensors, foreach):
    theirs = make_mlp()
    ours = copy.deepcopy(theirs)
    optimisers = [
        make_optimiser(each.parameters(), lr=0.01 if foreach else torch.tensor(0.01), foreach=foreach)
        for each in (ours, theirs)
    ]
    steps = compiled_step(optimisers[0].step), optimisers[1].step
    with reports() as graphs:
        for _ in range(4):
            x = torch.randn(6, 12)
            for module, optimiser, step in zip((ours, theirs), optimisers, steps, strict=True):
                optimiser.zero_grad()
                module(x).square().sum().backward()
                step()
                optimiser.param_groups[0]["lr"] *= 1 if foreach else 0.7
    assert_near(list(ours.parameters()), list(theirs.parameters()))
    assert (graphs[-1].clusters, graphs[-1].updates_in_place) == (1, 4 * tensors)
    assert len(graphs) <= 2


def test_a_fused_optimisers_updates_are_seen():
    module, x = make_mlp(), torch.randn(5, 12)
    fast, optimiser = compiled(module), torch.optim.AdamW(module.parameters(), lr=0.1, fused=True)
    for _ in range(3):
        y = fast(x)
        assert_near(y, module(x))
        y.sum().backward()
        optimiser.step()


def test_dropout_masks_change_match_in_backward_and_follow_the_seed():
    check_dropout("cpu")


def test_stochastic_depth_drops_whole_items_by_the_seed():
    fast = compiled(lambda x: x * x.new_empty(len(x), 1).bernoulli_(0.8))
    x = torch.ones(2000, 3, requires_grad=True)
    torch.manual_seed(1)
    y, later = fast(x), fast(x)
    y.sum().backward()
    assert y.equal(x.grad)
    assert y.unique(dim=0).tolist() == [[0] * 3, [1] * 3]
    assert 0.76 < y.mean() < 0.84
    assert not later.equal(y)
    torch.manual_seed(1)
    assert fast(x).equal(y)


def test_a_checkpointed_dropout_has_the_same_mask_in_backward():
    fast = compiled(lambda x: checkpoint(nn.functional.dropout, x * 2, 0.5, use_reentrant=False), strict=False)
    x = torch.ones(500, requires_grad=True)
    y = fast(x)
    y.sum().backward()
    assert y.equal(x.grad)
    assert 200 < y.count_nonzero() < 300


def test_two_forwards_before_one_backward():
    module = ResidualNet()
    first, second = module.batch(4)[0], module.batch(4)[0]

    def gradients(forward):
        return torch.autograd.grad((forward(first) * forward(second)).sum(), module.parameters())

    assert_near(gradients(compiled(module)), gradients(module), 1e-4)


def test_autocast():
    module = Transformer()
    inputs = [module.batch(6)[0]]
    exact = results_and_gradients(module, inputs, module.parameters())
    with torch.autocast("cpu"):
        results, gradients = results_and_gradients(compiled(module), inputs, module.parameters())
    assert results[0].dtype == torch.bfloat16
    assert_near((results[0].float(), gradients), exact, 3e-2)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_pytorch_reads_what_a_compiled_convolution_saved(rank):
    def function(x, w):
        return getattr(nn.functional, f"conv{rank}d")(x, w).flatten(1).lgamma().clamp(max=3)

    inputs = [torch.rand(2, 9, *[6] * rank), torch.rand(8, 9, *[3] * rank) / 3**rank]
    assert_near(
        results_and_gradients(compiled(function, strict=False), inputs), results_and_gradients(function, inputs)
    )


def test_an_image_is_saved_channels_last_for_a_group_norm():
    module = nn.Sequential(nn.Conv2d(16, 48, 1), nn.GroupNorm(4, 48), nn.SiLU(), nn.Conv2d(48, 16, 1))
    inputs = [torch.randn(2, 16, 10, 10)]
    with reports() as graphs:
        actual = results_and_gradients(compiled(module), inputs, module.parameters())
    assert_near(actual, results_and_gradients(module, inputs, module.parameters()))
    assert "transpose 2x100x48" not in graphs[0].models[0].explain()


def test_a_backward_graph_is_cut_so_that_gradients_take_the_place_of_saved_tensors():
    module = nn.Sequential(*(layer for _ in range(8) for layer in (nn.Linear(768, 768), nn.Tanh())))
    inputs = [torch.randn(768, 768)]
    with reports() as graphs:
        actual = results_and_gradients(compiled(module), inputs, module.parameters())
    assert_near(actual, results_and_gradients(module, inputs, module.parameters()))
    assert graphs[0].clusters == 1 < graphs[1].clusters < 5


def test_gradients_and_retained_graphs_keep_their_memory_through_later_steps():
    module = make_mlp()
    fast, inputs = compiled(module), torch.randn(3, 2000, 12).requires_grad_()
    losses = [fast(x).square().sum() for x in inputs]
    gradients = [torch.autograd.grad(loss, inputs, retain_graph=True) for loss in losses * 2]
    assert_near(gradients, [torch.autograd.grad(module(x).square().sum(), inputs) for x in inputs] * 2)


def test_a_graph_can_be_retained_after_an_ordinary_step():
    module, x = make_mlp(), torch.randn(5, 12, requires_grad=True)
    fast = compiled(module)
    expected = torch.autograd.grad(fast(x).square().sum(), x)
    loss = fast(x).square().sum()
    assert_near([torch.autograd.grad(loss, x, retain_graph=True) for _ in range(2)], [expected] * 2)


def test_running_statistics_are_updated_by_the_forward_cluster():
    assert check_model(ResidualNet, "cpu", (4, 4))[0].updates_in_place == 9
