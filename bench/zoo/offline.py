"""The zoo's architectures and input shapes with seeded weights, for machines that reach no hub."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import timm
import torch
import transformers

from .export import Recipe
from .language import PROMPT_LENGTH, encoder, with_cache
from .layout import BATCHES, Feed
from .seeding import settle
from .speech import audio_encoder
from .vision import classifier, detector, patch_classifier

_MINILM = {"hidden_size": 384, "intermediate_size": 1536, "num_hidden_layers": 6}
_WHISPER_TINY = {"d_model": 384, "encoder_attention_heads": 6, "encoder_ffn_dim": 1536, "encoder_layers": 4}


def seeded_recipe(case: str) -> Recipe:
    """Has only the feed of that case. Every call gives the same weights."""
    torch.manual_seed(0)
    return settle(_RECIPES[case]())


def _tokens(config: Any, length: int) -> Feed:
    ids = np.random.default_rng(0).integers(config.vocab_size, size=(max(BATCHES), length))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids)}


def _bert(length: int, *, pooled: bool, **sizes: int) -> Recipe:
    model = transformers.BertModel(transformers.BertConfig(**sizes), add_pooling_layer=pooled)
    feed = _tokens(model.config, length)
    return encoder(model, feed | {"token_type_ids": np.zeros_like(feed["input_ids"])})


def _vit() -> Recipe:
    return patch_classifier(transformers.ViTForImageClassification(transformers.ViTConfig(num_labels=1000)))


def _detr() -> Recipe:
    return detector(transformers.DetrForObjectDetection(transformers.DetrConfig(num_labels=91)))


def _whisper() -> Recipe:
    model = transformers.models.whisper.modeling_whisper.WhisperEncoder(transformers.WhisperConfig(**_WHISPER_TINY))
    return audio_encoder(model, np.random.default_rng(0).uniform(-1, 1, (max(BATCHES), 80, 3000)).astype(np.float32))


def _distilgpt2(feed: int) -> Recipe:
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=6)).eval()
    recipe = with_cache(model, _tokens(model.config, PROMPT_LENGTH + 1))
    return replace(recipe, feeds=[recipe.feeds[feed]])


_RECIPES: dict[str, Callable[[], Recipe]] = {
    "resnet18": lambda: classifier(timm.create_model("resnet18")),
    "resnet50": lambda: classifier(timm.create_model("resnet50")),
    "mobilenetv2": lambda: classifier(timm.create_model("mobilenetv2_100")),
    "convnext-t": lambda: classifier(timm.create_model("convnext_tiny")),
    "minilm-s16": lambda: _bert(16, pooled=False, **_MINILM),
    "minilm-s128": lambda: _bert(128, pooled=False, **_MINILM),
    "bert-base-s128": lambda: _bert(128, pooled=True),
    "vit-b16": _vit,
    "detr-r50": _detr,
    "whisper-tiny-encoder": _whisper,
    "distilgpt2-prompt": lambda: _distilgpt2(0),
    "distilgpt2-decode": lambda: _distilgpt2(1),
}
