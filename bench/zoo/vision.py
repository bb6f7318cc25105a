"""Recipes for image models."""

import timm
import torch
import torchvision
import transformers

from .catalog import HALVES
from .export import BATCH_AXIS, Axes, Recipe
from .photos import photos

_ANY_IMAGE: Axes = {0: "batch", 2: "height", 3: "width"}


def timm_classifier(repository: str) -> Recipe:
    return _classifier(timm.create_model(f"hf-hub:{repository}", pretrained=True), _ANY_IMAGE)


def seeded_convnet(architecture: str) -> Recipe:
    return _classifier(_seeded(architecture), _ANY_IMAGE)


def seeded_transformer(architecture: str) -> Recipe:
    """The image size is fixed, because the windows' padding and shifts branch on it."""
    return _classifier(_seeded(architecture), BATCH_AXIS)


def vit(repository: str) -> Recipe:
    return Recipe(
        transformers.AutoModelForImageClassification.from_pretrained(repository),
        lambda model, pixels: [model(pixels).logits],
        inputs={"pixel_values": BATCH_AXIS},
        outputs={"logits": BATCH_AXIS},
        feeds=[{"pixel_values": photos(224, 224, *HALVES)}],
    )


def detr(repository: str) -> Recipe:
    def call(model: torch.nn.Module, pixels: torch.Tensor) -> list[torch.Tensor]:
        result = model(pixels)
        return [result.logits, result.pred_boxes]

    return Recipe(
        transformers.AutoModelForObjectDetection.from_pretrained(repository),
        call,
        inputs={"pixel_values": _ANY_IMAGE},
        outputs={"logits": BATCH_AXIS, "boxes": BATCH_AXIS},
        feeds=[{"pixel_values": photos(480, 640)}],
    )


def _classifier(module: torch.nn.Module, axes: Axes) -> Recipe:
    return Recipe(
        module,
        lambda model, pixels: [model(pixels)],
        inputs={"pixel_values": axes},
        outputs={"logits": BATCH_AXIS},
        feeds=[{"pixel_values": photos()}],
    )


@torch.no_grad()
def _seeded(architecture: str) -> torch.nn.Module:
    """A torchvision model with random weights whose activations stay near 1, as a trained model's do."""
    torch.manual_seed(0)
    model: torch.nn.Module = torchvision.models.get_model(architecture, weights=None).eval()
    # Biases of zero and scales of one would be optimised out of the graph.
    for parameter in model.parameters():
        if parameter.ndim == 1:
            parameter.add_(0.1 * torch.randn_like(parameter))
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0  # Take the statistics of the one batch below.
            layer.train()
    model(torch.from_numpy(photos()))
    return model.eval()
