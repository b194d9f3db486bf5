"""Zoomed, flipped and recoloured pictures, alone or four to a mosaic, with their boxes."""

from collections.abc import Sequence

import numpy as np

from zoo_core.parts.array_contracts import Sample
from zoo_core.tasks.detection.labels import Boxes
from zoo_core.tasks.sampling import Placement, Sampler

_WHOLE, _TRACE = 0.4, 0.1  # the share of a box that must show for it to be an object, and to be an ignored region


def moved_boxes(target: Boxes, placement: Placement) -> dict[str, np.ndarray]:
    boxes = target.resized(placement.size).boxes
    if placement.flipped:
        boxes = boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (placement.size[0], 0) * 2
    boxes = boxes + placement.origin * 2
    shown = boxes.clip(placement.visible[:2] * 2, placement.visible[2:] * 2)
    sides = shown[:, 2:] - shown[:, :2]
    share = sides.prod(1) / (boxes[:, 2:] - boxes[:, :2]).prod(1)
    kept, ignored = share > _TRACE, target.ignored | (share < _WHOLE) | (sides.min(1) < 1)
    return {"boxes": shown[kept].astype(np.float32), "labels": target.class_ids[kept], "ignored": ignored[kept]}


class BoxSampler(Sampler):
    def draw(self, index: int, random: np.random.Generator) -> tuple[Sample, list[Placement]]:
        items, (width, height) = [self.items[index]], self.canvas
        if random.random() < self.settings.mix * self.strength**2:
            items += [self.items[other] for other in random.integers(len(self.items), size=3)]
            x, y = (round(side * random.uniform(0.35, 0.65)) for side in self.canvas)
            regions = (0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)
            placements = [self.place(i.path, random, region, 0.65) for i, region in zip(items, regions, strict=True)]
        else:
            placements = [self.place(items[0].path, random)]
        moved = [moved_boxes(item.target, placement) for item, placement in zip(items, placements, strict=True)]
        return Sample(self.paint(placements), super().collate(moved)), placements

    def collate(self, targets: Sequence[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
        counts = [len(target["boxes"]) for target in targets]
        return super().collate(targets) | {"picture": np.repeat(np.arange(len(targets)), counts)}

    def targets_at_input_size(self) -> list[Boxes]:
        return [item.target.resized(self.fitting.input_size(item.target.size)) for item in self.items]
