"""Box arithmetic on tensors. Boxes are [..., 4] corners unless a name says otherwise."""

import torch
from torch import Tensor


def centre_and_size(boxes: Tensor) -> tuple[Tensor, Tensor]:
    return (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]


def corners(centre: Tensor, size: Tensor) -> Tensor:
    return torch.cat([centre - size / 2, centre + size / 2], -1)


def area(boxes: Tensor) -> Tensor:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def intersection(a: Tensor, b: Tensor) -> Tensor:
    width = torch.minimum(a[..., 2], b[..., 2]) - torch.maximum(a[..., 0], b[..., 0])
    height = torch.minimum(a[..., 3], b[..., 3]) - torch.maximum(a[..., 1], b[..., 1])
    return width.clamp(min=0) * height.clamp(min=0)


def iou(a: Tensor, b: Tensor) -> Tensor:
    """Of boxes that broadcast: `iou(a[:, None], b)` gives every pair."""
    shared = intersection(a, b)
    return shared / (area(a) + area(b) - shared + 1e-9)


def mostly_inside(boxes: Tensor, regions: Tensor) -> Tensor:
    """[N] whether half of a box lies within one of the [M, 4] regions."""
    return (intersection(boxes[:, None], regions) > 0.5 * area(boxes)[:, None]).any(1)


def shift(boxes: Tensor, deltas: Tensor) -> Tensor:
    """R-CNN's regression: the centre moves by `deltas[..., :2]` sizes; the size grows by exp of the rest."""
    centre, size = centre_and_size(boxes)
    return corners(centre + deltas[..., :2] * size, size * deltas[..., 2:].clamp(-4, 4).exp())


def cell_centres(maps: Tensor) -> Tensor:
    """[H, W, 2] x and y of each cell's centre, in cells. Traces with a free height and width."""
    ones = torch.ones_like(maps[0, 0], dtype=torch.float32)
    return torch.stack([ones.cumsum(1), ones.cumsum(0)], -1) - 0.5


def extent(maps: Tensor) -> Tensor:
    """[2] width and height of the maps, as a tensor that traces."""
    return cell_centres(maps)[-1, -1] + 0.5


def anchor_grid(maps: Tensor, sizes: Tensor) -> Tensor:
    """[H * W * A, 4] boxes of each of [A, 2] sizes around each cell. Both are fractions of the picture."""
    return corners(cell_centres(maps)[:, :, None] / extent(maps), sizes).reshape(-1, 4)
