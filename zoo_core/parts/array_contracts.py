"""The parts that work on NumPy arrays, before and after the network. None of them needs torch."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from zoo_core.media.pictures import Box, Picture

Arrays = dict[str, np.ndarray]


class Postprocessor:
    """`__call__(candidates)` gives the answer. Options with a `Range` or a `Literal` become controls in the demo."""

    for_scoring: ClassVar[dict[str, Any]] = {}  # the options that evaluation sets

    def __call__(self, candidates: Any) -> Any:
        raise NotImplementedError


@dataclass
class Sample:
    """One training example at the network's input size."""

    images: np.ndarray  # [frames, H, W, 3] uint8; a still is one frame
    targets: dict[str, np.ndarray] = field(default_factory=dict)


class Transform:
    """Implement any of the three."""

    def augment(self, sample: Sample, random: np.random.Generator) -> Sample:
        """In training only. It may add targets for a loss."""
        return sample

    def filter(self, image: np.ndarray) -> np.ndarray:
        """On every [H, W, 3] input, in training and in prediction."""
        return image

    def focus(self, picture: Picture, memory: dict[str, Any]) -> Box | None:
        """In a stream: the part of the frame to look at, or None for all of it. `memory` belongs to the stream."""
        return None


class Metric:
    """A score that a recipe adds to its task's. Evaluation reports the mean over the pictures."""

    def __call__(self, model: Any, picture: Picture, random: np.random.Generator) -> dict[str, float]:
        raise NotImplementedError
