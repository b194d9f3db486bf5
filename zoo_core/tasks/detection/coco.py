"""COCO JSON: the official layout, and Roboflow's and CVAT's exports."""

from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import Any

from zoo_core.limits import MAX_LABEL_BYTES
from zoo_core.media.documents import read_json
from zoo_core.media.files import PICTURE_SUFFIXES, is_litter, walk
from zoo_core.messages import ZooError
from zoo_core.tasks.dataset import Dataset, split_name, split_of
from zoo_core.tasks.detection.labels import Collector, Row

_NOT_BOXES = ("captions", "person_keypoints", "panoptic", "stuff", "image_info")
_DEEPEST = 8  # folders of a picture's path that can tell it from another
Endings = dict[tuple[str, ...], list[Path]]  # pictures by the last parts of their paths


def _classes(document: dict[str, Any]) -> dict[str, str]:
    """Names by id, without the empty parent category that Roboflow puts first."""
    used = {str(annotation["category_id"]) for annotation in document["annotations"]}
    parents = {c.get("supercategory") for c in document["categories"] if c.get("supercategory") != c["name"]}
    categories = sorted(document["categories"], key=lambda category: int(category["id"]))
    if not all(str(category["name"] if category["name"] is not None else "").strip() for category in categories):
        raise ValueError("a category has no name")
    return {
        str(c["id"]): str(c["name"]).strip() for c in categories if str(c["id"]) in used or c["name"] not in parents
    }


def _locate(name: str, file: Path, split: str, root: Path, by_ending: Endings) -> Path | None:
    """The picture whose path ends most like `name`; of those, the one in this split or beside the label file."""
    parts = PurePosixPath(name.replace("\\", "/")).parts
    options = next(filter(None, (by_ending.get(parts[n:]) for n in range(-min(len(parts), _DEEPEST), 0))), [])
    if len(options) < 2:
        return next(iter(options), None)

    def likeness(path: Path) -> tuple[bool, bool, int]:
        return split_of(path, root) == split, path.is_relative_to(file.parent), -len(path.parts)

    best, second = sorted(options, key=likeness, reverse=True)[:2]
    if likeness(best) == likeness(second):
        raise ZooError(f"{file}: the picture {name!r} could be {best} or {second}. Give its folder in file_name.")
    return best


def _add(collector: Collector, file: Path, document: dict[str, Any], root: Path, by_ending: Endings) -> None:
    classes, split = _classes(document), split_name(file.stem) or split_of(file, root)
    collector.declare(list(classes.values()))
    rows: dict[str, list[Row]] = defaultdict(list)
    for annotation in document["annotations"]:
        if str(annotation["category_id"]) not in classes:
            raise ZooError(f"{file}: an annotation has category_id {annotation['category_id']}, which is not listed.")
        x, y, width, height = map(float, annotation["bbox"] or (0, 0, 0, 0))
        crowd = bool(int(annotation.get("iscrowd") or 0))
        rows[str(annotation["image_id"])].append(
            (classes[str(annotation["category_id"])], (x, y, x + width, y + height), crowd)
        )
    if len({str(image["id"]) for image in document["images"]}) < len(document["images"]):
        raise ZooError(f"{file}: two images have the same id.")
    for image in document["images"]:
        own = rows.pop(str(image["id"]), [])
        if path := _locate(image["file_name"], file, split, root, by_ending):
            collector.add(split, path, own, (int(image.get("width") or 0), int(image.get("height") or 0)))
        else:
            collector.faults.add("listed picture that is missing", image["file_name"])
    collector.faults.add("annotation of an image that is not listed", file, sum(map(len, rows.values())))


def read_coco(path: Path) -> Dataset | None:
    if path.is_dir():
        found = sorted([*path.glob("*.json"), *path.glob("*/*.json")])
        root, files = path, [f for f in found if not is_litter(f.name) and not is_litter(f.parent.name)]
    else:
        root = path.parent.parent if path.parent.name.lower() == "annotations" else path.parent
        files = [path] if path.suffix.lower() == ".json" else []
    collector, by_ending, read = Collector("COCO"), defaultdict[tuple[str, ...], list[Path]](list), list[str]()
    for file in (file for file in files if not file.name.startswith(_NOT_BOXES)):
        document = read_json(file, MAX_LABEL_BYTES)
        if not isinstance(document, dict) or not {"images", "annotations", "categories"} <= document.keys():
            continue
        for picture in [] if read else walk(root, PICTURE_SUFFIXES):
            for depth in range(1, min(len(picture.parts) - len(root.parts), _DEEPEST) + 1):
                by_ending[picture.parts[-depth:]].append(picture)
        read.append(str(file))
        try:
            _add(collector, file, document, root, by_ending)
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
            problem = f"the field {error} is missing" if isinstance(error, KeyError) else error
            raise ZooError(f"{file} is not valid COCO: {problem}.") from None
    return collector.finish(", ".join(read)) if read else None
