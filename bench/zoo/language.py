"""Recipes for text models."""

from typing import Any

import numpy as np
import torch
import transformers

from .export import BATCH_AXIS, Axes, Recipe
from .layout import Feed
from .text import bert_tokens, tokens

TOKENS: Axes = {0: "batch", 1: "sequence"}
PROMPT_LENGTH = 128


def bert(repository: str) -> Recipe:
    return encoder(transformers.AutoModel.from_pretrained(repository), bert_tokens(repository, 128))


def encoder(module: torch.nn.Module, feed: Feed) -> Recipe:
    """A model like BERT, with or without its pooler."""
    outputs = {"last_hidden_state": TOKENS} | ({"pooler_output": BATCH_AXIS} if module.pooler else {})

    def call(model: torch.nn.Module, ids: torch.Tensor, mask: torch.Tensor, types: torch.Tensor) -> list[torch.Tensor]:
        result = model(input_ids=ids, attention_mask=mask, token_type_ids=types)
        return [result[name] for name in outputs]

    return Recipe(module, call, inputs=dict.fromkeys(feed, TOKENS), outputs=outputs, feeds=[feed])


def t5_encoder(repository: str) -> Recipe:
    feed = tokens(repository, 128)
    return Recipe(
        transformers.AutoModelForTextEncoding.from_pretrained(repository),
        lambda model, ids, mask: [model(input_ids=ids, attention_mask=mask).last_hidden_state],
        inputs=dict.fromkeys(feed, TOKENS),
        outputs={"last_hidden_state": TOKENS},
        feeds=[feed],
    )


def decoder(repository: str) -> Recipe:
    """A causal language model without a key-value cache."""
    feed = tokens(repository, 64)
    return Recipe(
        transformers.AutoModelForCausalLM.from_pretrained(repository, dtype=torch.float32),
        lambda model, ids, mask: [model(input_ids=ids, attention_mask=mask, use_cache=False).logits],
        inputs=dict.fromkeys(feed, TOKENS),
        outputs={"logits": TOKENS},
        feeds=[feed],
    )


def cached_decoder(repository: str) -> Recipe:
    model = transformers.AutoModelForCausalLM.from_pretrained(repository, dtype=torch.float32)
    return with_cache(model, tokens(repository, PROMPT_LENGTH + 1))


def with_cache(model: torch.nn.Module, text: Feed) -> Recipe:
    """One graph with two feeds: a prompt with an empty past, and the next token with the prompt's keys and values."""
    config = model.config
    entries = [f"{layer}.{part}" for layer in range(config.num_hidden_layers) for part in ("key", "value")]
    past_names = [f"past_key_values.{entry}" for entry in entries]

    ids, mask = text["input_ids"], text["attention_mask"]
    positions = mask.cumsum(axis=1) - 1
    heads = config.num_attention_heads
    no_past = [
        torch.zeros(len(ids), getattr(config, "num_key_value_heads", heads), 0, config.hidden_size // heads)
    ] * len(entries)
    with torch.no_grad():
        _, *past = _step(model, *(torch.from_numpy(array) for array in (ids, mask, positions)), *no_past)

    def feed(start: int, stop: int) -> Feed:
        """Attention is causal, so the keys and values before `start` do not depend on later tokens."""
        new = {
            "input_ids": ids[:, start:stop],
            "attention_mask": mask[:, :stop],
            "position_ids": positions[:, start:stop],
        }
        return new | {name: np.asarray(entry[:, :, :start]) for name, entry in zip(past_names, past, strict=True)}

    return Recipe(
        model,
        _step,
        inputs={"input_ids": TOKENS, "attention_mask": {0: "batch", 1: "total_sequence"}, "position_ids": TOKENS}
        | {name: {0: "batch", 2: "past_sequence"} for name in past_names},
        outputs={"logits": TOKENS} | {f"present.{entry}": {0: "batch", 2: "total_sequence"} for entry in entries},
        feeds=[feed(0, PROMPT_LENGTH), feed(PROMPT_LENGTH, PROMPT_LENGTH + 1)],
        traced_feed=feed(5, 8),  # An empty past and a single token each take a shortcut.
    )


def _step(
    model: torch.nn.Module, ids: torch.Tensor, mask: torch.Tensor, positions: torch.Tensor, *past: torch.Tensor
) -> list[torch.Tensor]:
    """Returns the logits, then each layer's keys and values."""
    cache: Any = transformers.DynamicCache()
    for index, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
        # Assign the tensors: passing them to `update` would leave a concatenation with an empty tensor in the graph.
        cache.update(keys, values, index)
        cache.layers[index].keys, cache.layers[index].values = keys, values
    logits = model(ids, cache=cache, attention_mask=mask, position_ids=positions, use_cache=True).logits
    return [logits, *(entry for layer in cache.layers for entry in (layer.keys, layer.values))]
