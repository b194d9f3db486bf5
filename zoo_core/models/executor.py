"""Owns a model's weights, and decides what runs them. Builds the PyTorch network only if that is needed."""

import ctypes
import sys
import tempfile
import threading
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from zoo_core.messages import ZooError, say
from zoo_core.models import graph_cache
from zoo_core.models.checkpoint import Config
from zoo_core.models.graph_runtime import GraphRuntime, signature_of
from zoo_core.models.runtime import Runtime, Signature

if TYPE_CHECKING:
    from zoo_core.models.network import Network

RUNTIMES = ("auto", "torch", "openvino")
WORTH_CONVERTING = 5  # pictures


def _may_have_gpu() -> bool:
    """Whether torch is worth asking: importing it takes longer than a prediction."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return sys.platform == "darwin" or Path("/dev/kfd").exists()
    return True


class Executor:
    """`weights` are a checkpoint's bytes; `published` means a whole network's own; `export` is a folder of graphs."""

    def __init__(
        self,
        name: str,
        config: Config,
        weights: bytes | None = None,
        published: bool = False,
        export: Path | None = None,
        device: str = "auto",
        runtime: str = "auto",
    ) -> None:
        if runtime not in RUNTIMES:
            raise ZooError(f"The runtime must be one of {', '.join(RUNTIMES)}, not {runtime!r}.")
        if (export or runtime == "openvino") and (device not in ("auto", "cpu") or runtime == "torch"):
            raise ZooError("Exports and the openvino runtime run on the CPU, through OpenVINO alone.")
        self.name, self.config, self.weights, self.published, self.export = name, config, weights, published, export
        self.device, self.choice = device, "openvino" if export else runtime
        self.pictures_seen, self.lock = 0, threading.RLock()
        self.running: Runtime | None = None

    @classmethod
    def in_training(cls, config: Config, network: "Network", runtime: Runtime) -> "Executor":
        """For scoring the weights that `network` holds now."""
        executor = cls("the run", config, runtime="torch")
        executor.network, executor.running, executor.trained = network, runtime, True
        return executor

    @cached_property
    def trained(self) -> bool:
        return bool(self.weights or self.published or (self.export and (self.config.graphs or {}).get("trained")))

    @cached_property
    def network(self) -> "Network":
        from zoo_core.models.network import Network
        from zoo_core.models.weights import trained_network

        if self.export:
            raise ZooError(f"{self.name} is an export, which only predicts. Use the checkpoint that it was made from.")
        if self.weights:
            return trained_network(self.config, self.weights, self.name)
        return Network(self.config.recipe, len(self.config.classes), pretrained=self.published)

    @cached_property
    def _cache_entry(self) -> Path:
        return graph_cache.entry_for(self.config, self.weights or b"")

    @cached_property
    def _wants_graph(self) -> bool:
        if self.choice != "auto":
            return self.choice == "openvino"
        if self.device == "cpu" or (self.device == "auto" and not _may_have_gpu()):
            return True
        from zoo_core.models.torch_runtime import pick_device

        return pick_device(self.device).type == "cpu"

    @cached_property
    def _cached(self) -> Signature | None:
        return graph_cache.cached_signature(self._cache_entry) if self._wants_graph and self.trained else None

    @cached_property
    def signature(self) -> Signature:
        if self.export:
            return signature_of(self.config.graphs or {})
        return self._cached or Signature.of(self.network)

    def _open_graphs(self, folder: Path) -> Runtime:
        """Another library's published weights stay in float32, so that they give that library's own answers."""
        return GraphRuntime(folder, self.signature, exact=self.published, foreign=folder == self.export)

    def _graph_runtime(self) -> Runtime:
        if self.export:
            return self._open_graphs(self.export)
        if self._cached:
            try:
                return self._open_graphs(self._cache_entry)
            except ZooError:
                say("The cached graph is damaged, and is made again.")
        from zoo_core.models.convert import convert

        write = partial(convert, self.network, self.config.recipe)
        if self.trained:
            try:
                graph_cache.store(self._cache_entry, write)
                return self._open_graphs(self._cache_entry)
            except OSError as error:
                say(f"The converted graph cannot be cached ({error}); set ZOO_CACHE to a folder that can be written.")
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder))
            return self._open_graphs(Path(folder))

    def runtime(self, expected: int = 0) -> Runtime:
        """A cached graph if there is one. Else PyTorch, until the pictures seen and `expected` repay a conversion."""
        with self.lock:
            worth_it = self.choice == "openvino" or self._cached or self.pictures_seen + expected >= WORTH_CONVERTING
            if self._wants_graph and worth_it and not isinstance(self.running, GraphRuntime):
                try:
                    self.running = self._graph_runtime()
                except ZooError as error:
                    if self.choice == "openvino":
                        raise
                    say(f"{self.name} runs in PyTorch. {error}")
                    self._wants_graph = False
            if self.running is None:
                from zoo_core.models.torch_runtime import TorchRuntime, pick_device

                self.running = TorchRuntime(self.network, pick_device(self.device))
            if worth_it and self.choice == "auto" and not self.published:
                self.running.consider_half()
            return self.running
