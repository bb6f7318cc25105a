"""Photographs from the samples that ship inside scikit-image."""

from collections.abc import Sequence
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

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
    height: int = 224,
    width: int = 224,
    mean: Sequence[float] = (0.485, 0.456, 0.406),
    std: Sequence[float] = (0.229, 0.224, 0.225),
) -> NDArray[np.float32]:
    """Eight centre-cropped RGB images in NCHW, normalised with ImageNet's statistics by default."""
    images = []
    for name in _FILES:
        with (files("skimage") / "data" / name).open("rb") as file:
            images.append(np.asarray(ImageOps.fit(Image.open(file).convert("RGB"), (width, height))))
    normalised = (np.stack(images) / 255 - np.array(mean)) / np.array(std)
    return np.ascontiguousarray(normalised.transpose(0, 3, 1, 2), dtype=np.float32)
