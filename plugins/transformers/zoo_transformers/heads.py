"""Whole transformers networks, with their own preprocessing. They predict, and neither train nor export here."""

import json
import tempfile
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
import transformers
from PIL import Image

from zoo_core.parts.boxes import corners
from zoo_core.parts.contracts import Features, Head, InputSpec
from zoo_core.parts.outputs import ClassLogits, PixelLogits, ScoredBoxes
from zoo_transformers import source

_THINNEST = 16  # a thinner picture is stretched to this aspect, since a processor would shrink it to no pixels


class WholeNetwork(Head):
    """`repo` is read for published weights only: a saved checkpoint is built from `config` and opens no repository."""

    auto_class: ClassVar[Any]
    input = InputSpec(mean=(0, 0, 0), std=(1 / 255,) * 3, divisor=1)  # the processor has normalised the pixels
    trains = exports = False

    def __init__(self, pretrained: bool, *, repo: str, config: dict[str, Any], processor: dict[str, Any]) -> None:
        super().__init__()
        folder = source.fetch(repo) if pretrained else None
        self.model = source.make_model(self.auto_class, source.make_config(config), folder)
        with tempfile.TemporaryDirectory() as scratch:
            for name, settings in ("config.json", config), ("preprocessor_config.json", processor):
                Path(scratch, name).write_text(json.dumps(source.harmless(settings)), "utf-8")
            self.processor = transformers.AutoImageProcessor.from_pretrained(scratch, trust_remote_code=False)

    def preprocess(self, image: Image.Image) -> np.ndarray:
        least = max(image.size) // _THINNEST
        image = image.resize((max(image.width, least), max(image.height, least)))
        return self.processor(images=image, return_tensors="pt")["pixel_values"][0].permute(1, 2, 0).numpy()


class Detector(WholeNetwork):
    auto_class = transformers.AutoModelForObjectDetection
    output = ScoredBoxes

    def forward(self, features: Features) -> ScoredBoxes:
        found = self.model(pixel_values=features.images)
        boxes = corners(found.pred_boxes[..., :2], found.pred_boxes[..., 2:])
        if found.logits.shape[-1] == self.model.config.num_labels:
            return ScoredBoxes(boxes, found.logits.sigmoid())
        scores = found.logits.softmax(-1)[..., :-1]  # DETR: the last class is "no object", and a query has one class
        return ScoredBoxes(boxes, torch.where(scores == scores.amax(-1, keepdim=True), scores, 0))


class Classifier(WholeNetwork):
    auto_class = transformers.AutoModelForImageClassification
    output = ClassLogits

    def forward(self, features: Features) -> ClassLogits:
        return ClassLogits(self.model(pixel_values=features.images).logits)


class Segmenter(WholeNetwork):
    auto_class = transformers.AutoModelForSemanticSegmentation
    output = PixelLogits

    def preprocess(self, image: Image.Image) -> np.ndarray:
        if getattr(self.processor, "do_center_crop", False):  # the mask must cover the whole picture
            size = self.processor.crop_size["width"], self.processor.crop_size["height"]
            pixels = self.processor(images=image.resize(size), do_resize=False, return_tensors="pt")["pixel_values"]
            return pixels[0].permute(1, 2, 0).numpy()
        return super().preprocess(image)

    def forward(self, features: Features) -> PixelLogits:
        return PixelLogits(self.model(pixel_values=features.images).logits)
