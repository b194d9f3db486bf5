"""The file that names a segmentation's classes, and may give their colours."""

import csv
import re
from pathlib import Path

from zoo_core.media.files import read_lines
from zoo_core.messages import ZooError
from zoo_core.tasks.segmentation.masks import COLOUR

_FILES = "classes.txt", "class_names.txt", "labels.txt", "labelmap.txt", "label_colors.txt", "class_dict.csv"
_RGB = r"(?P<r>\d{1,3})[\s,]+(?P<g>\d{1,3})[\s,]+(?P<b>\d{1,3})"
_TEXT_ROWS = (
    re.compile(rf"(?P<name>.+?)[\s,:]{_RGB}(:.*)?"),  # ours, and CVAT's labelmap
    re.compile(rf"{_RGB}\s+(?P<name>.+)"),  # CamVid's label_colors
    re.compile(r"(?P<name>.+)"),
)
_COLUMNS = {"class": "name", "label": "name", "red": "r", "green": "g", "blue": "b", "pixel value": "index"}


def _rows(file: Path) -> list[dict[str, str]]:
    lines = [line for line in read_lines(file) if not line.startswith("#")]
    if file.suffix == ".txt":
        return [next(match for row in _TEXT_ROWS if (match := row.fullmatch(line))).groupdict() for line in lines]
    header, *cells = csv.reader(
        lines, csv.Sniffer().sniff(lines[0][:200], ",;\t"), skipinitialspace=True, doublequote=True
    )
    names = [_COLUMNS.get(name.strip().lower(), name.strip().lower()) for name in header]
    return [dict(zip(names, row, strict=False)) for row in cells if any(row)]


def _entry(row: dict[str, str], position: int) -> tuple[str, int, int | None]:
    colour = COLOUR | int.from_bytes(bytes(int(float(row[key])) for key in "rgb")) if "r" in row else None
    return row["name"].strip(), int(row.get("index", position)), colour


def read_class_table(root: Path) -> list[tuple[str, int, int | None]] | None:
    """Each class's name, mask value and packed colour. A row's value is its position, unless it states one."""
    options = [*(root / name for name in _FILES), *sorted([*root.glob("_classes.csv"), *root.glob("*/_classes.csv")])]
    file = next((path for path in options if path.is_file()), None)
    if file is None:
        return None
    try:
        table = [_entry(row, position) for position, row in enumerate(_rows(file))]
    except (csv.Error, LookupError, ValueError, OverflowError):
        table = []
    if len({colour is None for _, _, colour in table}) != 1:
        form = "all as `name` or all as `name R G B`" if file.suffix == ".txt" else "under the header name,r,g,b"
        raise ZooError(f"{file} must have one class a line, {form}, with colours from 0 to 255.")
    return table
