"""Labelled boxes, and the one place where every reader's rows are checked and mended."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from zoo_core.media.pictures import Size, read_size
from zoo_core.messages import ZooError
from zoo_core.tasks.dataset import Dataset, Faults, Item

Row = tuple[str, Sequence[float], bool]  # class, corners, ignored


@dataclass(slots=True)
class Boxes:
    boxes: np.ndarray  # [N, 4] corners in pixels of the upright picture
    class_ids: np.ndarray  # [N]
    ignored: np.ndarray  # [N] difficult objects and crowds
    size: Size

    def relabelled(self, lookup: np.ndarray) -> "Boxes":
        ids = lookup[self.class_ids]
        return Boxes(self.boxes[ids >= 0], ids[ids >= 0], self.ignored[ids >= 0], self.size)

    def resized(self, size: Size) -> "Boxes":
        return replace(self, boxes=self.boxes * np.tile(np.divide(size, self.size, dtype=np.float32), 2), size=size)


class Collector:
    """Gathers a data set. Classes keep a declared order; undeclared ones are sorted by name."""

    def __init__(self, layout: str, classes: Sequence[str] = ()) -> None:
        self.layout, self.faults = layout, Faults()
        self.position: dict[str, int] = {}
        self.splits: dict[str, list[Item]] = {}
        self.declare(classes)

    def declare(self, classes: Sequence[str]) -> None:
        for name in classes:
            self.position.setdefault(name, len(self.position))
        self.declared = bool(self.position)

    def add(
        self, split: str, path: Path, rows: Sequence[Row], stated: Size | None = None, fractions: bool = False
    ) -> None:
        try:
            size = read_size(path)
        except ZooError as error:
            self.faults.add("unreadable picture, left out", error)
            return
        if rows and stated and min(stated) > 0 and stated != size:
            turned = stated == size[::-1]
            cause = "swaps width and height: were the boxes drawn without the EXIF rotation?" if turned else "differs"
            self.faults.add(f"label whose picture size {cause}", path)
        boxes = np.array([row[1] for row in rows], np.float32).reshape(-1, 4) * (size * 2 if fractions else 1)
        if not np.isfinite(boxes).all():
            raise ZooError(f"A box of {path} has a coordinate that is not a finite number.")
        low, high = np.minimum(boxes[:, :2], boxes[:, 2:]), np.maximum(boxes[:, :2], boxes[:, 2:])
        self.faults.add("box with swapped corners, mended", path, int((low != boxes[:, :2]).any(1).sum()))
        boxes = np.minimum(np.maximum(np.concatenate([low, high], 1), 0), size * 2).astype(np.float32)
        kept = (boxes[:, 2:] > boxes[:, :2]).all(1)
        self.faults.add("box without area inside the picture, dropped", path, int((~kept).sum()))
        ids = np.array([self.position.setdefault(row[0], len(self.position)) for row in rows], np.int64)
        ignored = np.array([row[2] for row in rows], bool)
        self.splits.setdefault(split, []).append(Item(path, Boxes(boxes[kept], ids[kept], ignored[kept], size)))

    def finish(self, looked: object) -> Dataset:
        items = [item for split in self.splits.values() for item in split]
        if not any(len(item.target.boxes) for item in items):
            faults = "".join(f" {line}." for line in self.faults.lines())
            raise ZooError(f"No labelled box was found for {len(items)} pictures in {looked} ({self.layout}).{faults}")
        classes = list(self.position) if self.declared else sorted(self.position)
        if not self.declared:
            lookup = np.argsort(np.argsort(list(self.position)))
            for item in items:
                item.target.class_ids = lookup[item.target.class_ids]
        return Dataset(self.layout, classes, self.splits, self.faults)
