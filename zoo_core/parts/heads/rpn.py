"""The region proposal network (Ren et al., 2015)."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from zoo_core.parts.boxes import cell_centres, corners, extent, shift
from zoo_core.parts.contracts import MapSpec
from zoo_core.parts.layers import ConvBlock
from zoo_core.parts.postprocessors.suppression import suppress


class Proposals(NamedTuple):
    anchors: Tensor  # [N, 4] as fractions of the picture, like the boxes
    boxes: Tensor  # [B, N, 4]
    logits: Tensor  # [B, N]


class RPN(nn.Module):
    anchors: Tensor  # [A, 2] in input pixels

    def __init__(self, spec: MapSpec, width: int, depth: int, separable: bool) -> None:
        super().__init__()
        self.stride = spec.stride
        sizes = [(side / ratio**0.5, side * ratio**0.5) for side in (128, 256, 512) for ratio in (0.5, 1, 2)]
        self.register_buffer("anchors", torch.tensor(sizes))
        self.blocks = nn.ModuleList(
            ConvBlock(width if i else spec.channels, width, 3, separable=separable) for i in range(depth)
        )
        self.propose = nn.Conv2d(width, 5 * len(sizes), 1)
        nn.init.normal_(self.propose.weight, std=0.01)
        self.propose.bias = nn.Parameter(torch.tensor([0.0, 0, 0, 0, -4]).repeat(len(sizes)))

    def forward(self, maps: Tensor) -> Proposals:
        x = self.blocks[0](maps)
        for block in self.blocks[1:]:
            x = x + block(x)
        raw = self.propose(x).float().permute(0, 2, 3, 1).reshape(x.shape[0], -1, 5)
        cells = extent(x)
        anchors = corners(cell_centres(x)[:, :, None] / cells, self.anchors / self.stride / cells).reshape(-1, 4)
        return Proposals(anchors, shift(anchors, raw[..., :4] * 0.5), raw[..., 4])


def select(boxes: np.ndarray, scores: np.ndarray, count: int, floor: float) -> np.ndarray:
    """The best `count` of one picture's proposals after suppression, and at least one: [R, 4]."""
    best = np.argpartition(-scores, min(12 * count, len(scores) - 1))[: 12 * count]
    boxes, scores = boxes[best].clip(0, 1), scores[best]
    kept, _ = suppress(boxes, scores, lambda overlap: overlap <= 0.7, floor, count)
    return boxes[kept] if len(kept) else boxes[[scores.argmax()]]
