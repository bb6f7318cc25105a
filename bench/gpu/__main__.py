"""Times the zoo at batch 1 beside torch.compile and XLA, and large fused kernels beside a copy and Inductor."""

import argparse
import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path

import torch

from ..zoo import case_names
from .contenders import Case, Copy, Fusewright, Inductor
from .kernels import KERNELS
from .race import OURS, Setting, Standings, race, time_alone
from .tables import FP32_BOUND, cell, kernel_table, model_table

_XLA: dict[str, object] = {"engines": ["xla"], "fallback": False}
_PEERS: dict[str, Setting] = {"inductor": (Inductor, {}), "xla": (Fusewright, _XLA)}
_LOWER_PEERS: dict[str, Setting] = {
    "inductor-tf32": (Inductor, {"tf32": True}),
    "inductor-fp16": (Inductor, {"dtype": torch.float16}),
    "inductor-bf16": (Inductor, {"dtype": torch.bfloat16}),
    "xla-fp16": (Fusewright, _XLA | {"precision": "fp16"}),
}
_BUDGETS = {f"{OURS}-1e-3": 1e-3, f"{OURS}-1e-2": 1e-2}
_COPIED_BYTES = 1 << 30

# The workers fill all cores by their number.
_ENVIRONMENT = {
    "HF_HUB_OFFLINE": "1",
    "OMP_NUM_THREADS": "1",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "TRANSFORMERS_VERBOSITY": "error",
}


def main() -> None:
    args = _parse_arguments()
    os.environ.update(_ENVIRONMENT | dict(os.environ))
    names = [case for name in args.names for case in {"zoo": case_names(), "kernels": KERNELS}.get(name, [name])]
    print(
        f"{torch.cuda.get_device_name() if args.device == 'cuda' else 'CPU'}, PyTorch {torch.__version__}", flush=True
    )
    with tempfile.TemporaryDirectory() as scratch:
        cases = [Case(name, Path(tempfile.mkdtemp(dir=scratch)), args.device) for name in names]
        if kernels := [case for case in cases if case.is_kernel]:
            _bench_kernels(kernels, args)
        if models := [case for case in cases if not case.is_kernel]:
            _bench_models(models, args)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m bench.gpu", description=__doc__)
    known = ["zoo", "kernels", *case_names(), *KERNELS]
    parser.add_argument("names", nargs="*", default=known[:2], metavar="NAME", help=f"any of {', '.join(known)}")
    parser.add_argument("--budgets", action="store_true", help="also at tolerances, beside the peers' lower precisions")
    parser.add_argument("--without", nargs="+", default=[], choices=[*_PEERS, *_LOWER_PEERS], help="peers to leave out")
    parser.add_argument("--seconds", type=float, default=200, help="the time to get ready in (default: %(default)s)")
    parser.add_argument("--explain", type=Path, metavar="FILE", help="where to append the time of each of our kernels")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="default: %(default)s")
    args = parser.parse_args()
    if unknown := set(args.names) - set(known):
        parser.error(f"unknown name {', '.join(unknown)}; choose from {', '.join(known)}")
    return args


def _bench_kernels(cases: Sequence[Case], args: argparse.Namespace) -> None:
    peers = _chosen({"inductor": _PEERS["inductor"]}, args)
    standings = _race(cases, {OURS: (Fusewright, {}), **peers}, args)
    bandwidth = _COPIED_BYTES / time_alone(cases[0], (Copy, {"bytes": _COPIED_BYTES}), args.seconds)
    print(f"\n{kernel_table(standings, list(peers), bandwidth)}\n", flush=True)


def _bench_models(cases: Sequence[Case], args: argparse.Namespace) -> None:
    budgets = _BUDGETS if args.budgets else {}
    peers = _chosen(_PEERS | (_LOWER_PEERS if args.budgets else {}), args)
    tuned: dict[str, Setting] = {name: (Fusewright, {"tolerance": bound}) for name, bound in budgets.items()}
    standings = _race(cases, {OURS: (Fusewright, {}), **tuned, **peers}, args)
    print(f"\n{model_table(standings, OURS, list(_chosen(_PEERS, args)), FP32_BOUND)}", flush=True)
    for name, bound in budgets.items():
        print(f"\n{model_table(standings, name, list(peers), bound)}", flush=True)


def _chosen(peers: Mapping[str, Setting], args: argparse.Namespace) -> dict[str, Setting]:
    return {name: setting for name, setting in peers.items() if name not in args.without}


def _race(cases: Sequence[Case], settings: Mapping[str, Setting], args: argparse.Namespace) -> list[Standings]:
    standings = []
    with args.explain.open("a") if args.explain else nullcontext() as explanations:
        for row in race(cases, settings, args.seconds, explanations):
            print(f"{row.case}: {', '.join(f'{name} {cell(r)}' for name, r in row.results.items())}", flush=True)
            standings.append(row)
    return standings


if __name__ == "__main__":
    main()
