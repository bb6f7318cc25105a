"""Models that are published as ONNX. Needs no PyTorch."""

import shutil
from pathlib import Path

from huggingface_hub import hf_hub_download

from .layout import MODEL_FILE, Feed
from .text import bert_tokens


def minilm(repository: str, folder: Path) -> list[Feed]:
    shutil.copyfile(hf_hub_download(repository, "onnx/model.onnx"), folder / MODEL_FILE)
    return [bert_tokens(repository, length) for length in (16, 128)]
