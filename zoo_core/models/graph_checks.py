"""Vets a stranger's ONNX graph: it may name no other file, and no tensor past the limit."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from zoo_core.limits import MAX_ACTIVATIONS
from zoo_core.messages import ZooError


def check_content(content: bytes, name: object) -> None:
    """Before OpenVINO reads it, which would open any file that a tensor names."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load_model_from_string(content)
    except DecodeError:
        raise ZooError(f"{name} is truncated or damaged.") from None
    attributes = [attribute for node in model.graph.node for attribute in node.attribute]
    nested = any(a.HasField("g") or a.graphs or a.HasField("sparse_tensor") or a.sparse_tensors for a in attributes)
    if nested or model.functions or model.graph.sparse_initializer:
        raise ZooError(f"{name} has loops, branches, functions or sparse tensors, which zoo does not run.")
    tensors = [*model.graph.initializer, *(tensor for a in attributes for tensor in (a.t, *a.tensors))]
    if any(tensor.external_data or tensor.data_location for tensor in tensors):
        raise ZooError(f"{name} takes tensors from another file, which zoo does not allow.")
    if sum(abs(math.prod(tensor.dims)) for tensor in tensors if tensor.dims) > len(content):
        raise ZooError(f"{name} is damaged: its tensors are larger than the file.")


def check_sizes(model: Any, shapes: Mapping[str, Sequence[int]], name: object) -> None:
    """Works out every tensor of an OpenVINO model for inputs of these shapes, without computing it."""
    model = model.clone()
    try:
        model.reshape({port: list(shape) for port, shape in shapes.items()})
    except RuntimeError:
        raise ZooError(f"{name} does not take inputs of the shapes {dict(shapes)}.") from None
    alive: dict[Any, float] = {}
    for node in reversed(model.get_ordered_ops()):
        for port in (*node.input_values(), *node.outputs()):
            shape = port.partial_shape
            alive[port] = math.prod(shape.get_max_shape()) if shape.rank.is_static else math.inf
        if sum(alive.values()) > MAX_ACTIVATIONS:
            raise ZooError(f"{name} may need more than the limit of {MAX_ACTIVATIONS:,} values at once.")
        for port in node.outputs():
            alive.pop(port, None)
