"""`torch.compile` on CUDA tensors, against eager PyTorch on the same GPU."""

from functools import partial

import pytest

torch = pytest.importorskip("torch")

from torch_cases import (  # noqa: E402
    OPS,
    ResidualNet,
    Transformer,
    assert_near,
    check_dropout,
    check_model,
    check_op,
    check_training,
    compiled,
    make_mlp,
    results_and_gradients,
)

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch finds no GPU")


@pytest.fixture(autouse=True)
def exact_pytorch(real_gpu):
    torch.compiler.reset()
    torch.manual_seed(0)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def assert_only_attention_falls_back(graphs):
    assert all("attention" in fallback.op for graph in graphs for fallback in graph.fallbacks), list(map(str, graphs))


@pytest.mark.parametrize("kind", [ResidualNet, Transformer])
@pytest.mark.parametrize("freeze", [False, True])
def test_inference_for_changing_batch_sizes(kind, freeze):
    module = kind().cuda().eval()
    fast = torch.compile(module, backend="fusewright", options={"strict": True, "freeze": freeze})
    with torch.no_grad():
        for size in (4, 4, 7, 2):
            x = kind.batch(size)[0].cuda()
            assert_near(fast(x), module(x))


def test_tensors_cross_without_copies_on_the_callers_stream():
    fast, x = compiled(lambda x: (x.T * 2).softmax(0)), torch.zeros(300, 200, device="cuda")
    values = torch.randn_like(x)
    expected = (values.T * 2).softmax(0)
    fast(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        x.copy_(values)
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            y = fast(x)
        assert_near(y, expected)
    assert not [event.name for event in profile.events() if event.name.startswith("aten::")]


def test_scalars_on_the_cpu_misaligned_inputs_and_mutation():
    def function(x, y, scalar):
        y.mul_(scalar).add_(x)
        return x * scalar + x.shape[0] ** 0.5

    fast = compiled(function, dynamic=True)
    for start in (0, 1, 4):
        x, ours = torch.randn(2, 100, device="cuda")[:, start : start + 50 + start].unbind()
        theirs, scalar = ours.clone(), torch.tensor(start + 0.5)
        assert_near((fast(x.clone(), ours, scalar), ours), (function(x, theirs, scalar), theirs))


def test_an_op_that_falls_back_and_a_tensor_that_leaves_the_gpu():
    def function(x):
        return (x.exp().lgamma() + x).cpu() * 2

    x = torch.randn(30, 7, device="cuda")
    assert_near(compiled(function, strict=False)(x), function(x))


@pytest.mark.parametrize("name", OPS)
def test_each_op_and_its_gradient(name):
    assert_only_attention_falls_back(check_op(name, "cuda", strict="attention" not in name))


@pytest.mark.parametrize("kind", [ResidualNet, Transformer])
def test_gradients_of_a_model_for_changing_batch_sizes(kind):
    assert_only_attention_falls_back(check_model(kind, "cuda", (4, 7, 3), strict=False))


@pytest.mark.parametrize(
    ("kind", "make_optimiser", "tolerance"),
    [
        (ResidualNet, partial(torch.optim.SGD, lr=0.003, momentum=0.9), 1e-2),
        (Transformer, partial(torch.optim.AdamW, lr=1e-3), 1e-3),
    ],
)
def test_training_follows_eagers_loss_curve(kind, make_optimiser, tolerance):
    graphs = check_training(kind, "cuda", 50, make_optimiser, tolerance, strict=False)
    assert_only_attention_falls_back(graphs)
    assert graphs[-1].updates_in_place > 0


def test_dropout_masks_change_match_in_backward_and_follow_the_seed():
    check_dropout("cuda")


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast(dtype):
    module, inputs = make_mlp(torch.nn.LayerNorm(40)).cuda(), [torch.randn(50, 12, device="cuda")]
    with torch.autocast("cuda", dtype):
        actual = results_and_gradients(compiled(module), inputs, module.parameters())
        assert_near(actual, results_and_gradients(module, inputs, module.parameters()), 4 * torch.finfo(dtype).eps)


def test_half_precision_attention():
    module, tokens = Transformer().cuda().half(), Transformer.batch(5)[0].cuda()
    with torch.no_grad():
        assert_near(compiled(module)(tokens), module(tokens), 5e-3)
