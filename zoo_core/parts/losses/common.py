"""Pieces that several losses use."""

import torch
from torch import Tensor, distributed
from torch.nn import functional


def shared_count(count: Tensor) -> Tensor:
    """A normaliser, at least 1, averaged over the processes: their mean gradient is then that of the joint batch."""
    total, processes = count.detach().float().clone(), 1
    if distributed.is_available() and distributed.is_initialized():
        distributed.all_reduce(total)
        processes = distributed.get_world_size()
    return total.clamp(min=1) / processes


def quality_focal(logits: Tensor, quality: Tensor) -> Tensor:
    """Cross-entropy towards a soft target, weighted by the squared error (Li et al., 2020). Not reduced."""
    error = torch.sigmoid(logits) - quality
    return functional.binary_cross_entropy_with_logits(logits, quality, reduction="none") * error.square()
