"""Small networks of common shapes that no library of ours ships."""

from itertools import pairwise
from typing import Any

import torch
from torch import nn

WORDS = 20000
CATEGORIES = 10000
TABLES = 26


def tiny_mlp() -> nn.Module:
    return _perceptron(32, 64, 64, 4)


def espcn() -> nn.Module:
    """Enlarges a grey image threefold."""
    return nn.Sequential(
        nn.Conv2d(1, 64, 5, padding=2),
        nn.Tanh(),
        nn.Conv2d(64, 32, 3, padding=1),
        nn.Tanh(),
        nn.Conv2d(32, 9, 3, padding=1),
        nn.PixelShuffle(3),
    )


def _perceptron(*widths: int) -> nn.Sequential:
    layers = [layer for inner, outer in pairwise(widths) for layer in (nn.Linear(inner, outer), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def _two_convolutions(inner: int, outer: int) -> nn.Module:
    def layer(channels: int) -> nn.Module:
        return nn.Sequential(nn.Conv2d(channels, outer, 3, padding=1, bias=False), nn.BatchNorm2d(outer), nn.ReLU())

    return nn.Sequential(layer(inner), layer(outer))


class UNet(nn.Module):
    """Gives a mask."""

    def __init__(self) -> None:
        super().__init__()
        widths = (16, 32, 64, 128, 256)
        rising = list(pairwise(reversed(widths)))
        self.down = nn.ModuleList(_two_convolutions(*pair) for pair in pairwise((3, *widths)))
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(*pair, 2, stride=2) for pair in rising)
        self.up = nn.ModuleList(_two_convolutions(*pair) for pair in rising)
        self.head = nn.Conv2d(widths[0], 1, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skipped: list[torch.Tensor] = []
        for block in self.down:
            skipped.append(block(nn.functional.max_pool2d(skipped[-1], 2) if skipped else x))
        x = skipped.pop()
        for enlarge, block in zip(self.enlarge, self.up, strict=True):
            x = block(torch.cat([skipped.pop(), enlarge(x)], dim=1))
        return torch.sigmoid(self.head(x))


class Denoiser(nn.Module):
    """The blocks of a diffusion model: group norms, SiLU, attention between pixels, and nearest enlargement."""

    def __init__(self, width: int = 128) -> None:
        super().__init__()

        def layer(outer: int = width) -> nn.Module:
            return nn.Sequential(nn.GroupNorm(32, width), nn.SiLU(), nn.Conv2d(width, outer, 3, padding=1))

        self.stem = nn.Conv2d(4, width, 3, padding=1)
        self.shrink = nn.Conv2d(width, width, 3, stride=2, padding=1)
        self.blocks = nn.ModuleList(nn.Sequential(layer(), layer()) for _ in range(3))
        self.queries_keys_values = nn.Sequential(nn.GroupNorm(32, width), nn.Conv2d(width, 3 * width, 1))
        self.head = layer(4)

    def forward(self, latents: torch.Tensor) -> Any:
        x = self.stem(latents)
        skipped = x + self.blocks[0](x)
        x = self.shrink(skipped)
        x = x + self.blocks[1](x)
        heads = self.queries_keys_values(x).flatten(2).unflatten(1, (3, 4, -1)).transpose(-1, -2).unbind(1)
        x = x + nn.functional.scaled_dot_product_attention(*heads).transpose(-1, -2).reshape(x.shape)
        x = skipped + nn.functional.interpolate(x, scale_factor=2.0)
        return self.head(x + self.blocks[2](x))


class Tagger(nn.Module):
    """Labels each word."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(WORDS, 100)
        self.recur = nn.LSTM(100, 200, num_layers=2, bidirectional=True, batch_first=True)
        self.label = nn.Linear(400, 17)

    def forward(self, words: torch.Tensor) -> Any:
        return self.label(self.recur(self.embed(words))[0]).log_softmax(-1)


class NoiseGate(nn.Module):
    """Gives a gain for each band of each frame of sound."""

    def __init__(self) -> None:
        super().__init__()
        self.mix = nn.Linear(42, 96)
        self.recur = nn.GRU(96, 96, num_layers=3, batch_first=True)
        self.gain = nn.Linear(96, 22)

    def forward(self, bands: torch.Tensor) -> torch.Tensor:
        return torch.sigmoid(self.gain(self.recur(torch.tanh(self.mix(bands)))[0]))


class Recommender(nn.Module):
    """Scores each user's candidates from the dot products of all pairs of their features, as DLRM does."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(CATEGORIES, width) for _ in range(TABLES))
        self.bottom = _perceptron(13, 256, 64, width)
        rows, columns = torch.tril_indices(TABLES + 1, TABLES + 1, -1)
        self.pairs = nn.Buffer(rows * (TABLES + 1) + columns)
        self.top = _perceptron(width + len(rows), 512, 256, 1)

    def forward(self, numbers: torch.Tensor, categories: torch.Tensor) -> torch.Tensor:
        dense = self.bottom(numbers)
        features = torch.stack([dense, *(table(categories[..., at]) for at, table in enumerate(self.tables))], dim=-2)
        products = (features @ features.transpose(-1, -2)).flatten(-2)[..., self.pairs]
        return torch.sigmoid(self.top(torch.cat([dense, products], dim=-1)))
