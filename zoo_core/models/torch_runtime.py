"""Runs a network in PyTorch, on any device."""

import copy
import ctypes
import platform
import time
from collections.abc import Mapping
from contextlib import nullcontext
from functools import cache

import numpy as np
import torch
from torch import nn

from zoo_core.messages import ZooError
from zoo_core.models.folding import fold_norms
from zoo_core.models.network import Network
from zoo_core.models.runtime import Runtime
from zoo_core.parts.array_contracts import Arrays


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


def native_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


class TorchRuntime(Runtime):
    name = "torch"

    def __init__(self, network: Network, device: torch.device, bfloat16: bool = False) -> None:
        keep_freed_memory()
        self.device, self.bfloat16, self.batch = device, bfloat16, 4 if device.type == "cpu" else 16
        self.half_considered = self.on_trial = False
        self.network = copy.deepcopy(network).to(device).eval().requires_grad_(False)
        channels_last(self.network)
        self.avoids_cudnn = device.type == "cuda" and any(getattr(m, "groups", 1) > 1 for m in network.modules())
        if network.head.exports:
            fold_norms(self.network, list(self.network.modules()))

    def consider_half(self) -> None:
        if not self.half_considered:
            self.half_considered, self.on_trial = True, native_bfloat16(self.device)

    def _half_holds(self, inputs: Mapping[str, np.ndarray]) -> bool:
        """Whether bfloat16 is clearly faster on this input, and changes no output by more than 2% on average."""
        outputs, seconds = {}, {}
        for half in False, True, False, True:
            started = time.perf_counter()
            outputs[half] = self._run("network", inputs, frozenset(), half)
            seconds[half] = time.perf_counter() - started
        close = (
            np.abs(outputs[True][name] - full).mean() <= 0.02 * np.abs(full).mean()
            for name, full in outputs[False].items()
        )
        return seconds[True] < 0.85 * seconds[False] and all(close)

    def run(self, graph: str, inputs: Mapping[str, np.ndarray], wanted: frozenset[str] = frozenset()) -> Arrays:
        if self.on_trial and graph == "network":
            self.on_trial, self.bfloat16 = False, self._half_holds(inputs)
        return self._run(graph, inputs, wanted, self.bfloat16)

    def _run(self, graph: str, inputs: Mapping[str, np.ndarray], wanted: frozenset[str], half: bool) -> Arrays:
        tensors = {name: torch.tensor(array, device=self.device) for name, array in inputs.items()}
        if graph == "network":
            tensors["images"] = tensors["images"].permute(0, 3, 1, 2).float()
        # cuDNN compiles grouped convolutions again for each input shape, which takes seconds
        kernels = torch.backends.cudnn.flags(enabled=False) if self.avoids_cudnn else nullcontext()
        with kernels, torch.inference_mode(), torch.autocast(self.device.type, torch.bfloat16, enabled=half):
            outputs = self.network.run(graph, tensors, wanted)
        return {name: tensor.float().cpu().numpy() for name, tensor in outputs.items()}
