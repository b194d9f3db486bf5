"""Folds batch norms with fixed statistics into the convolutions before them, for training as for prediction."""

from collections.abc import Collection
from functools import partial
from typing import Any

import torch
from timm.layers import BatchNormAct2d
from torch import Tensor, nn

from zoo_core.models.network import Network


def _folded(conv: nn.Conv2d, norm: Any) -> tuple[Tensor, Tensor]:
    gain = norm.weight * (norm.running_var + norm.eps).rsqrt()
    shift = -norm.running_mean if conv.bias is None else conv.bias - norm.running_mean
    return conv.weight * gain.view(-1, 1, 1, 1), norm.bias + gain * shift


def _convolve(conv: nn.Conv2d, norm: nn.Module, fixed: tuple[Tensor, Tensor] | None, x: Tensor) -> Tensor:
    return conv._conv_forward(x, *(fixed or _folded(conv, norm)))


def _activate(norm: Any, x: Tensor) -> Tensor:
    return norm.act(norm.drop(x)) if isinstance(norm, BatchNormAct2d) else x


def _probe(network: Network) -> Tensor:
    blank = network.blank(64 if network.backbone else 224)
    images = torch.linspace(0, 255, blank.numel(), device=blank.device, dtype=blank.dtype).view_as(blank)
    outputs = network.run("network", {"images": images})
    if network.head.steps:
        outputs = vars(network(images))
    return torch.cat([tensor.flatten().float().sort().values for tensor in outputs.values()])


@torch.no_grad()
def fold_norms(network: Network, norms: Collection[nn.Module]) -> None:
    """Changes how the layers compute, not their parameters. Does nothing if the result would differ."""
    last: list[Any] = [None, None]
    pairs: dict[nn.Conv2d, nn.Module] = {}

    def after_conv(conv: nn.Module, inputs: Any, output: Tensor) -> None:
        last[:] = conv, output

    def before_norm(norm: nn.Module, inputs: Any) -> None:
        if inputs[0] is last[1]:
            pairs[last[0]] = norm

    hooks = [m.register_forward_hook(after_conv) for m in network.modules() if type(m) is nn.Conv2d]
    foldable = [m for m in norms if type(m) in (nn.BatchNorm2d, BatchNormAct2d) and m.affine and m.track_running_stats]
    hooks += [norm.register_forward_pre_hook(before_norm) for norm in foldable]
    expected = _probe(network.eval())
    for hook in hooks:
        hook.remove()
    for conv, norm in pairs.items():
        learns = any(parameter.requires_grad for parameter in (*conv.parameters(), *norm.parameters()))
        vars(conv)["forward"] = partial(_convolve, conv, norm, None if learns else _folded(conv, norm))
        vars(norm)["forward"] = partial(_activate, norm)
    if not torch.allclose(_probe(network), expected, rtol=1e-2, atol=1e-2 * expected.abs().mean().item()):
        for module in {*pairs, *pairs.values()}:  # some convolution's output has a second reader
            del vars(module)["forward"]
