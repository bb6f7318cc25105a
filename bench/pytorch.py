"""Times a training step, or frozen inference, under `torch.compile`, beside eager PyTorch and Inductor.

A step is forward, backward and AdamW, which the compilers compile too and eager runs fused. Each contender has a
process of its own. Weights and data are seeded.
"""

import argparse
import multiprocessing
import resource
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from statistics import median
from time import perf_counter
from typing import Any

import torch
import torch._inductor.config
import torchvision
import transformers
from torch import nn

from .markdown import table

Case = tuple[nn.Module, torch.Tensor, torch.Tensor]
"""A module that gives logits, its input, and the targets."""

CONTENDERS = ("eager", "inductor", "fusewright")
_WARM_UP_STEPS = 3


def _mlp() -> Case:
    layers = [nn.Linear(784, 1024), nn.GELU(), nn.Linear(1024, 1024), nn.GELU(), nn.Linear(1024, 10)]
    return nn.Sequential(*layers), torch.randn(128, 784), torch.randint(10, (128,))


def _convnet(name: str) -> Case:
    return torchvision.models.get_model(name), torch.randn(8, 3, 224, 224), torch.randint(1000, (8,))


def _bert() -> Case:
    config = transformers.BertConfig(
        hidden_size=256, num_hidden_layers=4, num_attention_heads=4, intermediate_size=1024
    )
    return transformers.BertForSequenceClassification(config), torch.randint(30000, (8, 128)), torch.randint(2, (8,))


def _gpt2() -> Case:
    config = transformers.GPT2Config(
        vocab_size=8192, n_embd=256, n_layer=4, n_head=4, use_cache=False, bos_token_id=0, eos_token_id=0
    )
    return transformers.GPT2LMHeadModel(config), torch.randint(8192, (8, 128)), torch.randint(8192, (8 * 128,))


CASES: dict[str, Callable[[], Case]] = {
    "mlp": _mlp,
    "resnet18": lambda: _convnet("resnet18"),
    "mobilenetv2": lambda: _convnet("mobilenet_v2"),
    "bert": _bert,
    "gpt2": _gpt2,
}


def make_step(case: str, contender: str, device: str, inference: bool) -> Callable[[], object]:
    torch.manual_seed(0)
    module, inputs, targets = (part.to(device) for part in CASES[case]())

    def compiled(function: Callable[..., Any], **options: bool) -> Any:
        return function if contender == "eager" else torch.compile(function, backend=contender, options=options)

    def logits(inputs: torch.Tensor) -> torch.Tensor:
        outputs = module(inputs)
        return getattr(outputs, "logits", outputs)

    if inference:
        module.eval()
        torch._inductor.config.freezing = True
        forward = compiled(logits, **({"freeze": True} if contender == "fusewright" else {}))
        first = inputs[:1]
        infer: Callable[[], object] = torch.no_grad()(lambda: forward(first))
        return infer

    optimiser = torch.optim.AdamW(module.parameters(), lr=1e-4, fused=contender == "eager")
    loss = compiled(lambda inputs, targets: nn.functional.cross_entropy(logits(inputs).flatten(0, -2), targets))
    update = compiled(optimiser.step)

    def step() -> None:
        loss(inputs, targets).backward()
        update()
        optimiser.zero_grad()

    return step


def seconds_of(step: Callable[[], object], device: str) -> float:
    start = perf_counter()
    step()
    torch.get_device_module(device).synchronize()
    return perf_counter() - start


def steady_seconds(step: Callable[[], object], device: str, duration: float) -> float:
    times = [seconds_of(step, device) for _ in range(_WARM_UP_STEPS + 1)][_WARM_UP_STEPS:]
    while sum(times) < duration:
        times.append(seconds_of(step, device))
    return median(times)


def _measure(case: str, contender: str, device: str, inference: bool, duration: float) -> list[str]:
    step = make_step(case, contender, device, inference)
    first, steady = seconds_of(step, device), steady_seconds(step, device, duration)
    host_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    peak = host_bytes if device == "cpu" else torch.cuda.max_memory_allocated()
    return [case, contender, f"{steady * 1e3:.2f}", f"{first:.1f}", f"{peak / 2**20:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.pytorch", description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=f"of {', '.join(CASES)}")
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=CONTENDERS)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--inference", action="store_true", help="at batch 1, with frozen weights")
    parser.add_argument("--seconds", type=float, default=3, help="to time each for")
    arguments = parser.parse_args()
    rows = []
    for case in arguments.cases:
        for contender in arguments.contenders:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                job = process.submit(
                    _measure, case, contender, arguments.device, arguments.inference, arguments.seconds
                )
                rows.append(job.result())
    print(table(["Model", "Back end", "Step, ms", "First step, s", "Peak memory, MB"], rows))


if __name__ == "__main__":
    main()
