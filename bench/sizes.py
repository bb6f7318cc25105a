"""Times streams of sizes that never repeat against the warm times of the same sizes."""

import argparse
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from time import perf_counter

import numpy as np

import fusewright

from .markdown import table
from .zoo import Feed, prepare

Sizes = Mapping[str, int]
"""By the names of free axes."""

_WARM_CALLS = 3


@dataclass(frozen=True)
class Stream:
    """`sizes(n)` gives n different sets of sizes for a case of the zoo; the first is run before timing starts."""

    case: str
    sizes: Callable[[int], Sequence[Sizes]]


def _sequence_lengths(count: int) -> list[Sizes]:
    return [{"sequence_length": length} for length in random.Random(0).sample(range(8, 512), count)]


def _past_lengths(count: int) -> list[Sizes]:
    return [{"past_sequence": past, "total_sequence": past + 1} for past in range(16, 16 + count)]


def _image_sizes(count: int) -> list[Sizes]:
    heights, widths = (random.Random(seed).sample(range(160, 480), count) for seed in (0, 1))
    return [{"height": height, "width": width} for height, width in zip(heights, widths, strict=True)]


STREAMS = {
    "sequence": Stream("minilm-s128", _sequence_lengths),
    "past": Stream("distilgpt2-decode", _past_lengths),
    "image": Stream("resnet18", _image_sizes),
}


def resized(model: fusewright.Model, feed: Feed, sizes: Sizes) -> Feed:
    """Cuts or repeats the real inputs along the named axes."""
    result = dict(feed)
    for info in model.inputs:
        for axis, name in enumerate(info.shape or ()):
            if isinstance(name, str) and name in sizes:
                result[info.name] = result[info.name].take(np.arange(sizes[name]), axis, mode="wrap")
    return result


def timed_run(model: fusewright.Model, feed: Feed) -> float:
    start = perf_counter()
    model.run(feed)
    return perf_counter() - start


def measure(stream: Stream, count: int, threads: int) -> list[str]:
    (case,) = prepare([stream.case])
    model = fusewright.compile(case.model_path, threads=threads)
    real = case.feed(1)
    first, *rest = stream.sizes(count + 1)
    model.run(resized(model, real, first))

    variants, routines = model.variant_count, fusewright.generated_routine_count()
    fresh, warm = [], []
    # Each size's two times are taken together, so that a machine whose speed drifts affects both alike.
    for sizes in rest:
        feed = resized(model, real, sizes)
        fresh.append(timed_run(model, feed))
        warm.append(median(timed_run(model, feed) for _ in range(_WARM_CALLS)))
    variants, routines = model.variant_count - variants, fusewright.generated_routine_count() - routines
    return [
        case.name,
        f"{1e3 * sum(fresh) / count:.2f}",
        f"{1e3 * sum(warm) / count:.2f}",
        f"{sum(fresh) / sum(warm):.2f}",
        f"{median(new / old for new, old in zip(fresh, warm, strict=True)):.2f}",
        str(variants),
        str(routines),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.sizes", description=__doc__)
    parser.add_argument("--stream", choices=STREAMS, action="append", help="default: all")
    parser.add_argument("--count", type=int, choices=range(1, 300), default=100, metavar="N", help="default: 100")
    parser.add_argument("--threads", type=int, default=2, help="default: %(default)s")
    args = parser.parse_args()

    header = ["stream", "model", "new ms", "warm ms", "ratio", "median ratio", "new variants", "new routines"]
    print(f"Mean times over {args.count} sizes, after one call at another size. Threads: {args.threads}.\n")
    print(table(header, [[name, *measure(STREAMS[name], args.count, args.threads)] for name in args.stream or STREAMS]))


if __name__ == "__main__":
    main()
