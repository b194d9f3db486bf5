"""PASCAL VOC: the devkit's layout, LabelImg's plain folders, and People-Art's lists.

VOC counts pixels from 1 and includes both ends, so a box is (xmin - 1, ymin - 1, xmax, ymax), clamped.
"""

import re
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

from zoo_core.media.files import PICTURE_SUFFIXES, read_bytes, read_lines, walk
from zoo_core.media.pictures import Size
from zoo_core.messages import ZooError
from zoo_core.tasks.dataset import Dataset, split_name, split_of
from zoo_core.tasks.detection.labels import Collector, Row

_LAYOUT_FOLDERS = {"annotations", "annots", "labels", "xml", "xmls", "jpegimages", "images", "imgs", "img"}


def _parse(path: Path) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(read_bytes(path).lstrip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise ZooError(f"{path} is not valid XML: {error}.") from None


def _number(path: Path, parent: ElementTree.Element, tag: str) -> float:
    text = parent.findtext(tag)
    try:
        return float(text or "")
    except ValueError:
        raise ZooError(f"{path}: {tag} must be a number such as 45.7, not {text!r}.") from None


def read_annotation(path: Path) -> tuple[list[Row], Size | None]:
    if not read_bytes(path).strip():
        return [], None
    root, rows = _parse(path), list[Row]()
    for element in root.iterfind("{*}object"):
        name = (element.findtext("{*}name") or "").strip()
        if not name:
            raise ZooError(f"{path}: an object has no name.")
        box = [_number(path, element, f"{{*}}bndbox/{{*}}{tag}") for tag in ("xmin", "ymin", "xmax", "ymax")]
        for axis in (0, 1):
            if box[axis] != box[axis + 2]:
                box[axis if box[axis] < box[axis + 2] else axis + 2] -= 1
        rows.append((name, box, (element.findtext("{*}difficult") or "").strip().lower() in ("1", "true")))
    width, height = ((root.findtext(f"size/{tag}") or "").strip() for tag in ("width", "height"))
    return rows, (int(width), int(height)) if width.isdecimal() and height.isdecimal() else None


def _key(path: Path, root: Path) -> str:
    """What a picture and its label share: the path without the layout's own folders."""
    parts = path.parts[len(root.parts) :]
    return "/".join([*(part for part in parts[:-1] if part.lower() not in _LAYOUT_FOLDERS), parts[-1]])


def _without_suffix(key: str) -> str:
    return key.rpartition(".")[0]


def _lists(root: Path) -> dict[str, list[str]]:
    """Names by split. `train.txt` wins over the lists of single classes, whose rows end in 1, 0 or -1."""
    folders = root / "ImageSets" / "Main", root / "ImageSets", root / "Annotations"
    files = [file for folder in folders for file in sorted(folder.glob("[!.]*.txt")) if split_name(file.stem)]
    names: dict[str, dict[str, None]] = defaultdict(dict)
    for file in [file for file in files if "_" not in file.stem] or files:
        rows = (re.sub(r"\s[-+]?[01]$", "", row).rstrip() if "_" in file.stem else row for row in read_lines(file))
        names[split_name(file.stem) or ""] |= dict.fromkeys(row.replace("\\", "/") for row in rows)
    return {split: list(rows) for split, rows in names.items()}


def read_voc(root: Path) -> Dataset | None:
    if len(nested := sorted(root.glob("*/JPEGImages"))) == 1 and not split_name(nested[0].parent.name):
        root = nested[0].parent  # VOCdevkit/VOC2007
    labels = {_without_suffix(_key(path, root)): path for path in walk(root, {".xml"})}
    pictures = walk(root / "JPEGImages" if (root / "JPEGImages").is_dir() else root, PICTURE_SUFFIXES) if labels else []
    keys = {path: _key(path, root) for path in pictures}
    label_of = {path: labels.get(key) or labels.get(_without_suffix(key)) for path, key in keys.items()}
    if not any(label_of.values()):
        return None

    collector = Collector("PASCAL VOC")
    for orphan in sorted(set(labels.values()) - set(label_of.values())):
        collector.faults.add("label file without a picture", orphan)
    members = [(split_of(path, root), path) for path in pictures]
    if lists := _lists(root):
        by_name = {name: path for path, key in keys.items() for name in (path.stem, _without_suffix(key), key)}
        members = [(split, by_name[name]) for split, names in lists.items() for name in names if name in by_name]
        for missing in (name for names in lists.values() for name in names if name not in by_name):
            collector.faults.add("listed picture that is missing", missing)
    for split, path in members:
        label = label_of[path]
        collector.add(split, path, *(read_annotation(label) if label else ([], None)))
    return collector.finish(root)
