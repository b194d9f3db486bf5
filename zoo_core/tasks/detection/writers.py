"""Predictions as a data set that labelling tools, and zoo itself, can open."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from zoo_core.tasks.detection.metrics import coco_annotations
from zoo_core.tasks.detection.result import Detections
from zoo_core.tasks.writers import Sink, Source, Writer, free_path


class LabelWriter(Writer):
    """Makes a new folder with the pictures, or a video's frames, under `images/`."""

    folder_name: str

    def __init__(self, folder: Path, classes: Sequence[str]) -> None:
        super().__init__(free_path(folder / self.folder_name), classes)
        (self.folder / "images").mkdir(parents=True)
        self.stems: set[str] = set()

    def add(self, name: str, result: Detections) -> None:
        raise NotImplementedError

    @contextmanager
    def open(self, source: Source) -> Iterator[Sink]:
        def sink(result: Detections) -> dict[str, Any]:
            stem = "_".join(source.name.with_suffix("").parts) + (f"_{result.frame:06d}" if source.is_video else "")
            while stem.casefold() in self.stems:  # x.jpg and x.png cannot share x.txt
                stem += f"-{len(self.stems)}"
            self.stems.add(stem.casefold())
            path = self.folder / "images" / (stem + (".jpg" if source.is_video else source.path.suffix))
            if source.is_video:
                result.picture.image.save(path, quality=95)
            else:
                shutil.copyfile(source.path, path)
            self.add(path.name, result)
            return {}

        yield sink


class CocoWriter(LabelWriter):
    folder_name = "coco"

    def __init__(self, folder: Path, classes: Sequence[str]) -> None:
        super().__init__(folder, classes)
        self.images: list[dict[str, Any]] = []
        self.annotations: list[dict[str, Any]] = []

    def add(self, name: str, result: Detections) -> None:
        width, height = result.picture.size
        self.images.append({"id": len(self.images) + 1, "file_name": name, "width": width, "height": height})
        ids = np.arange(1, len(result) + 1) + len(self.annotations)
        columns = {"id": ids, "score": result.scores.astype(float).round(5), "iscrowd": np.zeros_like(ids)}
        self.annotations += coco_annotations(len(self.images), result.boxes, result.class_ids, **columns)

    def close(self) -> None:
        document = {
            "info": {"description": "model-labelled"},
            "images": self.images,
            "annotations": self.annotations,
            "categories": [{"id": index, "name": name} for index, name in enumerate(self.classes, 1)],
        }
        (self.folder / "annotations.json").write_text(json.dumps(document), "utf-8")


class YoloWriter(LabelWriter):
    folder_name = "yolo"

    def add(self, name: str, result: Detections) -> None:
        boxes = result.boxes / (result.picture.size * 2)
        rows = np.concatenate([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]], 1)
        lines = [f"{i} {' '.join(f'{v:.6f}' for v in row)}\n" for i, row in zip(result.class_ids, rows, strict=True)]
        (self.folder / "labels").mkdir(exist_ok=True)
        (self.folder / "labels" / name).with_suffix(".txt").write_text("".join(lines), "utf-8")

    def close(self) -> None:
        document = yaml.safe_dump({"train": "images", "names": dict(enumerate(self.classes))}, allow_unicode=True)
        (self.folder / "data.yaml").write_text(f"# model-labelled\n{document}", "utf-8")
