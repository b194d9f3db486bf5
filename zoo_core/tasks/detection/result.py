"""A detector's answer."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from PIL import Image, ImageDraw

from zoo_core.media import sphere
from zoo_core.media.drawing import class_colours, draw_tag, text_height
from zoo_core.media.pictures import Size
from zoo_core.tasks.base import Result


@dataclass(eq=False)
class Detections(Result):
    """Best first. It slices like an array: `result[result.scores > 0.8]`."""

    boxes: np.ndarray  # [N, 4] x0, y0, x1, y1 in pixels of the upright picture
    scores: np.ndarray  # [N]
    class_ids: np.ndarray  # [N]

    def __post_init__(self) -> None:
        if not self.boxes.shape == (len(self.scores), 4) == (len(self.class_ids), 4):
            shapes = self.boxes.shape, self.scores.shape, self.class_ids.shape
            raise ValueError(f"boxes, scores and class_ids must be [N, 4], [N] and [N], not {shapes}")

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: Any) -> Self:
        chosen = np.atleast_1d(np.arange(len(self))[index])
        return replace(self, **{k: v[chosen] for k, v in vars(self).items() if isinstance(v, np.ndarray)})

    @property
    def labels(self) -> list[str]:
        return [self.classes[index] for index in self.class_ids]

    def rows(self) -> list[dict[str, Any]]:
        boxes, scores = self.boxes.astype(float).round(2).tolist(), self.scores.astype(float).round(5).tolist()
        return [{"label": n, "score": s, "box": b} for n, s, b in zip(self.labels, scores, boxes, strict=True)]

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"detections": self.rows()}

    def summary(self) -> str:
        return ", ".join(f"{count} {label}" for label, count in Counter(self.labels).most_common()) or "nothing"

    def outline(self, index: int) -> list[np.ndarray]:
        """The lines [points, 2] that are drawn around one detection."""
        return [self.boxes[index][[[0, 1], [2, 1], [2, 3], [0, 3], [0, 1], [2, 1]]]]

    def draw(self) -> Image.Image:
        image, colours = self.picture.image.copy(), class_colours(tuple(self.classes))
        pen, largest = ImageDraw.Draw(image), text_height(image)
        sides = np.sqrt((self.boxes[:, 2:] - self.boxes[:, :2]).prod(1))
        heights = np.clip(sides // 8 * 2, max(11, largest // 4), largest).astype(int).tolist()
        outlines = [self.outline(index) for index in range(len(self))]
        for index in reversed(range(len(self))):
            for line in (line for line in outlines[index] if len(line) > 1):
                pen.line(line.ravel().tolist(), colours[self.class_ids[index]], max(2, heights[index] // 7), "curve")
        for index in reversed(range(len(self))):
            text = f"{self.classes[self.class_ids[index]]} {self.scores[index]:.2f}"
            x, y = outlines[index][0][0]
            draw_tag(image, text, colours[self.class_ids[index]], x, y, heights[index])
        return image


@dataclass(eq=False)
class SphereDetections(Detections):
    """On a panorama. `boxes` bound the curved outlines; across the seam, x1 exceeds the picture's width."""

    angles: np.ndarray  # [N, 5] yaw, pitch, width, height and roll in degrees
    eye: Size  # of the panorama within the picture

    def rows(self) -> list[dict[str, Any]]:
        angles = self.angles.astype(float).round(2).tolist()
        extra = ({"yaw": yaw, "pitch": pitch, "angular_size": size, "roll": roll} for yaw, pitch, *size, roll in angles)
        return [row | more for row, more in zip(super().rows(), extra, strict=True)]

    def outline(self, index: int) -> list[np.ndarray]:
        line = sphere.outlines(np.radians(self.angles[[index]]), self.eye)[0]
        line[:, 0] %= self.eye[0]
        return np.split(line, np.flatnonzero(np.abs(np.diff(line[:, 0])) > self.eye[0] / 2) + 1)
