"""DAVIS's layout, and folders of numbered frames with folders of masks. Any other picture is a clip of one frame."""

import re
from collections import defaultdict
from pathlib import Path

from zoo_core.media.files import read_lines
from zoo_core.tasks.dataset import UNSPLIT, Dataset, Faults, Item, split_name
from zoo_core.tasks.segmentation.masks import COLOUR, pair_masks, survey_mask

CLASSES = ["background", "subject"]
_NUMBERED = re.compile(r"(frame|img|image)?[_ -]?\d+", re.IGNORECASE)


def _listed_clips(root: Path) -> dict[str, set[str]]:
    """Clip names by split, from the earliest year's lists. A row is a clip's name, or the path of a frame."""
    files = [file for file in sorted(root.glob("ImageSets/**/[!.]*.txt")) if split_name(file.stem)]
    return {
        split_name(file.stem) or "": {row.split("/")[-2] if "/" in row else row for row in read_lines(file)}
        for file in files
        if file.parent == files[0].parent
    }


def _split_by_folder(picture: Path, root: Path) -> str:
    """Only a folder named for nothing but its split counts: a clip may be called `train-station`."""
    names = (folder for folder in picture.parts[len(root.parts) : -1] if folder.isalpha())
    return next(filter(None, map(split_name, names)), UNSPLIT)


def read_clips(root: Path) -> Dataset | None:
    faults, splits = Faults(), defaultdict(list)
    pairs = pair_masks(root, faults) if root.is_dir() else []
    listed = _listed_clips(root) if pairs else {}
    for picture, mask_file in pairs:
        mask, folder = survey_mask(mask_file, picture), picture.parent.name
        mask.class_ids = (mask.codes & (COLOUR - 1) != 0).astype(int)
        own_folder = folder.lower() not in ("images", "jpegimages") and (bool(listed) or split_name(folder) is None)
        clip = str(picture.parent) if own_folder and _NUMBERED.fullmatch(picture.stem) else None
        for split in (
            [s for s, clips in listed.items() if folder in clips] if listed else [_split_by_folder(picture, root)]
        ):
            splits[split].append(Item(picture, mask, clip))
    return Dataset("clips and masks", list(CLASSES), dict(splits), faults) if pairs else None
