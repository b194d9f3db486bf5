"""Where a run starts: its data and its first weights."""

import itertools
import random
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import torch

from zoo_core.engine.data import DataPath, open_data
from zoo_core.media.pictures import read_picture
from zoo_core.messages import ZooError, say
from zoo_core.models.model import Model
from zoo_core.models.network import Network, what_fits
from zoo_core.models.recipe import Recipe, short_name
from zoo_core.tasks.dataset import Item, by_clip, relabel


@dataclass
class TrainingData:
    classes: list[str]
    train: list[Item]
    val: list[Item]


def gather_data(model: Model, paths: Sequence[DataPath], fraction: float, seed: int) -> TrainingData:
    """The first data set gives the classes and the val split. The others add their training pictures."""
    first, *others = (open_data(model.task, path) for path in paths)
    classes = model.classes if model.trained and sorted(model.classes) == sorted(first.classes) else first.classes
    train, val = (relabel(items, first.classes, classes) for items in first.for_training())
    for path, dataset in zip(paths[1:], others, strict=True):
        if not set(dataset.classes) & set(classes):
            raise ZooError(f"{path} shares no class with {paths[0]}.")
        train += relabel(dataset.training_items(), dataset.classes, classes)
    if fraction < 1:
        train = _fraction(train, fraction, seed)
    counts = ", ".join(f"{name} {count}" for name, count in list(model.task.count(train, classes).items())[-12:])
    say(f"Data ({first.layout}): {len(train)} train and {len(val)} val pictures, {len(classes)} classes. {counts}")
    return TrainingData(list(classes), train, val)


def _fraction(items: list[Item], fraction: float, seed: int) -> list[Item]:
    """A seeded share of each folder's pictures or clips, so that class folders keep their balance."""
    groups = sorted(by_clip(items), key=_folder)
    kept = []
    for _, alike in itertools.groupby(groups, _folder):
        members = list(alike)
        kept += random.Random(seed).sample(members, max(1, round(fraction * len(members))))
    return [item for group in kept for item in group]


def _folder(group: list[Item]) -> str:
    return "" if group[0].clip else str(group[0].path.parent)


def all_grey(items: Sequence[Item]) -> bool:
    for item in items[:: 1 + len(items) // 100]:
        with suppress(ZooError):  # a damaged picture is named when training meets it
            if np.ptp(np.asarray(read_picture(item.path, 32).resized((32, 32))), axis=2).max() > 2:
                return False
    return True


def first_network(model: Model, recipe: Recipe, classes: list[str], lender: Model | None) -> tuple[Network, bool]:
    """The network to train, and whether its inherited layers hold trained weights."""
    if model.trained and lender:
        raise ZooError(f"{model.name} has weights of its own. To start from another's backbone, name a recipe.")
    if model.trained:
        return _fine_tuned(model, recipe, classes), True
    if lender and not (lender.trained and recipe["backbone"] and lender.recipe["backbone"] == recipe["backbone"]):
        raise ZooError(f"{lender.name} is untrained or has another backbone, so it cannot lend it to {model.name}.")
    lent = lender.network.backbone.state_dict() if lender and lender.network.backbone else None
    network = Network(recipe, len(classes), recipe["train"]["pretrained"], lent)
    name = short_name(recipe["backbone"] or recipe["head"])
    pretrained = bool(lender or (recipe["train"]["pretrained"] and network.inherited))
    if lender:
        say(f"Starting from the backbone of {lender.name}; the other parts start at random.")
    elif pretrained:
        say(f"Starting from the ImageNet weights of {name}; the other parts start at random.")
    else:
        say(f"Starting from random weights: no pretrained ones are used for {name}.")
    return network, pretrained


def _fine_tuned(model: Model, recipe: Recipe, classes: list[str]) -> Network:
    network, state = Network(recipe, len(classes)), model.network.state_dict()
    if classes != model.classes:  # what depends on the classes is what changes shape with their number
        with torch.random.fork_rng():
            state = what_fits(Network(recipe, len(model.classes) + 1), state)
    reset = network.load_state_dict(what_fits(network, state), strict=False).missing_keys
    layers = ", ".join(dict.fromkeys(name.rpartition(".")[0] for name in reset))
    say(
        f"Fine-tuning {model.name}: "
        + (f"for the new classes, these are reset: {layers}." if reset else "all is kept.")
    )
    return network
