"""Real inputs for the zoo that tuning never sees, in the shapes of the measured ones."""

import re
from collections.abc import Iterator
from pydoc_data.topics import topics

import numpy as np

import fusewright

from . import Case
from .layout import Feed
from .text import tokens

COUNT = 24
_PHOTOS = ("china.jpg", "flower.jpg", "moon.png", "grass.png", "gravel.png", "horse.png", "text.png", "retina.jpg")
_WORDS = 200


def unseen_inputs(case: Case) -> list[Feed]:
    measured = case.feed(1)
    if "pixel_values" in measured:
        from .photos import crops

        height, width = measured["pixel_values"].shape[2:]
        batch = {"pixel_values": crops(_PHOTOS, COUNT, height, width, *case.pixel_statistics)}
    elif "input_features" in measured:
        from .speech import spoken_features

        batch = {"input_features": spoken_features(case.source, _passages())}
    else:
        return list(_texts(case, measured))
    return [{name: array[item : item + 1] for name, array in batch.items()} for item in range(COUNT)]


def _passages() -> list[str]:
    """Prose from Python's language reference, which every installation has."""
    words = re.findall(r"[A-Za-z][a-z]*[.,]?(?= )", " ".join(topics.values()))
    step = len(words) // COUNT
    return [" ".join(words[index * step + step // 2 :][:_WORDS]) for index in range(COUNT)]


def _texts(case: Case, measured: Feed) -> Iterator[Feed]:
    """A decoding step gets the keys and values of its own prompt."""
    length = measured["attention_mask"].shape[1]
    past = sorted(name for name in measured if name.startswith("past_key_values"))
    model = fusewright.compile(case.model_path)
    for ids in tokens(case.source, length, _passages())["input_ids"][:, None]:
        feed = measured | {"input_ids": ids}
        if case.decoding:
            prompt = {
                "input_ids": ids[:, :-1],
                "attention_mask": np.ones_like(ids[:, :-1]),
                "position_ids": np.arange(length - 1)[None],
            }
            outputs = model.run(prompt | {name: measured[name][:, :, :0] for name in past})
            present = {info.name: output for info, output in zip(model.outputs, outputs, strict=True)}
            feed |= {name: present[name.replace("past_key_values", "present")] for name in past}
            feed["input_ids"] = ids[:, -1:]
        yield feed
