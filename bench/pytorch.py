"""Times a training step, or frozen inference, under `torch.compile`, beside eager PyTorch and Inductor.

A step is forward, backward and AdamW, which the compilers compile too and eager runs fused. Each contender has a
process of its own, and they take turns. Weights and data are seeded, so the losses agree but for dropout's masks.
"""

import argparse
import multiprocessing
import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from time import perf_counter, sleep
from typing import Any

import torch
import torch._inductor.config
from torch import nn

from .markdown import table
from .pytorch_cases import CASES, OTHER_CASES

CONTENDERS = ("eager", "inductor", "fusewright")
_WARM_UP_STEPS = 3
_REST_SECONDS = 0.1
"""Lets the threads of the process before stop spinning."""

Step = Callable[[], torch.Tensor]
"""Gives the loss, or in inference the logits."""


def make_step(case: str, contender: str, device: str, inference: bool) -> Step:
    torch.manual_seed(0)
    module, inputs, targets = (part.to(device) for part in (CASES | OTHER_CASES)[case]())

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
        infer: Step = torch.no_grad()(lambda: forward(first))
        return infer

    optimiser = torch.optim.AdamW(module.parameters(), lr=1e-4, fused=contender == "eager")
    loss = compiled(lambda inputs, targets: nn.functional.cross_entropy(logits(inputs).flatten(0, -2), targets))
    update = compiled(optimiser.step)

    def step() -> torch.Tensor:
        value = loss(inputs, targets)
        value.backward()
        update()
        optimiser.zero_grad()
        return value.detach()

    return step


class _Contender:
    """Lives in a process of its own."""

    step: Step
    device: str

    @classmethod
    def seconds(cls) -> float:
        start = perf_counter()
        cls.step()
        torch.get_device_module(cls.device).synchronize()
        return perf_counter() - start

    @classmethod
    def start(cls, case: str, contender: str, device: str, inference: bool) -> tuple[float, float]:
        """The first step's seconds, and the norm of a later one's result. The peak of memory counts from here on."""
        cls.step, cls.device = make_step(case, contender, device, inference), device
        first = cls.seconds()
        *_, result = (cls.step() for _ in range(_WARM_UP_STEPS))
        Path("/proc/self/clear_refs").write_text("5")
        return first, float(result.norm())

    @classmethod
    def burst(cls, duration: float) -> list[float]:
        sleep(_REST_SECONDS)
        times = [cls.seconds()]
        while sum(times) < duration:
            times.append(cls.seconds())
        return times

    @classmethod
    def peak_megabytes(cls) -> float:
        if cls.device != "cpu":
            return float(torch.cuda.max_memory_allocated() / 2**20)
        return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def _measure(case: str, arguments: argparse.Namespace) -> list[list[str]]:
    with ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        processes = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in arguments.contenders}
        starts = {
            name: process.submit(_Contender.start, case, name, arguments.device, arguments.inference).result()
            for name, process in processes.items()
        }
        times: dict[str, list[float]] = {name: [] for name in processes}
        for _ in range(arguments.rounds):
            for name, process in processes.items():
                times[name] += process.submit(_Contender.burst, arguments.seconds / arguments.rounds).result()
        peaks = {name: process.submit(_Contender.peak_megabytes).result() for name, process in processes.items()}
    return [
        [case, name, f"{median(times[name]) * 1e3:.2f}", f"{first:.1f}", f"{peaks[name]:.0f}", f"{result:.6g}"]
        for name, (first, result) in starts.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.pytorch", description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=f"of {', '.join(CASES | OTHER_CASES)}")
    parser.add_argument("--others", action="store_true", help="the cases from small-mlp on")
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=CONTENDERS)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--inference", action="store_true", help="at batch 1, with frozen weights")
    parser.add_argument("--seconds", type=float, default=3, help="to time each for")
    parser.add_argument("--rounds", type=int, default=5, help="default: %(default)s")
    arguments = parser.parse_args()
    result = "Norm of the logits" if arguments.inference else f"Loss of step {_WARM_UP_STEPS + 1}"
    header = ["Model", "Back end", "Step, ms", "First step, s", "Peak memory, MB", result]
    cases = OTHER_CASES if arguments.others else arguments.cases
    print(table(header, [row for case in cases for row in _measure(case, arguments)]))


if __name__ == "__main__":
    main()
