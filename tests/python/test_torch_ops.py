"""Each ATen op and its gradient against eager PyTorch, on random shapes."""

import pytest

torch = pytest.importorskip("torch")

from torch_cases import OPS, assert_near, check_op, compiled, results_and_gradients  # noqa: E402


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


@pytest.mark.parametrize("name", OPS)
def test_results_and_gradients_with_fixed_and_then_free_sizes(name):
    check_op(name, "cpu", seeds=(0, 1, 2))


@pytest.mark.parametrize(
    ("is_causal", "mask_shape", "more_keys"),
    [(True, None, 0), (True, None, 9), (False, None, 0), (False, "qk", 9), (False, "b1qk", 0), (False, "b11k", 9)],
)
def test_attention_that_is_long_enough_for_blocks_and_then_shorter(is_causal, mask_shape, more_keys):
    def function(q, k, v, hidden=None):
        mask = None if hidden is None else hidden > 0
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, mask, is_causal=is_causal, enable_gqa=True)

    fast = compiled(function)
    for length in (531, 520, 300, 17, 3):
        sizes = {"b": 2, "1": 1, "q": length, "k": length + more_keys}
        inputs = [torch.randn(2, 6, length, 8), torch.randn(2, 3, sizes["k"], 8), torch.randn(2, 3, sizes["k"], 8)]
        if mask_shape:
            inputs.append(torch.randint(3, [sizes[axis] for axis in mask_shape]))
        assert_near(results_and_gradients(fast, inputs), results_and_gradients(function, inputs))


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16, torch.float16, torch.int32, torch.uint8, torch.bool])
def test_types_are_promoted_as_in_pytorch(dtype):
    def function(x, i, scalar):
        return x + x, x * i, x * scalar, x * 2.5, x > 1, x == i, x.sum(0), x.amax(1), torch.cat([x, i]), x.exp()

    inputs = (torch.rand(5, 6) * 4).to(dtype), torch.randint(3, (5, 6)), torch.tensor(1.5, dtype=torch.float64)
    tolerance = max(torch.finfo(dtype).eps, 1e-14) if dtype.is_floating_point else 1e-6
    assert_near(compiled(function)(*inputs), function(*inputs), tolerance)


def test_special_values():
    def function(x, y):
        quotients = x.div(y, rounding_mode="floor"), x.div(y, rounding_mode="trunc")
        return *quotients, x.sign(), x.relu(), x.maximum(y), x.isnan(), x.isinf(), x.nan_to_num(), (x * y).amax(0)

    x = torch.tensor([0, 1, -1, 0.1, 7.5, torch.inf, -torch.inf, torch.nan])
    assert_near(compiled(function)(x[:, None], x), function(x[:, None], x))


def test_empty_tensors_and_scalars():
    def function(empty, scalar):
        return empty.sum(0), empty.T @ empty, empty + scalar, scalar.sum(0), torch.cat([empty, empty + 1])

    inputs = torch.ones(0, 3), torch.tensor(2.0)
    assert_near(compiled(function)(*inputs), function(*inputs))
