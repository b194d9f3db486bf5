"""`timm:<name>` as a model: the whole network, its preprocessing and its class names."""

from collections.abc import Iterable
from typing import Any

from timm.data import ImageNetInfo, infer_imagenet_subset
from torch import nn

from zoo_core.parts import timm_models
from zoo_core.parts.contracts import Features, Head
from zoo_core.parts.outputs import ClassLogits


class TimmClassifier(Head):
    output = ClassLogits

    def __init__(self, variant: str, classes: int, pretrained: bool) -> None:
        super().__init__()
        self.model: Any = timm_models.create(variant, pretrained, num_classes=classes)
        self.input = timm_models.input_spec(variant, divisor=1)

    def forward(self, features: Features) -> ClassLogits:
        return ClassLogits(self.model(features.images))

    def pretrained_modules(self) -> Iterable[nn.Module]:
        return [module for module in self.model.modules() if module is not self.model.get_classifier()]


def recipe(name: str) -> dict[str, Any]:
    config = timm_models.pretrained_config(name)
    subset, count = infer_imagenet_subset(config), config.get("num_classes", 0)
    names = config.get("label_names") or [f"class {index}" for index in range(count)]
    if subset:
        info = ImageNetInfo(subset)
        names = [info.index_to_description(index).partition(",")[0] for index in range(count)]
    return {
        "task": "classification",
        "size": config.get("input_size", (224,))[-1],
        "preprocess": {
            "fit": "squash" if config.get("crop_mode") == "squash" else "crop",
            "crop": config.get("crop_pct", 0.875),
            "interpolation": "bilinear" if config.get("interpolation") == "bilinear" else "bicubic",
        },
        "head": f"core/timm:{name}",
        "loss": "core/cross-entropy",
        "postprocessor": "core/top-k",
        "train": {"batch": 16, "backbone_lr": 0.1},
        "published": {"classes": names, "licence": config.get("license") or "unknown"}
        if names and timm_models.has_weights(name)
        else None,
    }
