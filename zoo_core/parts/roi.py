"""Fixed-size crops of feature maps. Regions are [B, R, 4] corners in cells; crops are [B * R, C, size, size]."""

from functools import reduce
from typing import Literal

import torch
from torch import Tensor

Cropping = Literal["align-max", "align-average", "pool"]


def _weights(start: Tensor, end: Tensor, cells: Tensor, points: int) -> Tensor:
    """[B, R, points, cells] linear interpolation weights of evenly spaced samples along one axis."""
    steps = (torch.arange(points, device=start.device, dtype=start.dtype) + 0.5) / points
    at = (start[..., None] + steps * (end - start)[..., None] - 0.5)[..., None]
    inside = (at >= -1) & (at <= cells[-1] + 1)
    return (1 - (torch.minimum(at.clamp(min=0), cells[-1]) - cells).abs()).clamp(min=0) * inside


def roi_align(maps: Tensor, regions: Tensor, size: int, samples: int = 2, maximum: bool = False) -> Tensor:
    """The average or maximum of samples x samples bilinear samples in each bin.

    Bilinear sampling is separable, so one sample of every bin of every region is two batched matrix products.
    """
    ones = torch.ones_like(maps[0, 0], dtype=regions.dtype)
    rows = _weights(regions[..., 1], regions[..., 3], ones[:, 0].cumsum(0) - 1, size * samples)
    columns = _weights(regions[..., 0], regions[..., 2], ones[0].cumsum(0) - 1, size * samples)
    rows, columns = (w.reshape(w.shape[0], w.shape[1], size, samples, -1) for w in (rows, columns))
    table, samplings = maps.permute(0, 2, 3, 1).flatten(2), []  # [B, H, W * C]
    for down in rows.unbind(3) if maximum else [rows.mean(3)]:
        strips = (down.flatten(1, 2).to(maps.dtype) @ table).reshape(-1, size, maps.shape[3], maps.shape[1])
        for across in columns.unbind(3) if maximum else [columns.mean(3)]:
            samplings.append(across.flatten(0, 1)[:, None].to(maps.dtype) @ strips)  # [B * R, size, size, C]
    return reduce(torch.maximum, samplings).permute(0, 3, 1, 2)


def roi_pool(maps: Tensor, regions: Tensor, size: int) -> Tensor:
    """Fast R-CNN's pooling: the region and its bins are rounded to whole cells."""
    from torchvision.ops import roi_pool as pool

    picture = torch.ones_like(regions[..., :1]).cumsum(0) - 1
    return pool(maps.float(), torch.cat([picture, regions], -1).flatten(0, 1), [size, size]).to(maps.dtype)


def crop(maps: Tensor, regions: Tensor, size: int, method: Cropping, samples: int = 2) -> Tensor:
    if method == "pool":
        return roi_pool(maps, regions, size)
    return roi_align(maps, regions, size, samples, maximum=method == "align-max")
