"""Photographs from the samples that ship inside scikit-image and scikit-learn."""

from collections.abc import Sequence
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from .catalog import IMAGENET

_FILES = (
    "chelsea.png",
    "coffee.png",
    "astronaut.png",
    "motorcycle_left.png",
    "rocket.jpg",
    "camera.png",
    "coins.png",
    "brick.png",
)


def photos(
    height: int = 224, width: int = 224, mean: Sequence[float] = IMAGENET[0], std: Sequence[float] = IMAGENET[1]
) -> NDArray[np.float32]:
    """Eight centre-cropped RGB images in NCHW, normalised with ImageNet's statistics by default."""
    return _normalised([ImageOps.fit(_open(name), (width, height)) for name in _FILES], mean, std)


def crops(
    names: Sequence[str], count: int, height: int, width: int, mean: Sequence[float], std: Sequence[float]
) -> NDArray[np.float32]:
    """The same from seeded parts of these files, in turn."""
    random = np.random.default_rng(1)
    parts = [
        ImageOps.fit(
            _open(names[index % len(names)]),
            (width, height),
            bleed=random.uniform(0, 0.25),
            centering=(random.random(), random.random()),
        )
        for index in range(count)
    ]
    return _normalised(parts, mean, std)


def _open(name: str) -> Image.Image:
    folders = (files("skimage") / "data", files("sklearn.datasets.images"))
    with next(folder / name for folder in folders if (folder / name).is_file()).open("rb") as file:
        return Image.open(file).convert("RGB")


def _normalised(images: Sequence[Image.Image], mean: Sequence[float], std: Sequence[float]) -> NDArray[np.float32]:
    pixels = (np.stack([np.asarray(image) for image in images]) / 255 - np.array(mean)) / np.array(std)
    return np.ascontiguousarray(pixels.transpose(0, 3, 1, 2), dtype=np.float32)
