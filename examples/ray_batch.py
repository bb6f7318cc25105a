"""Runs a model on each .npz file of inputs in a folder, on Ray: ray_batch.py MODEL.onnx INPUTS OUTPUTS"""

import os
import sys
from pathlib import Path

# Ray reads these as it is imported. The second keeps it on the loopback address, on Linux too.
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"

import numpy as np
import ray
from ray.util import ActorPool

import fusewright


class Worker:
    """An actor, so that the model is unpickled once for each process and not once for each file."""

    def __init__(self, model: fusewright.Model, outputs: Path) -> None:
        self.model = model
        self.outputs = outputs

    def run(self, inputs: Path) -> Path:
        with np.load(inputs) as feed:
            results = self.model.run(feed)
        path = self.outputs / inputs.name
        np.savez(path, **{info.name: result for info, result in zip(self.model.outputs, results, strict=True)})
        return path


def main(model_path: Path, inputs: Path, outputs: Path) -> None:
    ray.init(address="local", include_dashboard=False)
    outputs.mkdir(exist_ok=True)

    model = ray.put(fusewright.compile(model_path, threads=1))  # Ray gives each actor one CPU.
    actor = ray.remote(num_cpus=1)(Worker)
    pool = ActorPool([actor.remote(model, outputs) for _ in range(int(ray.cluster_resources()["CPU"]))])
    for path in pool.map_unordered(lambda worker, file: worker.run.remote(file), sorted(inputs.glob("*.npz"))):
        print(path)


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
