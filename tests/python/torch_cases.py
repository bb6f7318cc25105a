"""Functions and modules that the PyTorch back end must compute as eager PyTorch does, on any device."""

import copy
import random

import torch
import torch.nn.functional as F
from torch import nn

from fusewright.torch import backend, reports


def compiled(function, dynamic=None, **options):
    """No op may fall back, unless `strict` is false."""
    return torch.compile(function, backend=backend, fullgraph=True, dynamic=dynamic, options={"strict": True} | options)


def assert_near(actual, expected, tolerance=2e-5, floor=1e-3):
    """In relative L2 error, for each of any number of tensors. `floor` is the least norm that is divided by."""
    actual, expected = map(torch.utils._pytree.tree_leaves, (actual, expected))
    for index, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        if theirs is None:
            assert ours is None
            continue
        assert (ours.dtype, ours.shape, ours.device) == (theirs.dtype, theirs.shape, theirs.device), index
        exact = ~theirs.isfinite() if theirs.is_floating_point() else torch.ones_like(theirs, dtype=torch.bool)
        torch.testing.assert_close(ours[exact], theirs[exact], rtol=0, atol=0, equal_nan=True)
        ours, theirs = ours.detach()[~exact].double(), theirs.detach()[~exact].double()
        error = (ours - theirs).norm() / theirs.norm().clamp(min=floor)
        assert error <= tolerance, f"tensor {index} is off by {error:.1e}"


def results_and_gradients(function, inputs, parameters=()):
    inputs = [x.detach().requires_grad_(x.is_floating_point()) for x in inputs]
    results = torch.utils._pytree.tree_leaves(function(*inputs))
    generator = torch.Generator().manual_seed(1000)
    outputs = [y for y in results if y.requires_grad]
    directions = [torch.randn(y.shape, generator=generator).to(y) for y in outputs]
    sources = [x for x in (*inputs, *parameters) if x.requires_grad]
    return results, torch.autograd.grad(outputs, sources, directions, allow_unused=True) if outputs else ()


class Draw:
    """Tensors of random shapes. In a shape, each letter stands for one size from 3 to 9."""

    def __init__(self, seed, device):
        self._sizes = dict(zip("abcdefg", random.Random(seed).sample(range(3, 10), 7), strict=True))
        self._generator = torch.Generator().manual_seed(seed)
        self._device = device

    def _shape(self, text):
        return [int(size) if size.isdigit() else sum(map(self._sizes.get, size)) for size in text.split()]

    def __call__(self, text):
        """Such as "a 4 bc" for floats of shape [a, 4, b + c], and "a b < c" for integers below c."""
        shape, _, limit = text.partition("<")
        if limit:
            return torch.randint(*self._shape(limit), self._shape(shape), generator=self._generator).to(self._device)
        return torch.randn(self._shape(shape), generator=self._generator).to(self._device)


def each(*functions):
    return lambda *inputs: [function(*inputs) for function in functions]


def written_into(x, y):
    z = x.clone()
    z[:, 1] = y[:, 0]
    z[1:, ::2] *= 3
    z[0, :2] += 1
    z[y > 1] = 0.5
    return z


def put(x, i, j, v):
    return x.index_put((i, j), v, accumulate=True), x.index_add(0, i, x[i] * 2), x.index_fill(1, j, 3)


def masked_attention(q, k, v, hidden):
    return F.scaled_dot_product_attention(q, k, v, attn_mask=hidden > 0, scale=0.3)


OPS = {
    "arithmetic": (
        lambda x, y: (x + y, torch.sub(x, y, alpha=2), x * y, x / (y.abs() + 1), 2 - x, x**2, x**3, 2**x, -x),
        ["a b c", "b 1"],
    ),
    "transcendental": (each(torch.exp, torch.expm1, torch.sin, torch.cos, torch.tanh, torch.erf, torch.atan), ["a b"]),
    "positive": (
        lambda x: each(torch.log, torch.log1p, torch.log2, torch.sqrt, torch.rsqrt, lambda y: y**-1.5)(x * x + 0.5),
        ["a b"],
    ),
    "activations": (
        each(F.relu, F.relu6, F.gelu, F.silu, F.elu, F.leaky_relu, F.hardswish, F.softplus, F.mish, torch.sigmoid),
        ["a b"],
    ),
    "shrinking": (each(F.hardshrink, F.softshrink, lambda x: x.sgn() * x), ["a b"]),
    "tanh-gelu": (lambda x: F.gelu(x, approximate="tanh"), ["a b"]),
    "choices": (
        lambda x, y: (torch.where(x > y, x, 0.5), x.maximum(y), x.clamp(-0.5, 1), x.masked_fill(y < 0, 2), x.sign()),
        ["a b", "b"],
    ),
    "rounding": (
        lambda x, i: (
            x.floor(),
            x.round(),
            x.trunc(),
            x % 0.3,
            (i - 4) // 3,
            (i - 4) % 3,
            i / 2,
            i**2,
            i & 5,
            ~(i > 2),
        ),
        ["a b", "a < 9"],
    ),
    "sums": (lambda x: (x.sum(), x.sum((0, 2), keepdim=True), x.mean(1), x.cumsum(1), x.logsumexp(-1)), ["a b c"]),
    "extremes": (lambda x: (x.amax(1), x.min(), x.max(2), x.argmin(0), (x > 1).any(1), (x > -2).all()), ["a b c"]),
    "moments": (lambda x: (x.var(1), x.std((0, 2), correction=0), x.norm(dim=-1), F.normalize(x)), ["a b c"]),
    "order": (lambda x: (x.topk(2), x.sort(0, descending=True)), ["a b"]),
    "softmax": (lambda x: (x.softmax(-1), x.log_softmax(1)), ["a b c"]),
    "views": (
        lambda x: [y * 2 for y in (x.transpose(0, 2).flatten(1), x[1:, ::2, -1], x[:, None].expand(-1, 3, -1, -1))],
        ["a b c"],
    ),
    "joins": (
        lambda x, y: (torch.cat([x, y], 1), torch.stack(x.chunk(2, -1)), x.flip(0), x.repeat(2, 1, 1), x.roll(1, 1)),
        ["a b 6", "a c 6"],
    ),
    "padding": (lambda x: (F.pad(x, (1, 2, -1, 0), value=3), F.pad(x, (2, 1), "reflect"), x.tril(1)), ["a b c"]),
    "reflection": (
        each(
            lambda x: F.pad(x[0], (2, 1), "reflect"),
            lambda x: F.pad(x, (-1, 2, 2, -1), "reflect"),
            lambda x: F.pad(x, (2, 2, 0, 1, 1, 0), "reflect"),
            lambda x: F.pad(x[..., :3], (2, 2, 1, 1), "reflect"),
        ),
        ["a b cd de"],
    ),
    "replication": (lambda x: (F.pad(x, (2, 3), "replicate"), F.pad(x, (-1, 2, 1, -1), "replicate")), ["a b c"]),
    "diagonals": (lambda x: (x.diagonal(1, 2, 0) * 2, x.diag_embed(-1), x[0].trace()), ["a b c"]),
    "flat-indexing": (lambda x, i, v: (x.take(i), x.put(i, v, accumulate=True)), ["a b", "c < ab", "c"]),
    "assignments": (written_into, ["a b", "a b"]),
    "indexing": (lambda x, i, j: (x[i], x[:, j], x[i[:, None], j], x.index_select(1, j)), ["a b c", "d < a", "e < b"]),
    "gather": (lambda x, i: (x.gather(1, i), x.scatter_add(1, i, i * 0.5)), ["a b", "a c < b"]),
    "puts": (put, ["a b", "c < a", "c < b", "c"]),
    "embedding": (lambda w, i: F.embedding(i, w, padding_idx=1), ["a b", "c d < a"]),
    "products": (lambda x, w, b: (F.linear(x, w, b), x @ x.mT, x[0] @ w[0]), ["a b cd", "ef cd", "ef"]),
    "cross-entropy": (
        lambda x, t: (
            F.cross_entropy(x, t, ignore_index=1),
            F.cross_entropy(x, t, x[0].detach().abs(), reduction="none"),
        ),
        ["ab c", "ab < c"],
    ),
    "other-losses": (
        lambda x, y: (F.mse_loss(x, y), F.smooth_l1_loss(x, y), F.binary_cross_entropy_with_logits(x, y.sigmoid())),
        ["a b", "a b"],
    ),
    "margin-losses": (
        lambda x, t, labels: (
            F.multi_margin_loss(x, t),
            F.multi_margin_loss(x, t, 2, 0.5, x[0].detach().abs(), reduction="none"),
            F.multilabel_margin_loss(x, labels - 1),
            F.multilabel_margin_loss(x, labels - 1, reduction="none"),
        ),
        ["a b", "a < b", "a b < b"],
    ),
    "weight-norm": (lambda v, g: torch._weight_norm(v, g, 0), ["a b c", "a 1 1"]),
    "layer-norm": (lambda x, w, b: (F.layer_norm(x, w.shape, w, b), F.rms_norm(x, w.shape, w)), ["a b cd", "cd", "cd"]),
    "batch-norm": (lambda x, w, b: F.batch_norm(x, None, None, w, b, training=True), ["a 5 c d", "5", "5"]),
    "fixed-batch-norm": (
        lambda x, w, b: F.batch_norm(x, b.detach().sin(), w.detach().exp(), w, b),
        ["a 5 c d", "5", "5"],
    ),
    "group-norm-then-view": (lambda x: F.group_norm(x.transpose(1, 2), 2).view(len(x), -1), ["a c 6"]),
    "group-norm": (lambda x, w, b: F.group_norm(x, 2, w, b), ["a 6 c d", "6", "6"]),
    "group-norm-plain": (lambda x: F.group_norm(x, 3), ["a 12"]),
    "group-norm-channels-last": (lambda x, w: F.group_norm(x.permute(0, 3, 1, 2), 1, w), ["a c d 6", "6"]),
    "convolution": (lambda x, w, b: F.conv2d(x, w, b, padding=1), ["a 9 bc de", "7 9 3 3", "7"]),
    "convolution-by-winograd": (lambda x, w: F.conv2d(x, w, padding=1), ["6 17 11 9", "20 17 3 3"]),
    "strided-convolution": (lambda x, w: F.conv2d(x, w, None, (2, 3), (2, 0), (2, 1)), ["a 3 bc de", "8 3 3 2"]),
    "pointwise-convolution": (lambda x, w: (F.conv2d(x, w), F.conv2d(x, w, stride=2)), ["a 8 b c", "5 8 1 1"]),
    "grouped-convolution": (lambda x, w: F.conv2d(x, w, groups=2, stride=2), ["a 6 bc de", "4 3 3 3"]),
    "depthwise-convolution": (
        lambda x, w: (F.conv2d(x, w[:6], groups=6, padding=1), F.conv2d(x, w, groups=6, stride=2)),
        ["a 6 bc de", "12 1 3 3"],
    ),
    "transposed-convolution": (lambda x, w, b: F.conv_transpose2d(x, w, b, 2, 1, 1, 2), ["a 4 b c", "4 3 3 3", "6"]),
    "convolution-1d": (lambda x, w: F.conv1d(x, w, stride=2, padding=3), ["a 4 bcd", "6 4 5"]),
    "convolution-3d": (lambda x, w: F.conv3d(x, w, padding=(0, 1, 1)), ["2 3 a b c", "4 3 2 3 3"]),
    "max-pool": (
        lambda x: (F.max_pool2d(x.relu(), 3, 2, 1, return_indices=True), F.max_pool2d(x[0], 2, ceil_mode=True)),
        ["a 4 bc de"],
    ),
    "max-pool-of-fixed-images": (
        lambda x: [F.max_pool2d(x, *each) for each in ((2,), (3, 2, 1), (3, 1, 1), (2, 3, 0, 2, True), (5, 1, 2))],
        ["a 4 11 8"],
    ),
    "max-pool-3d": (lambda x: F.max_pool3d(x, (1, 3, 2), 2, (0, 1, 1)), ["a 3 5 6 7"]),
    "average-pool": (
        lambda x: (F.avg_pool2d(x, 2), F.avg_pool2d(x, 3, 2, 1, True, False), F.adaptive_avg_pool2d(x, 1)),
        ["a 4 bc de"],
    ),
    "channels-last-pool": (lambda x: F.adaptive_avg_pool2d(x.permute(0, 3, 1, 2), 1), ["a b c 5"]),
    "adaptive-pool": (lambda x: (F.adaptive_avg_pool2d(x, (3, 2)), F.adaptive_avg_pool2d(x, (4, 3))), ["a 4 9 8"]),
    "resize": (
        lambda x: (F.interpolate(x, scale_factor=2), F.interpolate(x, (7, 11), mode="bilinear")),
        ["a 3 b c"],
    ),
    "resize-kernels": (
        lambda x: (
            torch.ops.aten.upsample_linear1d(x[0], [11], True),
            torch.ops.aten.upsample_bilinear2d(x, [10, 3], False, 2.0, 0.5),
            torch.ops.aten.upsample_linear1d(x[0], [1], True),
            torch.ops.aten.upsample_linear1d(x[0], [6], False, 1.1),
            torch.ops.aten.upsample_trilinear3d(x[None], [3, 10, 6], False, 1.2, 2.1, 1.1),
            torch.ops.aten.upsample_linear1d(x[0], [15], False, 2.6),
            torch.ops.aten.upsample_trilinear3d(x[None], [3, 2, 17], False),
            torch.ops.aten.upsample_bicubic2d(x, [7, 9], False),
            torch.ops.aten.upsample_trilinear3d(x[None], [4, 2, 13], True),
        ),
        ["a 3 5 6"],
    ),
    "strided-copy": (lambda i: torch.ops.prims.copy_strided(i, (1, len(i))) * 2, ["a b < 9"]),
    "causal-attention": (
        lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True),
        ["a 4 bc 8", "a 2 bc 8", "a 2 bc 8"],
    ),
    "masked-attention": (masked_attention, ["a 2 bc 8", "a 2 d 8", "a 2 d 8", "a 1 bc d < 2"]),
}


def check_op(name, device, seeds=(0,), **options):
    """The results and all gradients. Several seeds make the sizes dynamic, and must share few compilations."""
    function, shapes = OPS[name]
    fast = compiled(function, dynamic=None if len(seeds) > 1 else False, **options)
    with reports() as graphs:
        for seed in seeds:
            inputs = list(map(Draw(seed, device), shapes))
            assert_near(results_and_gradients(fast, inputs), results_and_gradients(function, inputs))
    assert graphs
    assert all(len(graph.models) == graph.clusters > 0 for graph in graphs)
    return graphs


class ResidualNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 16, 5, 2, 2, bias=False), nn.BatchNorm2d(16), nn.SiLU(), nn.MaxPool2d(3, 2, 1)
        )
        self.block = nn.Sequential(
            *(nn.Conv2d(16, 24, 3, padding=1, bias=False), nn.BatchNorm2d(24), nn.Hardswish()),
            *(
                nn.Conv2d(24, 24, 3, padding=1, groups=24, bias=False),
                nn.BatchNorm2d(24),
                nn.ReLU6(),
                nn.Conv2d(24, 16, 1),
            ),
        )
        self.head = nn.Linear(16, 5)

    def forward(self, images):
        x = self.stem(images)
        return self.head(F.adaptive_avg_pool2d(x + self.block(x), 1).flatten(1))

    @staticmethod
    def batch(size):
        images = torch.randn(size, 3, 20, 24)
        return images, images[:, 0, :5].mean(-1).argmax(-1)


class Transformer(nn.Module):
    """A causal language model whose head shares the embedding."""

    def __init__(self, dropout=0.0):
        super().__init__()
        self.words, self.places = nn.Embedding(23, 32), nn.Embedding(40, 32)
        self.mix, self.out = nn.Linear(32, 96, bias=False), nn.Linear(32, 32)
        self.feed = nn.Sequential(
            nn.LayerNorm(32), nn.Linear(32, 64), nn.GELU(), nn.Linear(64, 32), nn.Dropout(dropout)
        )
        self.first, self.last = nn.LayerNorm(32), nn.LayerNorm(32)

    def forward(self, tokens):
        x = self.words(tokens) + self.places(torch.arange(tokens.shape[1], device=tokens.device))
        heads = [part.unflatten(-1, (2, 16)).transpose(1, 2) for part in self.mix(self.first(x)).split(32, -1)]
        x = x + self.out(F.scaled_dot_product_attention(*heads, is_causal=True).transpose(1, 2).flatten(2))
        return (self.last(x + self.feed(x)) @ self.words.weight.T).transpose(1, 2) * 0.2

    @staticmethod
    def batch(size):
        tokens = torch.randint(23, (size, size + 6))
        return tokens, tokens.roll(1, 1)


def make_mlp(*middle):
    return nn.Sequential(nn.Linear(12, 40), nn.Tanh(), *middle, nn.Linear(40, 7))


def check_model(kind, device, sizes, **options):
    """The results, gradients and buffers, for each batch size."""
    torch.manual_seed(0)
    eager = kind().to(device)
    ours = copy.deepcopy(eager)
    fast = compiled(ours, **options)
    with reports() as graphs:
        for size in sizes:
            inputs = [kind.batch(size)[0].to(device)]
            expected = results_and_gradients(eager, inputs, eager.parameters())
            assert_near(results_and_gradients(fast, inputs, ours.parameters()), expected, 1e-4)
            assert_near(list(ours.buffers()), list(eager.buffers()))
    return graphs


def losses(module, forward, batches, make_optimiser, wrap_step=lambda step: step):
    optimiser = make_optimiser(module.parameters())
    step = wrap_step(optimiser.step)
    curve = []
    for inputs, targets in batches:
        loss = F.cross_entropy(forward(inputs), targets)
        loss.backward()
        step()
        optimiser.zero_grad()
        curve.append(loss.detach())
    return torch.stack(curve)


def compiled_step(step):
    return torch.compile(step, backend=backend, options={"strict": True})


def check_training(kind, device, steps, make_optimiser, tolerance, **options):
    """Forward, backward and optimiser, all compiled, must follow eager's loss curve."""
    torch.manual_seed(0)
    eager = kind().to(device)
    ours = copy.deepcopy(eager)
    batches = [[x.to(device) for x in kind.batch(8)] for _ in range(10)] * (steps // 10)
    expected = losses(eager, eager, batches, make_optimiser)
    with reports() as graphs:
        actual = losses(ours, compiled(ours, **options), batches, make_optimiser, compiled_step)
    assert expected[-10:].mean() < expected[:10].mean()
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance)
    return graphs


def check_dropout(device):
    fast = compiled(lambda x: (F.dropout(x, 0.25), F.dropout(x, 0.25)))

    def step():
        x = torch.ones(64, 200, device=device, requires_grad=True)
        first, second = fast(x)
        (first + 2 * second).sum().backward()
        assert_near(x.grad, first + 2 * second)
        return torch.stack([first, second]).detach()

    torch.manual_seed(1)
    one, two = step(), step()
    torch.manual_seed(1)
    assert step().equal(one)
    assert_near(one.unique(), torch.tensor([0, 1 / 0.75], device=device))
    masks = torch.cat([one, two]).flatten(1) != 0
    assert (masks.float().mean(1) - 0.75).abs().max() < 0.02
    assert (torch.corrcoef(masks.float()) - torch.eye(4, device=device)).abs().max() < 0.05
