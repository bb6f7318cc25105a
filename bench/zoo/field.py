"""Recipes for the families that the zoo lacks. Those that take no hub repository have seeded weights."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torchvision
import transformers
from torch import nn

from . import networks
from .export import BATCH_AXIS, Axes, Recipe
from .language import TOKENS
from .layout import BATCHES, Feed
from .photos import photos
from .seeding import settle
from .speech import speak
from .text import passages, tokens

_ITEMS = max(BATCHES)
_SPEECH_RATE = 16000


def _recipe(module: nn.Module, feed: Feed, call: Callable[..., Any] | None = None, axes: Axes = BATCH_AXIS) -> Recipe:
    """`call` gives the one output, if calling the module does not."""
    forward = call or (lambda model, *inputs: model(*inputs))
    return Recipe(
        module,
        lambda model, *inputs: [forward(model, *inputs)],
        inputs=dict.fromkeys(feed, axes),
        outputs={"result": BATCH_AXIS},
        feeds=[feed],
    )


def _pixels(side: int) -> Feed:
    return {"pixel_values": photos(side, side)}


def _normal(*shape: int) -> Any:
    return np.random.default_rng(0).standard_normal((_ITEMS, *shape), dtype=np.float32)


def _indices(limit: int, *shape: int) -> Any:
    return np.random.default_rng(0).integers(limit, size=(_ITEMS, *shape))


def _ssdlite() -> Recipe:
    """The boxes and scores, before suppression."""
    detector = torchvision.models.detection.ssdlite320_mobilenet_v3_large(weights_backbone=None)
    return Recipe(
        detector,
        lambda model, pixels: list(model.head(list(model.backbone(pixels).values())).values()),
        inputs={"pixel_values": BATCH_AXIS},
        outputs={"boxes": BATCH_AXIS, "scores": BATCH_AXIS},
        feeds=[_pixels(320)],
    )


def _deeplab() -> Recipe:
    module = torchvision.models.segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None)
    return _recipe(module, _pixels(256), lambda model, pixels: model(pixels)["out"])


def _segformer() -> Recipe:
    module = transformers.SegformerForSemanticSegmentation(transformers.SegformerConfig(num_labels=19))
    return _recipe(module, _pixels(256), lambda model, pixels: model(pixels).logits)


def _vocoder() -> Recipe:
    config = transformers.SpeechT5HifiGanConfig(upsample_initial_channel=128, initializer_range=0.05)
    return _recipe(transformers.SpeechT5HifiGan(config), {"spectrogram": _normal(100, 80)})


def _video() -> Recipe:
    frames = np.stack([np.roll(photos(64, 64), shift, axis=-1) for shift in range(8)], axis=2)
    return _recipe(torchvision.models.video.r3d_18(), {"frames": frames})


_SEEDED: dict[str, Callable[[], Recipe]] = {
    "ssdlite": _ssdlite,
    "deeplabv3": _deeplab,
    "segformer": _segformer,
    "espcn": lambda: _recipe(networks.espcn(), {"luma": photos(192, 192)[:, :1]}),
    "unet": lambda: _recipe(networks.UNet(), _pixels(128)),
    "denoiser": lambda: _recipe(networks.Denoiser(), {"latents": _normal(4, 32, 32)}),
    "hifigan": _vocoder,
    "r3d": _video,
    "lstm": lambda: _recipe(networks.Tagger(), {"words": _indices(networks.WORDS, 48)}, axes=TOKENS),
    "gru": lambda: _recipe(networks.NoiseGate(), {"bands": _normal(100, 42)}, axes=TOKENS),
    "dlrm": lambda: _recipe(
        networks.Recommender(),
        {"numbers": _normal(100, 13), "categories": _indices(networks.CATEGORIES, 100, networks.TABLES)},
    ),
    "mlp": lambda: _recipe(networks.tiny_mlp(), {"features": _normal(32)}),
}


def seeded(architecture: str) -> Recipe:
    torch.manual_seed(0)
    return settle(_SEEDED[architecture]())


def image_embedder(repository: str) -> Recipe:
    module = transformers.AutoModel.from_pretrained(repository)
    return _recipe(module, _pixels(224), lambda model, pixels: model(pixels).pooler_output)


def sentence_embedder(repository: str) -> Recipe:
    def embed(model: nn.Module, ids: torch.Tensor, mask: torch.Tensor) -> Any:
        states = model(input_ids=ids, attention_mask=mask).last_hidden_state
        return nn.functional.normalize((states * mask[..., None]).sum(1), dim=-1)

    return _recipe(transformers.AutoModel.from_pretrained(repository), tokens(repository, 32), embed, TOKENS)


def encoder_decoder(repository: str) -> Recipe:
    """Scores 16 tokens of an answer to a prompt of 64."""

    def score(model: nn.Module, ids: torch.Tensor, mask: torch.Tensor, answer: torch.Tensor) -> Any:
        return model(input_ids=ids, attention_mask=mask, decoder_input_ids=answer, use_cache=False).logits

    prompt = tokens(repository, 64)
    module = transformers.AutoModelForSeq2SeqLM.from_pretrained(repository)
    return _recipe(module, prompt | {"decoder_input_ids": prompt["input_ids"][:, :16]}, score)


def transcriber(repository: str) -> Recipe:
    """Two seconds of speech."""
    clips = np.stack([speak(passage[:200], _SPEECH_RATE)[: 2 * _SPEECH_RATE] for passage in passages()])
    feed = {"samples": clips / clips.std(axis=1, keepdims=True)}
    module = transformers.AutoModelForCTC.from_pretrained(repository)
    return _recipe(module, feed, lambda model, samples: model(samples).logits)
