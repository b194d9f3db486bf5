"""The losses of a two-stage detector, with the sampling between its stages."""

from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from zoo_core.parts.boxes import extent, iou, mostly_inside, shift
from zoo_core.parts.contracts import BoxLoss, Features, Loss, Targets, Tensors
from zoo_core.parts.heads.rpn import Proposals
from zoo_core.parts.heads.two_stage import TwoStageHead
from zoo_core.parts.losses.common import quality_focal, shared_count
from zoo_core.parts.outputs import RoIBoxes
from zoo_core.registry.options import Fraction, Width

_ANCHORS_PER_BOX = 9
_IGNORED = -100  # cross-entropy's own


class TwoStageLoss(Loss):
    """The first stage learns the IoU of its proposals. The second sees `regions` crops a picture."""

    accepts = RoIBoxes
    part_options: ClassVar = {"box": ("losses", "core/smooth-l1")}

    def __init__(self, *, box: BoxLoss, regions: Width = 128, positive_share: Fraction = 0.5) -> None:
        super().__init__()
        self.box, self.regions, self.positive_share = box, regions, positive_share

    def forward(self, head: TwoStageHead, features: Features, targets: Targets) -> Tensors:
        maps = head.read(features)
        pixels = extent(features.images).repeat(2)
        proposals = head.rpn(maps)
        candidates = head.propose(proposals.boxes, proposals.logits.sigmoid(), 2 * self.regions, 0)
        first, second = [], []
        for index in range(len(candidates)):
            own = targets["picture"] == index
            boxes, labels, ignored = targets["boxes"][own] / pixels, targets["labels"][own], targets["ignored"][own]
            first.append(_match_anchors(proposals, index, boxes[~ignored], boxes[ignored]))
            second.append(self._sample(candidates[index], boxes[~ignored], labels[~ignored], boxes[ignored]))
        goal, positive, quality, counted = (torch.stack(column) for column in zip(*first, strict=True))
        rois, truth, classes = (torch.stack(column) for column in zip(*second, strict=True))

        boxes, logits = head.judge(maps, rois)
        found = classes >= 0
        classes = torch.where(classes == -1, logits.shape[-1] - 1, classes)
        anchors, regions = shared_count(positive.sum()), shared_count(found.sum())
        return {
            "objectness": 2 * (quality_focal(proposals.logits, quality) * counted).sum() / anchors,
            "proposal": self.box(proposals.boxes[positive] * pixels, goal[positive] * pixels).sum() / anchors,
            "class": functional.cross_entropy(logits.flatten(0, 1), classes.flatten(), reduction="none").mean(),
            "box": 2 * self.box(boxes[found] * pixels, truth[found] * pixels).sum() / regions,
        }

    def _sample(self, rois: Tensor, boxes: Tensor, labels: Tensor, ignored: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Regions, their true boxes, and their classes: -1 is the background."""
        jittered = shift(boxes.repeat(2, 1), torch.randn(2 * len(boxes), 4, device=boxes.device) * 0.1)
        rois = torch.cat([rois, jittered.clamp(0, 1)])
        boxes, labels = functional.pad(boxes, (0, 0, 0, 1)), functional.pad(labels, (0, 1))  # so that there is one
        overlap, nearest = iou(rois[:, None], boxes).max(1)
        classes = torch.where(overlap >= 0.5, labels[nearest], -1)
        classes[(overlap < 0.5) & mostly_inside(rois, ignored)] = _IGNORED
        priority = torch.rand(len(rois), device=rois.device) + (classes == -1)
        positives = (classes >= 0).nonzero()[:, 0]
        rarity = torch.bincount(labels)[classes[positives]].sqrt()  # rare classes get more of the places
        chosen = (priority[positives] * rarity).argsort()[: round(self.regions * self.positive_share)]
        priority[positives[chosen]] += 2
        kept = priority.topk(self.regions).indices
        return rois[kept], boxes[nearest[kept]], classes[kept]


@torch.no_grad()
def _match_anchors(proposals: Proposals, index: int, boxes: Tensor, ignored: Tensor) -> tuple[Tensor, ...]:
    """For each anchor: its box, whether it is one of that box's best, the IoU to learn, and whether it counts."""
    predicted = proposals.boxes[index]
    boxes = functional.pad(boxes, (0, 0, 0, 1))
    overlap, achieved = iou(boxes[:, None], proposals.anchors), iou(boxes[:, None], predicted)
    best = (overlap + 0.5 * achieved).topk(min(_ANCHORS_PER_BOX, len(predicted)), 1)
    claims = torch.zeros_like(overlap).scatter_(1, best.indices, best.values * (best.values > 0.5 * best.values[:, :1]))
    claim, owner = claims.max(0)
    positive = claim > 0
    quality = achieved.gather(0, owner[None])[0] * positive
    counted = positive | ((achieved.amax(0) < 0.7) & ~mostly_inside(predicted, ignored))
    return boxes[owner], positive, quality, counted
