"""Which models and cases exist. Recipes are named, not imported, so that reading this needs no PyTorch."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

from .layout import write_inputs

Exporter = Literal["script", "dynamo"]
PixelStatistics = tuple[tuple[float, ...], tuple[float, ...]]
"""The mean and the deviation of each colour, which a model's images are normalised by."""

IMAGENET: PixelStatistics = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
HALVES: PixelStatistics = ((0.5, 0.5, 0.5), (0.5, 0.5, 0.5))


@dataclass(frozen=True)
class Model:
    """One ONNX file and the cases that run it.

    `recipe` is "module.function" in this package, called with `source` (a hub repository or a torchvision name). It
    returns a `Recipe` for `exporter`. With no exporter it also takes the folder, puts a published ONNX file there and
    returns the feeds. Feeds come in the order of `cases`.
    """

    name: str
    recipe: str
    source: str
    exporter: Exporter | None = "script"
    trained: bool = True
    variants: tuple[str, ...] = ()
    decoding_cases: tuple[str, ...] = ()
    pixel_statistics: PixelStatistics = IMAGENET

    @property
    def cases(self) -> tuple[str, ...]:
        return tuple(f"{self.name}-{variant}" for variant in self.variants) or (self.name,)

    def build(self, *arguments: Any) -> Any:
        """Calls the recipe."""
        module, function = self.recipe.split(".")
        return getattr(import_module(f".{module}", __package__), function)(*arguments)

    def write(self, folder: Path) -> None:
        """Fills an empty folder with the model and the inputs of all its cases."""
        if self.exporter is None:
            feeds = self.build(self.source, folder)
        else:
            from .export import export

            recipe = self.build(self.source)
            export(recipe, self.exporter, folder)
            feeds = recipe.feeds
        for case, feed in zip(self.cases, feeds, strict=True):
            write_inputs(folder, case, feed)


def _by_both_exporters(name: str, recipe: str, source: str, *, trained: bool) -> tuple[Model, Model]:
    return (
        Model(f"{name}-script", recipe, source, "script", trained),
        Model(f"{name}-dynamo", recipe, source, "dynamo", trained),
    )


MODEL_SETS: dict[str, tuple[Model, ...]] = {
    "zoo": (
        Model("resnet18", "vision.timm_classifier", "timm/resnet18.a1_in1k"),
        Model("resnet50", "vision.timm_classifier", "timm/resnet50.a1_in1k"),
        Model("mobilenetv2", "vision.timm_classifier", "timm/mobilenetv2_100.ra_in1k"),
        Model("convnext-t", "vision.timm_classifier", "timm/convnext_tiny.fb_in1k"),
        Model("minilm", "published.minilm", "Xenova/all-MiniLM-L6-v2", exporter=None, variants=("s16", "s128")),
        Model("bert-base", "language.bert", "google-bert/bert-base-uncased", variants=("s128",)),
        Model("vit-b16", "vision.vit", "google/vit-base-patch16-224", pixel_statistics=HALVES),
        Model("detr-r50", "vision.detr", "facebook/detr-resnet-50"),
        Model("whisper-tiny-encoder", "speech.whisper_encoder", "openai/whisper-tiny"),
        Model(
            "distilgpt2",
            "language.cached_decoder",
            "distilbert/distilgpt2",
            variants=("prompt", "decode"),
            decoding_cases=("distilgpt2-decode",),
        ),
    ),
    # Other families, to show whether speed gained on the zoo carries over to models it was not tuned on.
    "carry-over": (
        *_by_both_exporters("efficientnet_b0", "vision.seeded_convnet", "efficientnet_b0", trained=False),
        *_by_both_exporters("swin_t", "vision.seeded_transformer", "swin_t", trained=False),
        *_by_both_exporters("densenet121", "vision.seeded_convnet", "densenet121", trained=False),
        *_by_both_exporters("smollm2", "language.decoder", "HuggingFaceTB/SmolLM2-135M-Instruct", trained=True),
        *_by_both_exporters("t5-small-encoder", "language.t5_encoder", "google-t5/t5-small", trained=True),
    ),
    # One model of each family that people ship and the zoo lacks.
    "field": (
        *(
            Model(name, "field.seeded", name, trained=False)
            for name in ("ssdlite", "deeplabv3", "segformer", "espcn", "unet", "denoiser", "hifigan", "r3d")
        ),
        *(Model(name, "field.seeded", name, trained=False) for name in ("lstm", "gru", "dlrm", "mlp")),
        Model("shufflenet", "vision.seeded_convnet", "shufflenet_v2_x1_0", trained=False),
        Model("regnet", "vision.seeded_convnet", "regnet_y_400mf", trained=False),
        Model("dinov2", "field.image_embedder", "facebook/dinov2-small"),
        Model("mpnet", "field.sentence_embedder", "sentence-transformers/all-mpnet-base-v2"),
        Model("flan-t5", "field.encoder_decoder", "google/flan-t5-small"),
        Model("wav2vec2", "field.transcriber", "facebook/wav2vec2-base-960h"),
        Model(
            "smollm2",
            "language.cached_decoder",
            "HuggingFaceTB/SmolLM2-135M-Instruct",
            variants=("prompt", "decode"),
            decoding_cases=("smollm2-decode",),
        ),
    ),
}

MODELS_BY_CASE = {case: model for members in MODEL_SETS.values() for model in members for case in model.cases}
