"""English text, and its tokens. Needs no PyTorch."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from .layout import Feed

_TEXT = """
The ferry left the harbour shortly after six, while the fog still lay on the water. Most of the passengers stayed
inside with their coffee, but an old man stood at the rail and named each island for his granddaughter.

Bread needs little more than flour, water, salt and patience. Mix the dough in the evening, leave it somewhere cool
overnight, and bake it in a very hot oven until the crust is dark and the loaf sounds hollow.

On Tuesday the town council voted seven to two to repair the railway bridge. The work will take eighteen months and
cost about four million pounds, and shopkeepers fear that the closure will keep their customers away.

Why does the sky turn red at sunset? Light from a low sun crosses far more air than it does at noon, so most of the
blue is scattered on the way, and only the longer wavelengths are left to reach our eyes.

I ordered this lamp three weeks ago and it arrived with a cracked shade. Nobody answered my first two messages.
Could you please send a replacement before Friday, or else refund the full price to my card?

The visitors were two goals down at half time and looked beaten. Then their youngest player scored from thirty
yards, the home side lost its nerve, and a header in the last minute sent the match into extra time.

A program often spends longer waiting for memory than doing arithmetic. Keeping related data close together, and
finishing with one block before fetching the next, can make the same calculation several times faster.

Maria had not opened the attic since her mother died. Under a pile of curtains she found a tin of letters, all
posted from Lisbon in the same winter, and she sat down on the floor to read them while the rain came on.
"""


def passages() -> list[str]:
    """Eight passages of about 300 words, each starting at another paragraph."""
    paragraphs = [" ".join(paragraph.split()) for paragraph in _TEXT.split("\n\n")]
    return [" ".join(paragraphs[start:] + paragraphs[:start]) for start in range(len(paragraphs))]


def tokens(repository: str, length: int, texts: list[str] | None = None) -> Feed:
    """Each passage cut to exactly `length` tokens, special ones included, so that no position is padding."""
    # The methods that set padding and truncation changed in tokenizers 1.0; the file format did not.
    settings = json.loads(Path(hf_hub_download(repository, "tokenizer.json")).read_bytes())
    settings["padding"] = None
    settings["truncation"] = {"direction": "Right", "max_length": length, "strategy": "LongestFirst", "stride": 0}
    tokenizer: Any = Tokenizer.from_str(json.dumps(settings))
    if hasattr(tokenizer, "compile"):  # Needed from 1.0 on, while transformers still installs an earlier release.
        tokenizer = tokenizer.compile()
    ids = np.array([tokenizer.encode(passage).ids for passage in texts or passages()], dtype=np.int64)
    return {"input_ids": ids, "attention_mask": np.ones_like(ids)}


def bert_tokens(repository: str, length: int) -> Feed:
    feed = tokens(repository, length)
    return feed | {"token_type_ids": np.zeros_like(feed["input_ids"])}
