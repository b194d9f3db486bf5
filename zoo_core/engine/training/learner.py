"""The network, its loss, its optimiser and its moving average: everything that a step changes."""

import copy
import math
from collections.abc import Mapping
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor, nn

from zoo_core.engine.training.batches import Batch
from zoo_core.engine.training.cpu_gradients import speed_up_gradients
from zoo_core.engine.training.shared_norms import share_norms
from zoo_core.engine.training.teacher import Imitation
from zoo_core.models.folding import fold_norms
from zoo_core.models.network import Network
from zoo_core.models.torch_runtime import channels_last
from zoo_core.parts.contracts import Loss, Maps, Tensors
from zoo_core.parts.memory import Memory
from zoo_core.tasks.settings import TrainSettings

_MOST_GRADIENT = 10.0


class Objective(nn.Module):
    """One module from pixels to losses, as distributed training needs."""

    def __init__(self, network: Network, loss: Loss, imitation: Imitation | None) -> None:
        super().__init__()
        self.network, self.loss, self.imitation = network, loss, imitation

    def forward(self, images: Tensor, targets: Tensors, frames: int) -> Tensors:
        seen: list[Maps] = []
        features = self.network.features(images.permute(0, 3, 1, 2).float(), Memory(frames), seen=seen)
        losses = self.loss(self.network.head, features, targets)
        return losses | {"teacher": self.imitation(seen[0], targets["teacher"])} if self.imitation else losses


def _early_parameters(network: Network, inherited: set[Tensor], stride: int) -> list[Tensor]:
    """The inherited parameters that the backbone's maps up to `stride` depend on."""
    if network.backbone is None or not inherited:
        return []
    seen: list[Maps] = []
    network.eval().maps(network.blank(), seen=seen)
    early = [m.sum() for m, spec in zip(seen[0], network.backbone.specs, strict=True) if spec.stride <= stride]
    candidates = list(inherited)
    gradients = torch.autograd.grad(early, candidates, allow_unused=True) if early else []
    found = [parameter for parameter, gradient in zip(candidates, gradients, strict=False) if gradient is not None]
    entangled = sum(p.numel() for p in found) > sum(p.numel() for p in candidates) / 3  # as in HRNet
    return [] if entangled and stride <= 8 else found


def rate_at(progress: float, warmup: float) -> float:
    """A straight rise, then half a cosine down to 2%."""
    if progress < warmup:
        return 0.02 + 0.98 * progress / warmup
    return 0.02 + 0.49 * (1 + math.cos(math.pi * min(1, (progress - warmup) / max(1 - warmup, 1e-9))))


class Learner:
    def __init__(
        self, objective: Objective, settings: TrainSettings, pretrained: bool, accelerator: Accelerator
    ) -> None:
        self.objective, self.settings, self.accelerator = objective.to(accelerator.device), settings, accelerator
        network = objective.network
        channels_last(objective)
        self.average = copy.deepcopy(network).eval().requires_grad_(False)
        modules = network.inherited if pretrained else []
        inherited: set[Tensor] = {parameter for module in modules for parameter in module.parameters(recurse=False)}
        for parameter in _early_parameters(network, inherited, settings.freeze):
            parameter.requires_grad_(False)
        norms = [module for module in modules if isinstance(module, nn.BatchNorm2d)]
        self.fixed_norms = [m for m in norms if settings.freeze_norm or not (m.affine and m.weight.requires_grad)]

        groups: dict[tuple[float, float], list[Tensor]] = {}
        for parameter in (parameter for parameter in objective.parameters() if parameter.requires_grad):
            rate = settings.lr * (settings.backbone_lr if parameter in inherited else 1)
            groups.setdefault((rate, settings.weight_decay * (parameter.dim() > 1)), []).append(parameter)
        self.learning = [parameter for group in groups.values() for parameter in group]  # as `state` numbers them
        factors: dict[Tensor, Any] = {
            p: m.lr_factor for m in objective.modules() if hasattr(m, "lr_factor") for p in m.parameters()
        }
        described = [
            {"params": [p for p in group if factors.get(p, 1) == factor], "peak": rate * factor, "weight_decay": decay}
            for (rate, decay), group in groups.items()
            for factor in sorted({factors.get(p, 1) for p in group})
        ]
        self.optimizer: torch.optim.Optimizer = (
            torch.optim.AdamW(described, betas=(0.9, 0.99), fused=True)
            if settings.optimizer == "adamw"
            else torch.optim.SGD(described, momentum=0.9, nesterov=True)
        )

    def begin(self) -> None:
        """After any earlier state is restored."""
        network = self.objective.network
        fold_norms(network, self.fixed_norms)
        if self.accelerator.device.type == "cpu":
            speed_up_gradients(network)
        self.objective.train()
        for norm in self.fixed_norms:
            norm.eval()
        if self.accelerator.num_processes > 1:
            share_norms(network)
        self.wrapped, self.stepper = self.accelerator.prepare(self.objective, self.optimizer)
        pairs = list(zip(self.average.state_dict().values(), network.state_dict().values(), strict=True))
        self.averaged, self.current = zip(*((a, b) for a, b in pairs if a.is_floating_point()), strict=True)

    def step(self, batch: Batch, number: int, progress: float, bfloat16: bool) -> dict[str, float] | None:
        """Learns from one batch and gives its losses, or None if they are not finite."""
        device = self.accelerator.device
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak"] * rate_at(progress, self.settings.warmup)
        targets = {name: tensor.to(device) for name, tensor in batch.targets.items()}
        with torch.autocast(device.type, torch.bfloat16, enabled=bfloat16):
            losses = self.wrapped(batch.images.to(device), targets, batch.frames)
        total = torch.stack(list(losses.values())).sum()
        self.stepper.zero_grad()
        self.accelerator.backward(total)
        norm = self.accelerator.clip_grad_norm_(self.objective.parameters(), _MOST_GRADIENT)
        scaled = self.accelerator.scaler is not None  # float16 overflows now and then, and skips that step
        if not self.accelerator.reduce(total.detach() + (0 if scaled else norm)).isfinite():
            return None
        values = {name: value.item() for name, value in losses.items()}  # now, or it would wait for the update
        self.stepper.step()
        torch._foreach_lerp_(self.averaged, self.current, 1 - min(self.settings.ema, number / (number + 9)))
        return values

    def state(self) -> Tensors:
        moments = {index: self.optimizer.state.get(parameter, {}) for index, parameter in enumerate(self.learning)}
        return {
            **{f"objective/{name}": tensor for name, tensor in self.objective.state_dict().items()},
            **{f"average/{name}": tensor for name, tensor in self.average.state_dict().items()},
            **{
                f"optimizer/{i}/{name}": t
                for i, values in moments.items()
                for name, t in values.items()
                if t is not None
            },
        }

    def restore(self, state: Mapping[str, Tensor]) -> None:
        def under(prefix: str) -> Tensors:
            return {name.removeprefix(prefix): tensor for name, tensor in state.items() if name.startswith(prefix)}

        self.objective.load_state_dict(under("objective/"))
        self.average.load_state_dict(under("average/"))
        for key, tensor in under("optimizer/").items():
            parameter = self.learning[int(key.partition("/")[0])]
            laid_out = torch.empty_like(parameter).copy_(tensor) if tensor.dim() else tensor.to(parameter.device)
            self.optimizer.state[parameter][key.partition("/")[2]] = laid_out  # fused steps need matching strides
