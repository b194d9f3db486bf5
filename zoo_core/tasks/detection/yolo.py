"""YOLO: a `data.yaml`, and one text file of `class x y width height` rows for each picture."""

import os
from pathlib import Path, PurePosixPath
from typing import Any

from zoo_core.media.documents import read_yaml
from zoo_core.media.files import PICTURE_SUFFIXES, is_litter, read_lines, read_text, walk
from zoo_core.messages import ZooError
from zoo_core.tasks.dataset import Dataset, split_name
from zoo_core.tasks.detection.labels import Collector, Row


def _row(line: str, classes: list[str]) -> Row:
    if "," in line or ";" in line:
        raise ValueError("it has commas or semicolons; separate numbers by spaces, with a point for decimals")
    try:
        index, *numbers = map(float, line.split())
    except ValueError:
        raise ValueError("it holds something that is not a number") from None
    if not index.is_integer() or not 0 <= index < len(classes):
        raise ValueError(f"class {index:g} is past the list, which has the classes 0 to {len(classes) - 1}")
    if not all(-0.5 <= number <= 1.5 for number in numbers):
        raise ValueError("its coordinates look like pixels; they must be fractions of the picture, from 0 to 1")
    if len(numbers) in (4, 5):  # a fifth number is a score
        x, y, width, height = numbers[:4]
        return classes[int(index)], (x - width / 2, y - height / 2, x + width / 2, y + height / 2), False
    if len(numbers) < 6 or len(numbers) % 2:
        raise ValueError(f"it has {len(numbers)} coordinates; a box has 4, and a polygon 3 or more pairs")
    xs, ys = numbers[::2], numbers[1::2]
    return classes[int(index)], (min(xs), min(ys), max(xs), max(ys)), False


def read_rows(path: Path, classes: list[str]) -> list[Row]:
    rows = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        try:
            rows += [_row(line, classes)] if line.strip() else []
        except ValueError as error:
            raise ZooError(f"{path}, line {number}: {error}: {line.strip()[:80]!r}") from None
    return rows


def _names(file: Path, names: Any) -> list[str]:
    if isinstance(names, dict) and set(names) == set(map(str, range(len(names)))):
        names = [names[str(index)] for index in range(len(names))]
    if not isinstance(names, list) or not names or not all(isinstance(name, str) and name.strip() for name in names):
        raise ZooError(f"{file}: `names` must be a list of class names, or a map from 0, 1, 2... to them.")
    return [name.strip() for name in names]


def _resolve(file: Path, base: str, entry: str) -> Path | None:
    """Exports hold paths such as `../train/images`, or their maker's own. The longest end that exists here wins."""
    path, base = PurePosixPath(entry.replace("\\", "/")), base.replace("\\", "/")
    ends = [file.parent.joinpath(*path.parts[n:]) for n in range(len(path.parts)) if ".." not in path.parts[n:]]
    stated = file.parent / base / path
    options = [*ends[:1], stated, *ends] if path.parts[:1] == ("..",) else [stated, *ends[:-1], file.parent / path]
    if path.is_absolute() or ":" in entry:
        options += ends[-1:]
    return next((option for option in options if os.path.exists(option)), None)  # noqa: PTH110 (for any text)


def _label_file(picture: Path) -> Path | None:
    parts = list(picture.with_suffix(".txt").parts)
    if "images" in parts:
        parts[len(parts) - 1 - parts[::-1].index("images")] = "labels"
    return next((path for path in (Path(*parts), picture.with_suffix(".txt")) if path.exists()), None)


def _pictures(file: Path, base: str, entry: str, collector: Collector) -> list[Path]:
    place = _resolve(file, base, entry)
    if place is None:
        collector.faults.add(f"folder of {file.name} that is missing", entry)
        return []
    if place.resolve() == place.resolve().parent:
        raise ZooError(f"{file}: the folder {entry!r} is the whole disk.")
    if place.is_dir():
        return walk(place, PICTURE_SUFFIXES)
    listed = {line: _resolve(place, "", line) for line in read_lines(place)}
    for missing in (line for line, path in listed.items() if path is None):
        collector.faults.add("listed picture that is missing", missing)
    return [path for path in listed.values() if path]


def read_yolo(path: Path) -> Dataset | None:
    files = sorted(path.iterdir(), key=lambda file: (file.stem != "data", file)) if path.is_dir() else [path]
    documents = ((f, read_yaml(f)) for f in files if f.suffix.lower() in (".yaml", ".yml") and not is_litter(f.name))
    file, document = next(((f, d) for f, d in documents if isinstance(d, dict) and "names" in d), (path, None))
    if document is None:
        return None
    classes = _names(file, document["names"])
    collector, looked = Collector("YOLO", classes), []
    for key, entries in document.items():
        for entry in entries if isinstance(entries, list) else [entries]:
            if (split := split_name(key)) and isinstance(entry, str) and entry not in ("", "null", "~"):
                looked.append(entry.replace("images", "labels"))
                for picture in _pictures(file, str(document.get("path", "")), entry, collector):
                    label = _label_file(picture)
                    collector.add(split, picture, read_rows(label, classes) if label else [], fractions=True)
    return collector.finish(f"{', '.join(looked)} of {file}")
