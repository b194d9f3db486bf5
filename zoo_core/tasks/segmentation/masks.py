"""Mask files, and how they are paired with pictures."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from zoo_core.media.files import PICTURE_SUFFIXES, walk
from zoo_core.media.pictures import opened, read_size
from zoo_core.messages import ZooError
from zoo_core.tasks.dataset import Faults, split_name

IGNORED = -1
COLOUR = 1 << 24  # marks a code as a packed RGB colour
_MASK_FOLDER = re.compile(r"(?:(.*?)[_ -]?)?(annotations?|annot|masks?|labels?|gt|segmentationclass)", re.IGNORECASE)
_PICTURE_FOLDERS = {"images", "image", "imgs", "img", "jpegimages", "frames", "pngimages"}
_MASK_ENDING = re.compile(r"[_.-](mask|label|gt|L)$")


def read_codes(path: Path) -> np.ndarray:
    """[H, W] what the file stores: grey levels, palette indices, or colours packed into one number."""
    with opened(path) as image:
        if image.mode in ("RGB", "RGBA"):
            red, green, blue = np.asarray(image, np.int32).transpose(2, 0, 1)[:3]
            return COLOUR | red << 16 | green << 8 | blue
        return np.asarray(image.getchannel(0) if image.mode in ("LA", "PA") else image).astype(np.int32)


@dataclass(slots=True)
class Mask:
    """A mask stays on the disk. This holds what it contains, and the class of each of its codes."""

    path: Path
    codes: np.ndarray  # sorted
    pixels: np.ndarray  # of each code
    class_ids: np.ndarray  # of each code, or IGNORED

    def read(self) -> np.ndarray:
        raw, ids = read_codes(self.path), self.class_ids.astype(np.int16)
        if self.codes[-1] >= COLOUR or self.codes[0] < 0:
            return ids[np.searchsorted(self.codes, raw)]
        table = np.zeros(self.codes[-1] + 1, np.int16)
        table[self.codes] = ids
        return table.take(raw)

    def pixels_by_class(self, classes: int) -> np.ndarray:
        return np.bincount(self.class_ids + 1, self.pixels, classes + 1)[1:].astype(np.int64)

    def relabelled(self, lookup: np.ndarray) -> "Mask":
        return replace(self, class_ids=np.append(lookup, IGNORED)[self.class_ids])


def survey_mask(path: Path, picture: Path) -> Mask:
    raw, size = read_codes(path), read_size(picture)
    if raw.shape[::-1] != size:
        raise ZooError(f"The mask {path} is {raw.shape[1]}x{raw.shape[0]}, but its picture is {size[0]}x{size[1]}.")
    starts = np.flatnonzero(np.diff(raw.ravel(), prepend=-1))  # runs are far fewer than pixels
    codes, which = np.unique(raw.ravel()[starts], return_inverse=True)
    return Mask(path, codes, np.bincount(which, np.diff(starts, append=raw.size)), np.zeros(len(codes), np.int64))


def write_mask(path: Path, class_ids: np.ndarray) -> Mask:
    stored = (class_ids + 1).astype(np.uint16)
    Image.fromarray(stored).save(path, compress_level=1)
    codes, pixels = np.unique(stored.astype(np.int32), return_counts=True)
    return Mask(path, codes, pixels, codes - 1)


def _role(path: Path, root: Path) -> tuple[bool, tuple[str, ...]]:
    """Whether a file is a mask, and what it has in common with its partner."""
    is_mask, key = False, []
    for folder in path.parts[len(root.parts) : -1]:
        if found := _MASK_FOLDER.fullmatch(folder):
            is_mask = True
            key += [found[1]] if found[1] and split_name(found[1]) else []
        elif folder.lower() not in _PICTURE_FOLDERS:
            key.append(re.sub(r"[_ -]?(images|imgs)$", "", folder))
    stem = _MASK_ENDING.sub("", path.stem) if is_mask else path.stem.removesuffix("_mask")
    return is_mask or stem != path.stem, (*key, stem)


def pair_masks(root: Path, faults: Faults) -> list[tuple[Path, Path]]:
    """Pictures with their masks: `images/a/x.jpg` and `masks/a/x.png`, or `x.jpg` and `x_mask.png`."""
    roles = {path: _role(path, root) for path in walk(root, PICTURE_SUFFIXES) if "SegmentationObject" not in path.parts}
    masks = {key: path for path, (is_mask, key) in roles.items() if is_mask}
    pictures = {path: key for path, (is_mask, key) in roles.items() if not is_mask}
    pairs = [(path, masks[key]) for path, key in pictures.items() if key in masks]
    for path in (path for path, key in pictures.items() if pairs and key not in masks):
        faults.add("picture without a mask, left out", path)
    for key in sorted(masks.keys() - set(pictures.values())):
        faults.add("mask without a picture", masks[key])
    return pairs
