"""Trains the BERT of `bench.pytorch` with Hugging Face's Trainer, eagerly and then compiled.

Lengths vary from 16 to 128 tokens. A step accumulates two batches of 8, clips the gradients and follows a schedule.
"""

import argparse
import copy
from itertools import pairwise
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import torch
import transformers

import fusewright.torch

from .markdown import table
from .pytorch_cases import CASES

_BATCH = 8
_BATCHES_PER_STEP = 2
_WORDS_PER_CLASS = 500


def _texts(count: int) -> list[torch.Tensor]:
    """Each draws most of its words from those of its class, which its last word tells."""
    return [
        torch.randint(1, _WORDS_PER_CLASS * 5 // 4, (int(length),)) + index % 2 * _WORDS_PER_CLASS * 3 // 4
        for index, length in enumerate(torch.randint(16, 129, (count,)))
    ]


def _collate(texts: list[torch.Tensor]) -> dict[str, torch.Tensor]:
    tokens = torch.nn.utils.rnn.pad_sequence(texts, batch_first=True)
    labels = torch.stack([text[-1] for text in texts]) // _WORDS_PER_CLASS
    return {"input_ids": tokens, "attention_mask": (tokens > 0).long(), "labels": labels}


def _train(module: Any, texts: list[torch.Tensor]) -> tuple[list[float], torch.Tensor]:
    """Each step's seconds and loss."""
    times = [perf_counter()]
    clock = transformers.TrainerCallback()
    clock.on_step_end = lambda *_, **__: times.append(perf_counter())
    with TemporaryDirectory() as folder:
        arguments = transformers.TrainingArguments(
            folder,
            per_device_train_batch_size=_BATCH,
            gradient_accumulation_steps=_BATCHES_PER_STEP,
            num_train_epochs=1,
            warmup_steps=10,
            logging_steps=1,
            save_strategy="no",
            use_cpu=True,
        )
        trainer = transformers.Trainer(module, arguments, _collate, texts, callbacks=[clock])
        trainer.remove_callback(transformers.ProgressCallback)
        trainer.train()
    losses = torch.tensor([entry["loss"] for entry in trainer.state.log_history[:-1]])
    return [end - start for start, end in pairwise(times)], losses


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.pytorch_trainer", description=__doc__)
    parser.add_argument("--steps", type=int, default=40, help="default: %(default)s")
    parser.add_argument("--dropout", type=float, default=0.1, help="with 0, the losses must agree")
    options = parser.parse_args()
    torch.manual_seed(0)
    module = CASES["bert"]()[0]
    for layer in module.modules():
        if isinstance(layer, torch.nn.Dropout):
            layer.p = options.dropout
    texts = _texts(options.steps * _BATCH * _BATCHES_PER_STEP - _BATCH // 2)  # The last batch is short.
    runs = {"eager": _train(copy.deepcopy(module), texts)}
    with fusewright.torch.reports() as graphs:
        runs["fusewright"] = _train(torch.compile(module, backend="fusewright"), texts)
    rows = [
        [
            name,
            f"{median(times) * 1e3:.0f}",
            f"{sum(times):.1f}",
            f"{losses[:10].mean():.4f}",
            f"{losses[-10:].mean():.4f}",
        ]
        for name, (times, losses) in runs.items()
    ]
    print(table(["Back end", "Median step, ms", "All steps, s", "Loss of the first 10", "Of the last 10"], rows))
    print(f"\nLargest difference of the losses: {(runs['eager'][1] - runs['fusewright'][1]).abs().max():.1e}")
    print(f"Forward graphs traced: {sum(graph.name == 'forward' for graph in graphs)}")


if __name__ == "__main__":
    main()
