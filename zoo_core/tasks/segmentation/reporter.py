"""A segmenter's report. Its curves come from a seeded sample of each picture's pixels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from zoo_core.parts.postprocessors.candidates import PixelCandidates
from zoo_core.parts.postprocessors.masks import probabilities_at
from zoo_core.tasks.dataset import Item
from zoo_core.tasks.ranking import Ranking, rank_classes, ranking_sections
from zoo_core.tasks.reporting import Finding, Reporter, Section, confusion_section
from zoo_core.tasks.segmentation.result import Segmentation

_MOST_PROBABILITIES, _MOST_PIXELS = 20_000_000, 10_000  # in all, and of one picture


class MaskReporter(Reporter):
    @property
    def pixels(self) -> int:
        return min(_MOST_PIXELS, max(8, _MOST_PROBABILITIES // (self.pictures * len(self.classes))))

    def judge(self, said: np.ndarray, truth: np.ndarray) -> tuple[float, str]:
        wrong = float(((said != truth) & (truth >= 0)).sum() / max(1, (truth >= 0).sum()))
        return wrong, f"{wrong:.0%} of the labelled pixels are wrong"

    def inspect(
        self, result: Segmentation, candidates: PixelCandidates, item: Item, random: np.random.Generator
    ) -> Finding:
        truth = item.target.read()
        y, x = np.divmod(random.choice(truth.size, min(truth.size, self.pixels), replace=False), truth.shape[1])
        y, x = y[truth[y, x] >= 0], x[truth[y, x] >= 0]
        return Finding(*self.judge(result.mask, truth), (probabilities_at(candidates, x, y), truth[y, x]))

    def rankings(self, evidence: Sequence[Any]) -> dict[str, Ranking]:
        probabilities, truth = (np.concatenate(column) for column in zip(*evidence, strict=True))
        return rank_classes(probabilities, truth, self.classes)

    def sections(self, observations: Sequence[Any], evidence: Sequence[Any], confusion: Any) -> list[Section]:
        negatives = "For each class, the negatives are the labelled pixels of all other classes."
        sample = f"Curves and thresholds come from {self.pixels:,} random pixels of each picture."
        return [
            *ranking_sections(self.rankings(evidence), negatives, sample),
            confusion_section(confusion, self.classes, "In pixels, all of them."),
        ]
