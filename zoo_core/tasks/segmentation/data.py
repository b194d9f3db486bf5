"""Folders of pictures and masks, and VOC's SegmentationClass."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from zoo_core.media.files import read_lines
from zoo_core.messages import ZooError
from zoo_core.tasks.dataset import Dataset, Faults, Item, check_class_count, split_name, split_of
from zoo_core.tasks.segmentation.class_table import read_class_table
from zoo_core.tasks.segmentation.masks import COLOUR, IGNORED, Mask, pair_masks, survey_mask

_IGNORED_NAMES = {"void", "ignore", "__ignore__", "unlabeled", "unlabelled"}
_IGNORED_VALUES = 255, 65535
_VOC_VOID = COLOUR | 224 << 16 | 224 << 8 | 192
_VOC_CLASSES = (
    "background aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse motorbike person "
    "pottedplant sheep sofa train tvmonitor"
)


def _level(code: int) -> int:
    """A grey colour as its level; any other code as it is."""
    return code & 255 if code == COLOUR | (code & 255) * 0x010101 else code


def _meanings(root: Path, masks: list[Mask]) -> tuple[list[str], dict[int, int]]:
    """The classes, and the class of every code that a mask may hold."""
    table = read_class_table(root)
    levels = {_level(code) for mask in masks for code in mask.codes.tolist()}
    two_tone = len(levels - {0}) == 1 and max(levels) in _IGNORED_VALUES
    if table is None:
        count = 1 + max((level for level in levels if level not in _IGNORED_VALUES and level < COLOUR), default=0)
        check_class_count(count)
        names = ["background", "foreground"] if two_tone or count == 2 else [f"class {i}" for i in range(count)]
        if root.name.startswith("VOC20") and count <= 21:
            names = _VOC_CLASSES.split()
        table = [(name, value, None) for value, name in enumerate(names)]
    elif len(table) == 1:
        table = [("background", 0, COLOUR), (table[0][0], 1, table[0][2])]
    classes = list(dict.fromkeys(name for name, _, _ in table if name.lower() not in _IGNORED_NAMES))
    position = defaultdict(lambda: IGNORED, {name: index for index, name in enumerate(classes)})
    by_value = dict.fromkeys(_IGNORED_VALUES, 1 if two_tone and len(classes) == 2 else IGNORED)
    by_value |= {value: position[name] for name, value, _ in table}
    by_colour = {colour: position[name] for name, _, colour in table if colour is not None}
    greys = {} if len(by_colour) > 1 else {COLOUR | v * 0x010101: c for v, c in by_value.items() if v < 256}
    return classes, by_value | greys | {_VOC_VOID: IGNORED} | by_colour


def _classify(mask: Mask, meaning: dict[int, int], classes: int) -> None:
    if (odd := next((code for code in mask.codes.tolist() if code not in meaning), None)) is not None:
        if odd >= COLOUR:
            colour = odd >> 16 & 255, odd >> 8 & 255, odd & 255
            raise ZooError(f"{mask.path} has the colour {colour}, which no line `name R G B` of classes.txt gives.")
        raise ZooError(f"{mask.path} has the value {odd}, outside the classes 0 to {classes - 1} and 255 (ignored).")
    mask.class_ids = np.array([meaning[code] for code in mask.codes.tolist()])


def read_mask_folders(root: Path) -> Dataset | None:
    if len(nested := sorted(root.glob("*/SegmentationClass"))) == 1:
        root = nested[0].parent
    faults = Faults()
    pairs = pair_masks(root, faults) if root.is_dir() else []
    if not pairs:
        return None
    masks = [survey_mask(mask, picture) for picture, mask in pairs]
    classes, meaning = _meanings(root, masks)
    lists = {file: split_name(file.stem) for file in sorted(root.glob("ImageSets/Segmentation/[!.]*.txt"))}
    listed = {split: set(read_lines(file)) for file, split in lists.items() if split}
    splits = defaultdict(list)
    for (picture, _), mask in zip(pairs, masks, strict=True):
        _classify(mask, meaning, len(classes))
        for split in (
            [s for s, names in listed.items() if picture.stem in names] if listed else [split_of(picture, root)]
        ):
            splits[split].append(Item(picture, mask))
    return Dataset("pictures and masks", classes, dict(splits), faults)
