"""Runs exported ONNX graphs on OpenVINO. Imports no torch."""

import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from zoo_core.limits import MAX_INPUT_SIZE, MAX_PARAMETERS
from zoo_core.media.files import read_bytes
from zoo_core.messages import ZooError
from zoo_core.models.graph_checks import check_content, check_sizes
from zoo_core.models.runtime import Runtime, Signature
from zoo_core.parts.array_contracts import Arrays

_USES_BEFORE_FIXING, _MOST_FIXED = 24, 4
Shapes = tuple[tuple[str, tuple[int, ...]], ...]  # of inputs by name, as the graph declares them
_EXACT = {"INFERENCE_PRECISION_HINT": "f32"}


def stop_telemetry() -> None:
    """OpenVINO and NNCF report nothing when their telemetry package cannot be imported. No setting is touched."""
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]


@cache
def _core() -> Any:
    stop_telemetry()
    import openvino

    return openvino.Core()


def signature_of(graphs: Mapping[str, Any]) -> Signature:
    try:
        signature = Signature(**graphs["signature"])
        if signature.fixed_size:
            signature.fixed_size = (int(signature.fixed_size[0]), int(signature.fixed_size[1]))
        sides = signature.divisor, *(signature.fixed_size or ())
        if not all(name.isidentifier() for name in (*signature.steps, *signature.optional_outputs)):
            raise ValueError("the name of a step or an output is not valid")
        if not all(type(side) is int and 1 <= side <= MAX_INPUT_SIZE for side in sides):
            raise ValueError(f"its input's sides must be from 1 to {MAX_INPUT_SIZE}")
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise ZooError(f"The export's description of its graphs is malformed: {error}.") from None
    return signature


def _blank_state(model: Any) -> Arrays:
    shapes = {p.any_name: [d.get_length() if d.is_static else 1 for d in p.partial_shape] for p in model.inputs}
    return {name: np.broadcast_to(np.float32(0), shape) for name, shape in shapes.items() if name != "images"}


class GraphRuntime(Runtime):
    """With `exact`, everything stays in float32; otherwise OpenVINO takes 16 bits where the processor has them.

    `foreign` graphs, which this process did not make or cache, are vetted for each shape of input.
    """

    name = "openvino"

    def __init__(self, folder: Path, signature: Signature, exact: bool = False, foreign: bool = False) -> None:
        self.signature, self.settings = signature, _EXACT if exact else {}
        self.requests: dict[tuple[Any, ...], Any] = {}
        self.uses, self.fixed = Counter[tuple[str, Shapes]](), defaultdict[str, set[Shapes]](set)
        self.lock, self.vetted = threading.Lock(), set[tuple[str, Shapes]]()
        self.folder, self.foreign, self.models = folder, foreign, dict[str, Any]()
        for graph in ("network", *signature.steps):
            try:
                content = read_bytes(folder / f"{graph}.onnx", MAX_PARAMETERS)
                if foreign:
                    check_content(content, folder / f"{graph}.onnx")
                self.models[graph] = _core().read_model(content)
                self.first_state = _blank_state(self.models["network"])
            except (OSError, RuntimeError):
                raise ZooError(f"{folder / graph}.onnx is missing, truncated or damaged.") from None

    def _compile(self, settings: dict[str, str], graph: str, wanted: frozenset[str], shapes: Shapes) -> Any:
        import openvino as ov

        model, unwanted = self.models[graph].clone(), set(self.signature.optional_outputs) - wanted
        kept = [r for r, port in zip(model.get_results(), model.outputs, strict=True) if not port.names & unwanted]
        names = [min(result.output(0).names, key=lambda name: ("/" in name, name)) for result in kept]
        model = ov.Model(kept, model.get_parameters())
        if shapes:
            model.reshape({name: list(shape) for name, shape in shapes})
        if graph == "network":
            steps = ov.preprocess.PrePostProcessor(model)
            steps.input("images").tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
            steps.input("images").model().set_layout(ov.Layout("NCHW"))
            model = steps.build()
        return _core().compile_model(model, "CPU", settings).create_infer_request(), names

    def _fixed_shapes(self, graph: str, shapes: Shapes) -> Shapes:
        """Shapes that keep coming get a graph of their own, which is faster but takes a moment to compile."""
        self.uses[graph, shapes] += 1
        if self.uses[graph, shapes] == _USES_BEFORE_FIXING and len(self.fixed[graph]) < _MOST_FIXED:
            self.fixed[graph].add(shapes)
        return shapes if shapes in self.fixed[graph] else ()

    def run(self, graph: str, inputs: Mapping[str, np.ndarray], wanted: frozenset[str] = frozenset()) -> Arrays:
        inputs = {**self.first_state, **inputs} if graph == "network" else dict(inputs)
        shapes = tuple((name, (a.transpose(0, 3, 1, 2) if name == "images" else a).shape) for name, a in inputs.items())
        with self.lock:
            if self.foreign and (graph, shapes) not in self.vetted:
                check_sizes(self.models[graph], dict(shapes), self.folder / f"{graph}.onnx")
                self.vetted.add((graph, shapes))
            stateless = tuple(port for port in shapes if port[0] not in self.first_state)  # a first state is smaller
            key = graph, wanted, self._fixed_shapes(graph, stateless)
            try:
                return self._infer(key, inputs, self.settings)
            except RuntimeError:  # some layers, such as float ones between int8 ones, have no 16-bit kernel
                self.requests.pop(key, None)
            try:
                return self._infer(key, inputs, _EXACT)
            except RuntimeError as error:
                raise ZooError(f"{self.folder / graph}.onnx cannot be run: {str(error).strip()[-300:]}") from None

    def _infer(self, key: Any, inputs: Mapping[str, np.ndarray], settings: dict[str, str]) -> Arrays:
        if key not in self.requests:
            self.requests[key] = self._compile(settings, *key)
        request, names = self.requests[key]
        return dict(zip(names, request.infer(inputs).to_tuple(), strict=True))
