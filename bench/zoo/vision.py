"""Recipes for image models."""

import timm
import torch
import torchvision
import transformers

from .catalog import HALVES
from .export import BATCH_AXIS, Axes, Recipe
from .photos import photos
from .seeding import settle

_ANY_IMAGE: Axes = {0: "batch", 2: "height", 3: "width"}


def timm_classifier(repository: str) -> Recipe:
    return classifier(timm.create_model(f"hf-hub:{repository}", pretrained=True))


def seeded_convnet(architecture: str) -> Recipe:
    return _seeded(architecture, _ANY_IMAGE)


def seeded_transformer(architecture: str) -> Recipe:
    """The image size is fixed, because the windows' padding and shifts branch on it."""
    return _seeded(architecture, BATCH_AXIS)


def vit(repository: str) -> Recipe:
    return patch_classifier(transformers.AutoModelForImageClassification.from_pretrained(repository))


def detr(repository: str) -> Recipe:
    return detector(transformers.AutoModelForObjectDetection.from_pretrained(repository))


def patch_classifier(module: torch.nn.Module) -> Recipe:
    return Recipe(
        module,
        lambda model, pixels: [model(pixels).logits],
        inputs={"pixel_values": BATCH_AXIS},
        outputs={"logits": BATCH_AXIS},
        feeds=[{"pixel_values": photos(224, 224, *HALVES)}],
    )


def detector(module: torch.nn.Module) -> Recipe:
    def call(model: torch.nn.Module, pixels: torch.Tensor) -> list[torch.Tensor]:
        result = model(pixels)
        return [result.logits, result.pred_boxes]

    return Recipe(
        module,
        call,
        inputs={"pixel_values": _ANY_IMAGE},
        outputs={"logits": BATCH_AXIS, "boxes": BATCH_AXIS},
        feeds=[{"pixel_values": photos(480, 640)}],
    )


def classifier(module: torch.nn.Module, axes: Axes = _ANY_IMAGE) -> Recipe:
    return Recipe(
        module,
        lambda model, pixels: [model(pixels)],
        inputs={"pixel_values": axes},
        outputs={"logits": BATCH_AXIS},
        feeds=[{"pixel_values": photos()}],
    )


def _seeded(architecture: str, axes: Axes) -> Recipe:
    torch.manual_seed(0)
    return settle(classifier(torchvision.models.get_model(architecture, weights=None), axes))
