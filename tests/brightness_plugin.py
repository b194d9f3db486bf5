"""A plugin that adds a whole task: one number from a picture."""

from dataclasses import dataclass

import numpy as np
import torch

from zoo_core.media.drawing import draw_legend
from zoo_core.media.files import read_lines
from zoo_core.parts.array_contracts import Postprocessor, Sample
from zoo_core.parts.contracts import Head, Loss
from zoo_core.registry import Entry, hookimpl
from zoo_core.tasks.base import Result, Scores, Task
from zoo_core.tasks.dataset import Dataset, Item
from zoo_core.tasks.sampling import Sampler


@dataclass
class Number(Result):
    value: float

    def rows(self):
        return [{"name": self.classes[0], "value": round(self.value, 3)}]

    def to_dict(self):
        return super().to_dict() | {"value": self.value}

    def draw(self):
        draw_legend(image := self.picture.image.copy(), [(self.summary(), (255, 255, 255))])
        return image


class NumberSampler(Sampler):
    def draw(self, index, random):
        placements = [self.place(self.items[index].path, random)]
        return Sample(self.paint(placements), {"value": np.float32([self.items[index].target])}), placements


class Regression(Task):
    main_metric = "closeness"
    default_classes = ("value",)

    def read(self, path):
        if not (path / "values.txt").exists():
            return None
        rows = map(str.split, read_lines(path / "values.txt"))
        return Dataset("values.txt", ["value"], {"all": [Item(path / name, float(value)) for name, value in rows]})

    def sampler(self, sampling):
        return NumberSampler(sampling)

    def example_targets(self, index, size):
        return {"value": np.float32([index])}

    def candidates(self, outputs, size):
        return float(outputs["value"])

    def result(self, picture, classes, answer, candidates):
        return Number(picture, classes, answer)

    def truth(self, picture, classes, item):
        return Number(picture, classes, item.target)

    def observe(self, result, item):
        return abs(result.value - item.target)

    def score(self, observations, classes):
        return Scores({"closeness": 1 - float(np.mean(observations))})


@dataclass
class Value:
    value: torch.Tensor

    def decode(self):
        return {"value": self.value}


class ValueHead(Head):
    output = Value

    def __init__(self, inputs):
        super().__init__()
        self.linear = torch.nn.Linear(inputs[0].channels, 1)

    def forward(self, features):
        return Value(self.linear(features.maps[0].mean((2, 3)))[:, 0])


class Squared(Loss):
    accepts = Value

    def forward(self, head, features, targets):
        return {"squared": (head(features).value - targets["value"]).square().mean()}


class Scaled(Postprocessor):
    def __init__(self, *, scale: float = 1.0):
        self.scale = scale

    def __call__(self, candidates):
        return candidates * self.scale


RECIPE = {
    "task": "brightness/regression",
    "size": 32,
    "backbone": "core/timm:test_resnet",
    "head": "brightness/value",
    "loss": "brightness/squared",
    "postprocessor": "brightness/scaled",
    "train": {"pretrained": False, "precision": "float32", "colour": 0, "zoom": [1.2], "lr": 0.01},
}


def _hook(name, attribute, task="regression"):
    return hookimpl(lambda: [Entry(name, "For the tests", f"{__name__}:{attribute}", task)])


zoo_tasks = _hook("regression", "Regression", "")
zoo_heads = _hook("value", "ValueHead")
zoo_losses = _hook("squared", "Squared")
zoo_postprocessors = _hook("scaled", "Scaled")
zoo_models = _hook("brightness", "RECIPE")
