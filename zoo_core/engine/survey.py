"""`zoo data`: what a data set holds, what is wrong with it, and how it looks."""

import hashlib
import random
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from zoo_core.engine.data import DataPath, data_name, existing
from zoo_core.media.drawing import contact_sheet
from zoo_core.media.pictures import read_picture
from zoo_core.messages import ZooError
from zoo_core.registry import entries, find
from zoo_core.tasks.base import Task
from zoo_core.tasks.dataset import Dataset
from zoo_core.tasks.writers import free_path

_SAMPLES = 12


@dataclass
class Survey:
    name: str
    task: str
    layout: str
    classes: list[str]
    pictures: dict[str, int]  # by split
    counts: dict[str, dict[str, int]]  # by split, then class
    faults: list[str]
    remarks: list[str]
    sheet: Image.Image

    def to_dict(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "sheet"}

    def save_sheet(self, folder: DataPath) -> Path:
        path = free_path(Path(folder) / f"{self.name}.samples.jpg")
        self.sheet.save(path, quality=90)
        return path


def _note_leaks(dataset: Dataset) -> None:
    """Files of the same content in train and in val. Only files of equal length are read."""
    by_length: dict[int, list[Path]] = defaultdict(list)
    for item in dataset.splits.get("train", []):
        by_length[item.path.stat().st_size].append(item.path)
    digests: dict[bytes, Path] = {}
    for item in dataset.splits.get("val", []):
        length = item.path.stat().st_size
        if length in by_length:
            digests |= {hashlib.sha256(path.read_bytes()).digest(): path for path in by_length[length]}
            by_length[length] = []
            if twin := digests.get(hashlib.sha256(item.path.read_bytes()).digest()):
                dataset.faults.add("same picture in train and val", f"{twin} and {item.path}")


def _recognise(path: Path, task_name: str | None) -> tuple[str, Task, Dataset]:
    """Plugins' tasks are asked first: core's last resort, class folders, takes almost anything."""
    options = [find("tasks", task_name)] if task_name else sorted(entries("tasks"), key=lambda e: e.plugin == "core")
    tasks = {entry.name: entry.load()() for entry in options}
    for name, task in tasks.items():
        dataset = task.read(path)
        if dataset and dataset.splits and (task_name or task.is_typical(dataset)):
            return name, task, dataset
    looked = "".join(f"\n  {name}: {task.layouts}" for name, task in tasks.items())
    raise ZooError(f"No labels were found in {path}. Looked for:{looked}")


def survey(data: DataPath, task: str | None = None) -> Survey:
    name, reader, dataset = _recognise(existing(data), task)
    _note_leaks(dataset)
    main = dataset.splits.get("train") or next(iter(dataset.splits.values()))
    drawn = []
    for item in random.Random(0).sample(main, min(_SAMPLES, len(main))):
        drawn.append(reader.truth(read_picture(item.path), dataset.classes, item).draw())
        drawn[-1].thumbnail((400, 400))
    return Survey(
        data_name(data),
        name,
        dataset.layout,
        dataset.classes,
        {split: len(items) for split, items in dataset.splits.items()},
        {split: reader.count(items, dataset.classes) for split, items in dataset.splits.items()},
        dataset.faults.lines(),
        reader.remarks(main),
        contact_sheet(drawn),
    )
