"""Times `fusewright compare`, with all metrics, against `cat` of the same cached files: python -m bench.compare"""

import argparse
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from .ascend_dumps import Stored, dump_name, write_dump

PROGRAM = Path(__file__).parents[1] / "build" / "fusewright"
PIECE = 1_310_720
"""The float16 elements in each of 400 dumps of 1 GB in all."""


def noisy(seed: int, dtype: type) -> np.ndarray:
    values = np.random.default_rng(0).standard_normal(PIECE) + 0.01 * np.random.default_rng(seed).random(PIECE)
    return values.astype(dtype)


def write_tensor(folder: Path, seed: int, scale: int) -> None:
    np.save(folder / "x.npy", np.resize(noisy(seed, np.float32), scale << 26))


def dump_writer(layout: str, shape: tuple[int, ...], original: tuple[int, ...]) -> Callable[[Path, int, int], None]:
    def write(folder: Path, seed: int, scale: int) -> None:
        tensor = Stored(noisy(seed, np.float16).reshape(shape), layout, original)
        for index in range(400 * scale):
            write_dump(folder / dump_name(f"op{index}", index), [tensor])

    return write


WORKLOADS = {
    "tensor": write_tensor,
    "dumps": dump_writer("ND", (PIECE,), ()),
    "blocked": dump_writer("NC1HWC0", (1, 20, 64, 64, 16), (1, 317, 64, 64)),
}


def seconds(command: list[str | Path]) -> float:
    start = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def private_megabytes(command: list[str | Path]) -> float:
    """The peak of the memory that no file backs, sampled every 5 ms."""
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            found = re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peak = max(peak, int(found[1]) if found else 0)
            time.sleep(0.005)
    return peak / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, default=1, help="multiplies the size of the data")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=WORKLOADS)
    options = parser.parse_args()
    for name in [options.only] if options.only else WORKLOADS:
        with tempfile.TemporaryDirectory() as scratch:
            sides = [Path(scratch, "mine"), Path(scratch, "golden")]
            for seed, side in enumerate(sides, 1):
                side.mkdir()
                WORKLOADS[name](side, seed, options.scale)
            cat: list[str | Path] = ["cat", *(file for side in sides for file in side.iterdir())]
            compare: list[str | Path] = [PROGRAM, "compare", "-m", sides[0], "-g", sides[1], "-out", scratch]
            rounds = [(seconds(cat), seconds(compare)) for _ in range(options.rounds)]
            reading, comparing = map(min, zip(*rounds, strict=True))
            print(
                f"{name}: cat {reading:.3f} s, compare {comparing:.3f} s, {comparing / reading:.1f}x; "
                f"{private_megabytes(compare):.0f} MB private"
            )


if __name__ == "__main__":
    main()
