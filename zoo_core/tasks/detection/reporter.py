"""A detector's report. A box is right if it is the best-scored one on a label of its class, from IoU 0.5."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from zoo_core.parts.postprocessors.candidates import BoxCandidates
from zoo_core.tasks.dataset import Item
from zoo_core.tasks.detection.metrics import Observation, match, ranked_outcomes
from zoo_core.tasks.detection.result import Detections
from zoo_core.tasks.ranking import rank, ranking_sections
from zoo_core.tasks.reporting import Finding, Reporter, Section, confusion_section

_NOTHING, _ALL = "(nothing)", "(all classes)"
_NEGATIVES = (
    "A negative is a box with a score from 0.001 that matches no label of its class at IoU 0.5, or matches one "
    "a second time. A label that no box matches is a positive with the lowest score. Many weak boxes raise a "
    "detector's AUC, so compare detectors by AP."
)


class BoxReporter(Reporter):
    def inspect(self, result: Detections, candidates: Any, item: Item, random: np.random.Generator) -> Finding:
        outcome, _ = match(BoxCandidates(result.boxes, result.scores, result.class_ids), item.target)
        hits, false = int((outcome == 1).sum()), int((outcome == 0).sum())
        missed = int((~item.target.ignored).sum()) - hits
        caption = f"{hits} found, {missed} missed, {false} false"
        caption += "; labels marked 0.00 are ignored" * bool(item.target.ignored.any())
        return Finding((false + missed) / (hits + false + missed + 1), caption)

    def _confusion(self, observations: Sequence[Observation], threshold: float) -> dict[str, Counter[str]]:
        cells: dict[str, Counter[str]] = defaultdict(Counter)
        for found, truth in observations:
            found = found[found.scores >= threshold]
            outcome, nearest = match(
                replace(found, class_ids=0 * found.class_ids), replace(truth, class_ids=0 * truth.class_ids)
            )
            for right, label, said in zip(outcome.tolist(), nearest.tolist(), found.class_ids.tolist(), strict=True):
                if right >= 0:
                    cells[self.classes[truth.class_ids[label]] if right else _NOTHING][self.classes[said]] += 1
            for label in np.setdiff1d(np.flatnonzero(~truth.ignored), nearest[outcome == 1]):
                cells[self.classes[truth.class_ids[label]]][_NOTHING] += 1
        return cells

    def sections(self, observations: Sequence[Observation], evidence: Sequence[Any], confusion: Any) -> list[Section]:
        by_class = zip(self.classes, ranked_outcomes(observations, len(self.classes)), strict=True)
        labelled = {name: outcomes for name, outcomes in by_class if outcomes[2]}
        if not labelled:
            return []
        if len(labelled) > 1:
            scores, hits, totals = zip(*labelled.values(), strict=True)
            labelled = {_ALL: (np.concatenate(scores), np.concatenate(hits), sum(totals))} | labelled
        rankings = {name: rank(s, h, total - int(h.sum())) for name, (s, h, total) in labelled.items()}
        best = next(iter(rankings.values())).threshold
        note = f"In boxes, at the threshold {best:.3f}, matched by position alone."
        return [
            *ranking_sections(rankings, _NEGATIVES, f"Use it with --set postprocessor.score_threshold={best:.3f}."),
            confusion_section(self._confusion(observations, best), [*self.classes, _NOTHING], note),
        ]
