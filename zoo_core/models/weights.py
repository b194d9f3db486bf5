"""A network's tensors to safetensors bytes, and strictly back."""

from collections.abc import Mapping

import torch
from safetensors.torch import load, save
from torch import Tensor

from zoo_core.messages import ZooError
from zoo_core.models.checkpoint import Config
from zoo_core.models.network import Network, what_fits

_DROPPED_PARAMETERS = 150_000_000  # timm builds its classifier before it drops it


def to_bytes(state: Mapping[str, Tensor], half: bool = False, metadata: dict[str, str] | None = None) -> bytes:
    def stored(tensor: Tensor) -> Tensor:
        tensor = tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
        return tensor.half() if half and tensor.is_floating_point() and tensor.half().isfinite().all() else tensor

    return save({name: stored(tensor) for name, tensor in state.items()}, metadata)


def trained_network(config: Config, content: bytes, name: str) -> Network:
    state = load(content)
    budget = 4 * sum(tensor.numel() for tensor in state.values()) + _DROPPED_PARAMETERS
    network = Network(config.recipe, len(config.classes), most_parameters=budget)
    fitting = what_fits(network, state)
    if odd := sorted((state.keys() | network.state_dict().keys()) - fitting.keys()):
        raise ZooError(
            f"The weights of {name} do not match its recipe: {len(odd)} tensors are missing, unexpected "
            f"or of another shape, the first being {odd[0]}."
        )
    network.load_state_dict(fitting)
    return network
