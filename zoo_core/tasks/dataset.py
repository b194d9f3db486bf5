"""Labelled data as every reader returns it."""

import random
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from zoo_core.limits import MAX_CLASSES
from zoo_core.messages import ZooError, say, suggest

_SPLIT_NAMES = {"train": "train", "training": "train", "trainval": "trainval", "test": "test", "testing": "test"}
_SPLIT_NAMES |= dict.fromkeys(("val", "valid", "validation"), "val")
UNSPLIT = "all"


@dataclass
class Item:
    path: Path
    target: Any  # the task's own. With classes, it has `relabelled(lookup)`, which gives a target or None.
    clip: str | None = None  # frames of one clip stay together and in order


@dataclass
class Faults:
    """What a reader mended or left out, counted by kind."""

    places: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def add(self, kind: str, where: object, times: int = 1) -> None:
        if times:
            self.places[kind] += [str(where)] * times

    def lines(self) -> list[str]:
        return [f"{len(places)} x {kind} (first: {places[0]})" for kind, places in self.places.items()]


def check_class_count(count: int) -> None:
    if count > MAX_CLASSES:
        raise ZooError(f"The data has {count:,} classes; the limit is {MAX_CLASSES:,}.")


@dataclass
class Dataset:
    layout: str
    classes: list[str]
    splits: dict[str, list[Item]]
    faults: Faults = field(default_factory=Faults)

    def __post_init__(self) -> None:
        check_class_count(len(self.classes))

    def for_scoring(self, split: str | None) -> tuple[str, list[Item]]:
        """The named split; by default val, or the only one. A missing val is what training holds out."""
        name = split or ("val" if len(self.splits) > 1 else next(iter(self.splits)))
        name = name if name in self.splits else split_name(name) or name
        if name == "val" and name not in self.splits:
            return name, self.for_training()[1]
        if name not in self.splits:
            raise ZooError(f"The data has no split {name!r}; name one with --split. {suggest(name, self.splits)}")
        return name, self.splits[name]

    def training_items(self) -> list[Item]:
        name = next((name for name in ("train", "trainval", UNSPLIT) if name in self.splits), None)
        if name is None:
            raise ZooError(f"The data has no train split, only: {', '.join(self.splits)}.")
        held_out = {item.path for item in self.splits.get("val", [])} if name == "trainval" else set()
        return [item for item in self.splits[name] if item.path not in held_out]

    def for_training(self) -> tuple[list[Item], list[Item]]:
        """Train and val. A missing val is a seeded fifth of train, by whole clips; a test split is never used."""
        train = self.training_items()
        if "val" in self.splits:
            return train, self.splits["val"]
        groups = by_clip(train)
        if len(groups) < 2:
            raise ZooError("Training needs at least two pictures or clips, or a val split.")
        held = set(random.Random(0).sample(range(len(groups)), max(1, min(len(groups) // 5, 2000))))
        train, val = ([i for n, group in enumerate(groups) if (n in held) == side for i in group] for side in (0, 1))
        say(f"The data has no val split: {len(val)} of its {len(train) + len(val)} pictures are held out, by seed 0.")
        return train, val


def by_clip(items: Iterable[Item]) -> list[list[Item]]:
    """The items in groups: a clip's frames, or one still."""
    groups: dict[object, list[Item]] = defaultdict(list)
    for index, item in enumerate(items):
        groups[index if item.clip is None else item.clip].append(item)
    return list(groups.values())


def split_name(text: str) -> str | None:
    """The split that a folder or file is named after: `valid`, `train2017` and `instances_val` all count."""
    words = "".join(c if c.isalpha() else " " for c in text.lower()).split()
    return next((_SPLIT_NAMES[word] for word in reversed(words) if word in _SPLIT_NAMES), None)


def split_of(path: Path, root: Path) -> str:
    """The split of a file by the folders between it and `root`."""
    folders = path.parts[len(root.parts) : -1]
    return next((name for name in map(split_name, folders) if name), UNSPLIT)


def relabel(items: Sequence[Item], own: Sequence[str], classes: Sequence[str]) -> list[Item]:
    """`items`, whose targets count `own` classes, in terms of `classes`. Labels with no match are dropped."""
    if list(own) == list(classes):
        return list(items)
    position: Mapping[str, int] = {name: index for index, name in enumerate(classes)}
    lookup = np.array([position.get(name, -1) for name in own], np.int64)
    changed = (replace(item, target=item.target.relabelled(lookup)) for item in items)
    return [item for item in changed if item.target is not None]
