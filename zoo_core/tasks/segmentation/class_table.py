"""The file that names a segmentation's classes, and may give their colours."""

import re
from pathlib import Path

from zoo_core.media.files import read_lines
from zoo_core.messages import ZooError
from zoo_core.tasks.segmentation.masks import COLOUR

FILES = (
    "classes.txt",
    "class_names.txt",
    "labels.txt",
    "labelmap.txt",
    "label_colors.txt",
    "class_dict.csv",
    "classes.csv",
)
_RGB = r"(?P<r>\d{1,3})[\s,;]+(?P<g>\d{1,3})[\s,;]+(?P<b>\d{1,3})"
_ROWS = (
    re.compile(rf"(?P<name>.+?)[\s,;:]+{_RGB}(:.*|[\s,;]*)"),  # CVAT's labelmap, or a CSV
    re.compile(rf"{_RGB}[\s,;]+(?P<name>.+)"),  # CamVid's label_colors
    re.compile(r"(?P<index>\d+)\s*[,;:\t]\s*(?P<name>.+)"),  # Roboflow's _classes.csv
    re.compile(r"(?P<name>.+)"),
)


def read_class_table(root: Path) -> list[tuple[str, int, int | None]] | None:
    """Each class's name, mask value and packed colour. A row's value is its position, unless it states one."""
    options = [*(root / name for name in FILES), root / "_classes.csv", *sorted(root.glob("*/_classes.csv"))]
    file = next((path for path in options if path.is_file()), None)
    if file is None:
        return None
    lines = [line for line in read_lines(file) if not line.startswith("#") and line.strip(",; ")]
    rows = [next(match for row in _ROWS if (match := row.fullmatch(line))).groupdict() for line in lines]
    if any(len(row) > 1 for row in rows[1:]) and len(rows[0]) == 1:
        rows = rows[1:]  # a header
    if not rows or len({len(row) for row in rows}) > 1:
        raise ZooError(f"{file} must have one class a line, all as `name` or all as `name R G B`.")
    return [
        (
            row["name"].strip('" '),
            int(row.get("index", position)),
            COLOUR | int(row["r"]) << 16 | int(row["g"]) << 8 | int(row["b"]) if "r" in row else None,
        )
        for position, row in enumerate(rows)
    ]
