"""Runs a network in PyTorch, on any device."""

import copy
import ctypes
import platform
from collections.abc import Mapping
from functools import cache

import numpy as np
import torch
from torch import nn

from zoo_core.messages import ZooError
from zoo_core.models.folding import fold_norms
from zoo_core.models.network import Network
from zoo_core.models.runtime import Arrays, Runtime


def pick_device(name: str) -> torch.device:
    """`auto` is CUDA, else MPS, else the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        return torch.zeros(1, device=name).cpu().to(name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ZooError(f"The device {name!r} cannot be used: {str(error).splitlines()[0][:160]}") from None


@cache
def keep_freed_memory() -> None:
    """glibc returns each large tensor to the system, and faulting it in again can halve the speed of a CPU."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, most_mmaps = -1, -4
        ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
        ctypes.CDLL(None).mallopt(most_mmaps, 0)


def channels_last(module: nn.Module) -> None:
    for parameter in module.parameters():
        if parameter.dim() == 4:
            parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)


class TorchRuntime(Runtime):
    name = "torch"

    def __init__(self, network: Network, device: torch.device, bfloat16: bool = False) -> None:
        keep_freed_memory()
        self.device, self.bfloat16, self.batch = device, bfloat16, 4 if device.type == "cpu" else 16
        self.network = copy.deepcopy(network).to(device).eval().requires_grad_(False)
        channels_last(self.network)
        if network.head.exports:
            fold_norms(self.network, list(self.network.modules()))

    def run(self, graph: str, inputs: Mapping[str, np.ndarray], wanted: frozenset[str] = frozenset()) -> Arrays:
        tensors = {name: torch.tensor(array, device=self.device) for name, array in inputs.items()}
        if graph == "network":
            tensors["images"] = tensors["images"].permute(0, 3, 1, 2).float()
        with torch.inference_mode(), torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16):
            outputs = self.network.run(graph, tensors, wanted)
        return {name: tensor.float().cpu().numpy() for name, tensor in outputs.items()}
