"""Faster R-CNN on one feature map: proposals, then a small network on a crop of each."""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any

import numpy as np
import torch
from torch import Tensor, nn

from zoo_core.parts.anchors import Clustering, anchors_for
from zoo_core.parts.boxes import extent, shift
from zoo_core.parts.contracts import Arrays, Features, Head, Specs, Tensors, pick_strides
from zoo_core.parts.heads.rpn import RPN, select
from zoo_core.parts.outputs import RoIBoxes
from zoo_core.parts.roi import Cropping, crop
from zoo_core.registry.options import Range, Width

Small = Annotated[int, Range(1, 32)]
_REGIONS_AT_ONCE = 16  # keeps the crops in the processor's cache


def _two_layers(inputs: int, width: int = 512) -> nn.Module:
    layers = nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
    return nn.Sequential(nn.Flatten(), *layers, nn.Unflatten(1, (width, 1, 1)))


class TwoStageHead(Head):
    """Each region gets one box, whatever its class. `tail` maps a crop to features; by default, two layers do."""

    output = RoIBoxes
    steps = ("regions",)
    free_options = ("proposals", "objectness", "anchors")
    export_notes = (
        "Run `network.onnx`. Clip its `proposals` to 0..1, suppress them by `objectness` at IoU 0.7, and give the best "
        "few dozen to `regions.onnx` as `rois`, with `features` as `maps`."
    )

    def __init__(
        self,
        inputs: Specs,
        classes: int,
        tail: nn.Module | None = None,
        *,
        stride: Width = 16,
        proposals: Width = 300,
        objectness: Annotated[float, Range(0, 1)] = 0.005,
        anchors: Clustering = "k-means++",
        cropping: Cropping = "align-average",
        crop_size: Small = 7,
        rpn_width: Width = 256,
        rpn_depth: Small = 1,
        separable: bool = False,
    ) -> None:
        super().__init__()
        (self.level,) = pick_strides(inputs, [stride])
        self.clustering, self.cropping, self.crop_size = anchors, cropping, crop_size
        self.selection = proposals, objectness
        self.rpn = RPN(inputs[self.level], rpn_width, rpn_depth, separable)
        self.tail = _two_layers(inputs[self.level].channels * crop_size**2) if tail is None else tail
        with torch.no_grad():
            sample = self.tail.eval()(torch.zeros(1, inputs[self.level].channels, crop_size, crop_size))
        self.classify = nn.Linear(sample.shape[1], classes + 1)  # the last is the background
        self.refine = nn.Conv2d(sample.shape[1], 4, (sample.shape[2], sample.shape[3]))
        self.refine_scale = 1 / (sample.shape[2] * sample.shape[3])  # as gentle as a layer on the pooled map
        nn.init.zeros_(self.refine.weight)
        nn.init.normal_(self.classify.weight, std=0.01)

    def prepare(self, train_targets: Sequence[Any]) -> None:
        found = anchors_for(train_targets, self.rpn.anchors.cpu().numpy(), self.clustering)
        self.rpn.anchors.copy_(torch.from_numpy(found))

    def judge(self, maps: Tensor, proposals: Tensor) -> tuple[Tensor, Tensor]:
        """Refined boxes [B, R, 4] and logits [B, R, classes + 1] of proposals [B, R, 4]."""
        x = self.tail(crop(maps, proposals * extent(maps).repeat(2), self.crop_size, self.cropping))
        deltas = self.refine(x).float().reshape(proposals.shape) * (0.5 * self.refine_scale)
        logits = self.classify(x.mean((2, 3))).float()
        return shift(proposals, deltas), logits.reshape(proposals.shape[0], proposals.shape[1], -1)

    def predict(self, features: Features) -> Tensors:
        maps = features.maps[self.level]
        proposals = self.rpn(maps)
        return {"features": maps, "proposals": proposals.boxes, "objectness": proposals.logits.sigmoid()}

    def regions(self, maps: Tensor, rois: Tensor) -> Tensors:
        boxes, logits = self.judge(maps, rois)
        return {"boxes": boxes, "scores": logits.softmax(-1)[..., :-1]}

    @staticmethod
    def follow_up(run: Callable[[str, Arrays], Arrays], first: Arrays, options: Mapping[str, Any]) -> Arrays:
        pictures = []
        for maps, boxes, scores in zip(first["features"], first["proposals"], first["objectness"], strict=True):
            rois = select(boxes, scores, options["proposals"], options["objectness"])
            chunks = np.array_split(rois, -(-len(rois) // _REGIONS_AT_ONCE))
            results = [run("regions", {"maps": maps[None], "rois": chunk[None]}) for chunk in chunks]
            pictures.append({name: np.concatenate([r[name][0] for r in results]) for name in results[0]})
        most = max(len(picture["boxes"]) for picture in pictures)
        return {
            name: np.stack([np.pad(p[name], ((0, most - len(p[name])), (0, 0))) for p in pictures])
            for name in pictures[0]
        }

    def propose(self, boxes: Tensor, scores: Tensor, count: int, floor: float) -> Tensor:
        """[B, count, 4] selected proposals; a picture with fewer repeats them."""
        pairs = zip(boxes.detach().cpu().numpy(), scores.detach().cpu().numpy(), strict=True)
        return torch.from_numpy(np.stack([np.resize(select(*p, count, floor), (count, 4)) for p in pairs])).to(boxes)

    def forward(self, features: Features) -> RoIBoxes:
        first = self.predict(features)
        rois = self.propose(first["proposals"], first["objectness"], *self.selection)
        return RoIBoxes(**self.regions(first["features"], rois))
