"""Class folders: `<class>/x.jpg`, or `<split>/<class>/x.jpg`."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from zoo_core.media.files import PICTURE_SUFFIXES, subfolders, walk
from zoo_core.media.pictures import read_size
from zoo_core.messages import ZooError
from zoo_core.tasks.dataset import UNSPLIT, Dataset, Faults, Item, split_name

_OTHER_LAYOUTS = {"images", "jpegimages", "labels", "annotations", "masks"}


class Label(NamedTuple):
    class_id: int

    def relabelled(self, lookup: np.ndarray) -> "Label | None":
        return Label(int(lookup[self.class_id])) if lookup[self.class_id] >= 0 else None


def read_class_folders(root: Path) -> Dataset | None:
    if not root.is_dir():
        return None
    # A class may be called "train", but then it holds pictures and no folders.
    splits = {name: f for f in subfolders(root) if (name := split_name(f.name)) and subfolders(f)} or {UNSPLIT: root}
    files = {s: {f.name: walk(f, PICTURE_SUFFIXES) for f in subfolders(folder)} for s, folder in splits.items()}
    classes = sorted({name for split in files.values() for name, paths in split.items() if paths})
    if not classes or all(name.lower() in _OTHER_LAYOUTS or split_name(name) for name in classes):
        return None
    position, faults = {name: index for index, name in enumerate(classes)}, Faults()
    items: dict[str, list[Item]] = {}
    for split, folders in files.items():
        for name, paths in folders.items():
            for path in paths:
                try:
                    read_size(path)
                    items.setdefault(split, []).append(Item(path, Label(position[name])))
                except ZooError as error:
                    faults.add("unreadable picture, left out", error)
    return Dataset("class folders", classes, items, faults)
