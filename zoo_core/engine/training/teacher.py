"""Distillation for any task: the backbone learns to give a larger backbone's features too.

The teacher sees each picture once. Its cached map is then moved as the picture was, so a step costs little more.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from zoo_core.engine.training.batches import Batch
from zoo_core.messages import ZooError
from zoo_core.models.assemble import make_part
from zoo_core.models.recipe import as_spec
from zoo_core.parts.boxes import cell_centres
from zoo_core.parts.contracts import Backbone, Maps, Specs
from zoo_core.parts.layers import upsample
from zoo_core.tasks.sampling import BoundedCache, Placement, Sampler

_STRIDE = 16  # of the student's grid
_LONG_SIDE = 308  # of what the teacher sees


class Teacher:
    def __init__(self, name: str, sampler: Sampler, device: torch.device, bfloat16: bool) -> None:
        self.backbone: Backbone = make_part("backbones", as_spec("backbones", name), pretrained=True)
        if not self.backbone.has_pretrained:
            raise ZooError(f"The teacher {name} has no pretrained weights.")
        self.backbone.to(device).eval()
        self.sampler, self.device, self.bfloat16 = sampler, device, bfloat16
        self.channels = self.backbone.specs[-1].channels
        self.cache = BoundedCache(sampler.settings.cache_mb << 20)
        looks = [self._look(item.path) for item in sampler.items[:: 1 + len(sampler.items) // 24]]
        cells = torch.cat([look.flatten(0, 1) for look in looks])
        self.mean, self.spread = cells.mean(0), cells.std(0) + 1e-6

    @torch.no_grad()
    def _look(self, path: Path) -> Tensor:
        """[h, w, C] features of the whole picture."""
        spec, pixels = self.backbone.input, torch.from_numpy(self.sampler.pixels(path)).to(self.device)
        scale = min(_LONG_SIDE, self.sampler.fitting.size) / max(pixels.shape[:2]) / spec.divisor
        size = [max(1, round(side * scale)) * spec.divisor for side in pixels.shape[:2]]
        image = (pixels / 255 - pixels.new_tensor(spec.mean, dtype=torch.float)) / pixels.new_tensor(
            spec.std, dtype=torch.float
        )
        size = list(spec.fixed_size[::-1]) if spec.fixed_size else size
        image = functional.interpolate(image.permute(2, 0, 1)[None], size, mode="bilinear", antialias=True)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16):
            return self.backbone(image)[-1][0].permute(1, 2, 0).float().cpu()

    def _map(self, path: Path) -> Tensor:
        def standardised() -> np.ndarray:
            return ((self._look(path) - self.mean) / self.spread).half().numpy()

        return torch.from_numpy(self.cache.get(path, standardised))

    def _paste(self, canvas: Tensor, centres: Tensor, placement: Placement) -> None:
        """Writes the picture's features into the [h, w, C] cells whose centres show it."""
        x0, y0, x1, y1 = placement.visible
        shown = (centres[..., 0] >= x0) & (centres[..., 0] < x1) & (centres[..., 1] >= y0) & (centres[..., 1] < y1)
        if placement.stencil is not None:
            x, y = centres[shown].long().T
            shown[shown.clone()] = torch.from_numpy(placement.stencil)[y - y0, x - x0]
        at = (centres[shown] - torch.tensor(placement.origin)) / torch.tensor(placement.size)
        at[:, 0] = 1 - at[:, 0] if placement.flipped else at[:, 0]
        features = self._map(placement.path)
        last = torch.tensor(features.shape[1::-1]) - 1
        at = torch.minimum((at * (last + 1) - 0.5).clamp(min=0), last)
        low, high, share = at.long(), at.ceil().long(), at.frac()
        corners = [(x, y) for x in ((low, 1 - share), (high, share)) for y in ((low, 1 - share), (high, share))]
        index = torch.stack([y[0][:, 1] * features.shape[1] + x[0][:, 0] for x, y in corners], 1)
        weights = torch.stack([x[1][:, 0] * y[1][:, 1] for x, y in corners], 1)
        table = features.flatten(0, 1).float()
        canvas[shown] = functional.embedding_bag(index, table, mode="sum", per_sample_weights=weights)

    def targets(self, batch: Batch) -> Tensor:
        """[B, h, w, C] at the student's grid; zero where the canvas is empty."""
        count, height, width = batch.images.shape[:3]
        canvas = torch.zeros(count, height // _STRIDE, width // _STRIDE, self.channels)
        centres = cell_centres(canvas.permute(0, 3, 1, 2)) * _STRIDE
        for index, placements in enumerate(batch.placements):
            for placement in placements:
                self._paste(canvas[index * batch.frames + placement.frame], centres, placement)
        return canvas


class Imitation(nn.Module):
    """One minus the cosine between the teacher's features and a projection of the student's coarse maps."""

    def __init__(self, specs: Specs, channels: int, weight: float) -> None:
        super().__init__()
        self.levels = [(index, spec.stride) for index, spec in enumerate(specs) if spec.stride >= _STRIDE]
        if not self.levels:
            raise ZooError(f"A teacher needs a student whose backbone has maps of stride {_STRIDE} or more.")
        self.project = nn.ModuleList(
            nn.Sequential(nn.BatchNorm2d(specs[index].channels), nn.Conv2d(specs[index].channels, channels, 1))
            for index, _ in self.levels
        )
        self.weight = weight

    def forward(self, maps: Maps, target: Tensor) -> Tensor:
        pairs: Sequence = list(zip(self.project, self.levels, strict=True))
        summed = sum(upsample(project(maps[index]), stride / _STRIDE, True) for project, (index, stride) in pairs)
        student = torch.as_tensor(summed).float().permute(0, 2, 3, 1)
        length = target.norm(dim=-1)
        cosine = (student * target).sum(-1) / (student.square().sum(-1).add(1e-6).sqrt() * length + 1e-6)
        return self.weight * ((1 - cosine) * (length > 0)).mean()
